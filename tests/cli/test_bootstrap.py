"""Tests `packaging/run` without a conda installer; micromamba is downloaded from a loopback HTTP server."""

import functools
import hashlib
import http.server
import re
import shutil
import subprocess
import threading

import pytest

from support.program import REPOSITORY_ROOT

REQUIRED_TOOLS = "bash dirname readlink uname mkdir flock cmp curl wget sha256sum cut chmod mv rm cp cat grep nproc"

# A micromamba stub that records its arguments and creates an environment with stub build tools.
FAKE_INSTALLER = b"""#!/bin/sh
echo "$@" > "${0%/*}/arguments"
mkdir -p "$6/bin"
for tool in cmake ninja; do
  printf '#!/bin/sh\\necho "$@" > "$0.arguments"' > "$6/bin/$tool"; chmod +x "$6/bin/$tool"
done
"""


@pytest.fixture
def bootstrap_runner(tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "packaging", tmp_path / "my checkout/packaging")
    (tmp_path / "bin").mkdir()
    for tool in filter(None, map(shutil.which, REQUIRED_TOOLS.split())):
        (tmp_path / "bin" / tool.rpartition("/")[2]).symlink_to(tool)
    (tmp_path / "micromamba-linux-64").write_bytes(FAKE_INSTALLER)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        environment_variables = {
            "PATH": str(tmp_path / "bin"),
            "AUGSCOPE_MICROMAMBA_URL": f"http://127.0.0.1:{server.server_port}",
        }
        script = tmp_path / "my checkout/packaging/run"
        yield lambda *arguments: subprocess.run(
            [script, *arguments, "build"], env=environment_variables, capture_output=True, text=True, check=False
        )
        server.shutdown()


def test_micromamba_is_downloaded_and_run_once(bootstrap_runner, tmp_path):
    (tmp_path / "micromamba-linux-64.sha256").write_text(hashlib.sha256(FAKE_INSTALLER).hexdigest())
    process = bootstrap_runner()
    assert process.returncode == 0, process.stderr
    arguments_file = tmp_path / "my checkout/build/tools/arguments"
    assert arguments_file.read_text().endswith("my checkout/build/environment.yml\n")
    arguments_file.unlink()
    assert bootstrap_runner().returncode == 0
    assert not arguments_file.exists()


@pytest.mark.parametrize(("checksum", "expected_message"), [("0" * 64, "checksum"), (None, "cannot download")])
def test_unverified_download_is_not_installed(bootstrap_runner, tmp_path, checksum, expected_message):
    if checksum:
        (tmp_path / "micromamba-linux-64.sha256").write_text(checksum)
    process = bootstrap_runner()
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert not (tmp_path / "my checkout/build/tools/micromamba").exists()


@pytest.fixture
def gpu_bootstrap_runner(bootstrap_runner, tmp_path):
    """A function that runs with a stub nvidia-smi and returns the LibTorch variant, CUDA architectures and stderr."""
    (tmp_path / "micromamba-linux-64.sha256").write_text(hashlib.sha256(FAKE_INSTALLER).hexdigest())
    build_directory = tmp_path / "my checkout/build"

    def run_with_gpus(gpu_descriptions, *arguments):
        lines = "".join(f"echo '{gpu_description}'\n" for gpu_description in gpu_descriptions)
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{lines}exit {0 if gpu_descriptions else 9}")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)
        process = bootstrap_runner(*arguments)
        assert process.returncode == 0, process.stderr
        (variant,) = re.findall(r"libtorch=.*=(\w+)\*", (build_directory / "environment.yml").read_text())
        cmake_arguments = (build_directory / "env/bin/cmake.arguments").read_text()
        return variant, cmake_arguments.partition("-DCMAKE_CUDA_ARCHITECTURES=")[2].strip(), process.stderr

    return run_with_gpus


@pytest.mark.parametrize(
    ("gpu_descriptions", "variant", "architectures", "expected_reason"),
    [
        (["580.65.06, 9.0"], "cuda130", "75;80;90", "driver 580"),
        (["590.44, 8.6", "590.44, 12.0"], "cuda130", "75;80;90;120", "driver 590"),
        (["535.183.01, 8.0"], "cuda129", "75;80;90", "CUDA 13 needs driver 580, and this is 535"),
        (["580.65.06, 9.0", "580.65.06, 7.0"], "cuda129", "75;80;90;70", "does not support compute capability 70"),
        (["470.256.02"], "cpu_mkl", "", "CUDA 12 needs driver 525, and this is 470"),
        (["535.183.01, 3.7"], "cpu_mkl", "", "the GPUs have 37"),
        (["No devices were found"], "cpu_mkl", "", "no NVIDIA driver"),
        ([], "cpu_mkl", "", "no NVIDIA driver"),
    ],
)
def test_build_variant_matches_driver_and_gpus(
    gpu_bootstrap_runner, gpu_descriptions, variant, architectures, expected_reason
):
    *actual, output = gpu_bootstrap_runner(gpu_descriptions)
    assert actual == [variant, architectures]
    assert expected_reason in output


def test_build_option_overrides_detection_and_persists(gpu_bootstrap_runner):
    for option, *expected in [
        ("--cuda=86", "cuda130", "86"),
        ("--cuda=70,80", "cuda129", "70;80"),
        ("--cuda", "cuda130", "75;80;90"),
        ("--cuda12", "cuda129", "75;80;90"),
        ("--cpu", "cpu_mkl", ""),
    ]:
        assert [*gpu_bootstrap_runner([], option)[:2]] == expected
        assert [*gpu_bootstrap_runner(["580.65.06, 9.0"])[:2]] == expected
