"""Tests failed writes, read-only directories, existing output files and inputs that exceed the size limits."""

import os
import resource
import signal
import subprocess

import nibabel
import pytest

from support.datasets import SHORT_SCHEDULE, make_dataset, prepare_dataset, run_training
from support.program import EXECUTABLE, make_single_transform_config, run_cli, write_json

# Without CAP_DAC_OVERRIDE, file permissions also apply to root.
DROP_PRIVILEGES_COMMAND = (
    ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
)
OUTPUT_KINDS = ["nii.gz", "nii", "nrrd", "mha", "preprocess", "train", "predict", "audit", "schema", "bank", "gallery"]


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Maps each output kind to its command-line arguments, which end with the output option without a value."""
    raw_dataset = make_dataset(tmp_path_factory.mktemp("disks") / "Dataset007_Blobs")
    dataset = prepare_dataset(raw_dataset, raw_dataset.parent / "preprocessed")
    model_directory = run_training(dataset, raw_dataset.parent / "results")
    image_path, labels_path = raw_dataset / "imagesTr/case_00_0000.nii.gz", raw_dataset / "labelsTr/case_00.nii.gz"
    return {
        name: ("augment", image_path, "--config", "default", "--format", name, "--out") for name in OUTPUT_KINDS[:4]
    } | {
        "preprocess": ("preprocess", raw_dataset, "--out"),
        "train": ("train", dataset, "--config", "light", *SHORT_SCHEDULE, "--out"),
        "predict": ("predict", model_directory, raw_dataset / "imagesTr", "-o"),
        "audit": ("audit", model_directory, raw_dataset, "--levels", 1, "-o"),
        "schema": ("schema", "-o"),
        "bank": ("bank", "--scan", "A", image_path, labels_path, "--scan", "B", image_path, labels_path, "-o"),
        "gallery": ("gallery", image_path, "--count", 2, "-o"),
        "screenshot": ("explore", image_path, "--screenshot"),
    }


def make_resource_limit_options(resource_id, limit_bytes):
    def set_resource_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource_id, (limit_bytes, limit_bytes))

    return {"preexec_fn": set_resource_limit}


def run_unprivileged(*arguments):
    return subprocess.run(
        [*DROP_PRIVILEGES_COMMAND, EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", OUTPUT_KINDS)
def test_failed_write_reports_path_and_leaves_no_partial_file(commands, tmp_path, name):
    max_file_size_bytes = 1500
    process = run_cli(
        *commands[name],
        tmp_path / "out",
        expected_status=1,
        **make_resource_limit_options(resource.RLIMIT_FSIZE, max_file_size_bytes),
    )
    assert str(tmp_path / "out") in process.stderr.splitlines()[-1]
    assert [
        path
        for path in tmp_path.rglob("*")
        if path.is_file() and path.stat().st_size == max_file_size_bytes and path.suffix != ".txt"
    ] == []


@pytest.mark.parametrize("name", OUTPUT_KINDS)
def test_read_only_directory_error_reports_path(commands, tmp_path, name):
    tmp_path.chmod(0o500)
    process = run_unprivileged(*commands[name], tmp_path / "out")
    tmp_path.chmod(0o700)
    assert process.returncode == 1
    assert str(tmp_path / "out") in process.stderr
    assert "Permission denied" in process.stderr


@pytest.mark.parametrize("name", [*OUTPUT_KINDS, "screenshot"])
def test_existing_file_at_output_path_is_preserved(commands, tmp_path, name):
    (tmp_path / "out").write_text("existing content")
    assert str(tmp_path / "out") in run_cli(*commands[name], tmp_path / "out", expected_status=1).stderr
    assert (tmp_path / "out").read_text() == "existing content"


def test_overwrite_respects_file_permissions(tmp_path):
    path = tmp_path / "schema.json"
    for mode, expected_status in ((0o600, 0), (0o400, 1)):
        path.write_text("existing content")
        path.chmod(mode)
        assert run_unprivileged("schema", "-o", path, "--overwrite").returncode == expected_status
        assert (path.stat().st_mode & 0o777, path.read_text() == "existing content") == (mode, expected_status == 1)


def test_oversized_input_is_rejected_within_4_gb(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "oversized.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "oversized.nrrd").write_text(
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 30000 30000 30000\nendian: big\nencoding: raw\n\n"
    )
    (tmp_path / "oversized.mha").write_text(
        "NDims = 3\nDimSize = 30000 30000 30000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "nested.json").write_text("[" * 100_000)
    (tmp_path / "oversized.json").write_text("{" + " " * 2**21 + "}")
    write_json(tmp_path / "kernel.json", make_single_transform_config("RandomRandConvGPU", {"kernel_sizes": [10001]}))
    for arguments, expected_message in [
        *((("info", f"oversized.{extension}"), "limit") for extension in ("nii", "nrrd", "mha")),
        (("validate", "nested.json"), "32"),
        (("validate", "oversized.json"), "limit"),
        (("augment", "phantom", "--config", "kernel.json", "--out", "out"), "31"),
        (("augment", "phantom", "--config", "light", "--patch", "30000,30000,30000", "--out", "out"), "limit"),
    ]:
        process = run_cli(
            *arguments, expected_status=1, cwd=tmp_path, **make_resource_limit_options(resource.RLIMIT_DATA, 4 << 30)
        )
        assert expected_message in process.stdout + process.stderr


@pytest.mark.parametrize("extension", OUTPUT_KINDS[:4])
def test_overwrite_respects_sample_permissions(commands, tmp_path, extension):
    run_cli(*commands[extension], tmp_path)
    path = tmp_path / f"000/image.{extension}"
    for mode, expected_status in ((0o600, 0), (0o400, 1)):
        path.write_text("existing content")
        path.chmod(mode)
        assert run_unprivileged(*commands[extension], tmp_path, "--overwrite").returncode == expected_status
        assert (path.stat().st_mode & 0o777, path.read_bytes() == b"existing content") == (mode, expected_status == 1)
        assert (tmp_path / "000/trace.json").exists()
