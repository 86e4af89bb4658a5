"""Checks that every kernel on the emulated GPU gives exactly the CPU's voxels and labels."""

import pytest

from support.emulator import run_emulated
from support.program import run_cli_json


def assert_strict_agreement(report):
    assert report["device"] == "CUDA device 0, Emulated GPU"
    assert [check for check in report["checks"] if not check["passed"]] == []
    exact_checks = [
        check for check in report["checks"] if check["group"] != "training" and "float16" not in check["name"]
    ]
    assert [check for check in exact_checks if check["error"] != 0] == []


def test_every_kernel_runs_and_matches_cpu(tmp_path):
    report, statistics = run_emulated(tmp_path, "selftest", "--json", "--shape", "16,18,37", runner=run_cli_json)
    assert_strict_agreement(report)
    assert [signature for signature, kernel in statistics["kernels"].items() if kernel["launch_count"] == 0] == []


@pytest.mark.parametrize("shape", ["1,1,1", "1,5,33", "7,3,1", "2,2,130"])
def test_degenerate_shapes_match_cpu(shape):
    assert_strict_agreement(run_cli_json("selftest", "--json", "--only", "transform", "--shape", shape))
