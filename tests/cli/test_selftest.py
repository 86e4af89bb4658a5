"""Tests `augscope selftest`, which on the CPU compares multithreaded with single-threaded results."""

import os
import signal
import subprocess

import pytest

from support.program import EXECUTABLE, run_cli, run_cli_json


def test_multithreaded_results_match_single_thread():
    report = run_cli_json("selftest", "--device", "cpu", "--threads", 3, "--json")
    assert report["passed"]
    assert report["device"].startswith("CPU, 3 threads")
    assert report["libtorch"]
    checked_transforms = {check["name"].split()[0] for check in report["checks"] if check["group"] == "transform"}
    assert len(checked_transforms) == 59
    assert {check["group"] for check in report["checks"]} == {"transform", "batch", "training", "prediction"}
    assert all(check["error"] == 0 for check in report["checks"] if check["group"] != "training")
    assert all(check["tolerance"] == 0 for check in report["checks"] if check["group"] in ("transform", "batch"))


def test_selftest_passes_on_default_device():
    assert "1 of 1 checks" in run_cli("selftest", "--only", "RandomScharrGPU").stdout


def test_unmatched_filter_is_usage_error():
    assert "matches no group" in run_cli("selftest", "--only", "nothing", expected_status=2).stderr


def test_signal_leaves_no_temporary_directory(tmp_path):
    with subprocess.Popen(
        [EXECUTABLE, "selftest"], stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        assert any(line.startswith("ok") for line in process.stdout)
        assert len(list(tmp_path.iterdir())) == 1
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 75
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("shape", ["1,32,32", "5,7,9", "16,32,32"])
@pytest.mark.parametrize("check_filter", ["ArtifactTransform", "elastic"])
def test_fourier_transforms_are_independent_of_thread_count(check_filter, shape):
    """LibTorch's FFT may choose its algorithm, and so its rounding, by shape and thread count."""
    assert run_cli_json(
        "selftest", "--device", "cpu", "--threads", 3, "--only", check_filter, "--shape", shape, "--json"
    )["passed"]
