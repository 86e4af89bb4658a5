"""Tests the dependency rules of docs/architecture.md against the build's library manifest and executables."""

import subprocess
from pathlib import Path

import pytest

from support.program import EXECUTABLE, REPOSITORY_ROOT

TOOL_DIRECTORY = REPOSITORY_ROOT / "build/env/bin"
BIN_DIRECTORY = Path(EXECUTABLE).parent


def check_include(tmp_path, library, header):
    """Runs the include check as if `library` had one more source file, which includes `header`."""
    source_file = tmp_path / "source.cpp"
    source_file.write_text(f'#include "{header}"\n')
    manifest_file = tmp_path / "manifest.cmake"
    manifest = (BIN_DIRECTORY.parent / "library_manifest.cmake").read_text()
    manifest_file.write_text(f'{manifest}list(APPEND augscope_{library}_sources "{source_file}")\n')
    script = REPOSITORY_ROOT / "cmake/CheckIncludes.cmake"
    command = [TOOL_DIRECTORY / "cmake", f"-DMANIFEST_FILE={manifest_file}", "-P", script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def list_dynamic_dependencies(executable):
    """Returns the DT_NEEDED libraries and the undefined symbols of `executable`, as readelf prints them."""
    command = [
        TOOL_DIRECTORY / "x86_64-conda-linux-gnu-readelf",
        "--wide",
        "--dynamic",
        "--dyn-syms",
        BIN_DIRECTORY / executable,
    ]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("library", "header", "owning_library"),
    [
        ("image", "ops/sample.h", "ops"),
        ("io", "pipeline/batch.h", "pipeline"),
        ("inference", "training/train_step.h", "training"),
        ("ui_widgets", "training/distributed/process_group.h", "training"),
        ("ui_models", "ui/common/widgets/theme.h", "ui_widgets"),
    ],
)
def test_include_of_unlinked_library_is_rejected(tmp_path, library, header, owning_library):
    process = check_include(tmp_path, library, header)
    assert process.returncode != 0
    assert f"augscope_{library} does not link augscope_{owning_library}" in " ".join(process.stderr.split())


def test_include_of_indirectly_linked_library_is_accepted(tmp_path):
    process = check_include(tmp_path, "training", "base/error.h")
    assert process.returncode == 0, process.stderr


def test_only_explorer_links_qt_and_only_command_line_links_c10d():
    cli_dependencies, explorer_dependencies = map(list_dynamic_dependencies, ("augscope", "augscope-explorer"))
    for library in ("libQt6", "libvtk"):
        assert library in explorer_dependencies
        assert library not in cli_dependencies
    assert "ProcessGroupGloo" in cli_dependencies
    assert "ProcessGroupGloo" not in explorer_dependencies
