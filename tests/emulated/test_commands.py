"""Tests the commands on the emulated GPU: real scans, device selection and out-of-memory errors."""

import json
import os

import numpy as np
import pytest

from support.emulator import run_emulated
from support.program import load_volume, run_cli, run_cli_json
from support.samples import PAPER_CONFIG, assert_close, get_data_path

CONFIGS = [
    (PAPER_CONFIG, "RandomRedistributeSegGPU"),
    ("smauglab-configs/transform_params_paper-palette-ours.json", "RandomPaletteGPU"),
    ("smauglab-configs/transform_params_paper-synthseg.json", "RandomSynthSegGPU"),
]


def make_gpu_environment(compute_capabilities, memory_mb=8192):
    return os.environ | {"AUGSCOPE_EMULATED_GPUS": compute_capabilities, "AUGSCOPE_EMULATED_MEMORY_MB": str(memory_mb)}


@pytest.mark.parametrize(("config", "forced_transform"), CONFIGS)
def test_augment_output_matches_cpu(tmp_path, config, forced_transform):
    scan_directory = get_data_path("volumes/vertebrae-t2")
    arguments = (
        "augment",
        scan_directory / "image.nii.gz",
        "--labels",
        scan_directory / "parts.nii.gz",
        "--config",
        get_data_path(config),
    )
    arguments += ("--force", forced_transform, "--count", 2, "--format", "nii")
    run_cli(*arguments, "--device", "cpu", "--out", tmp_path / "expected")
    _, statistics = run_emulated(tmp_path, *arguments, "--device", "cuda", "--out", tmp_path / "actual")
    assert statistics["launch_count"] > 20
    for sample_name in ("000", "001"):
        actual_directory, expected_directory = (tmp_path / name / sample_name for name in ("actual", "expected"))
        # Rounding in one transform can move a voxel across a histogram bin edge of a later transform.
        # emulator_test.cpp runs each step on identical inputs and requires identical outputs.
        assert_close(
            load_volume(actual_directory / "image.nii"),
            load_volume(expected_directory / "image.nii"),
            1e-4,
            outlier_fraction=1e-3,
        )
        np.testing.assert_array_equal(
            load_volume(actual_directory / "labels.nii"), load_volume(expected_directory / "labels.nii")
        )
        traces = [
            json.loads((directory / "trace.json").read_text()) for directory in (actual_directory, expected_directory)
        ]
        assert traces[0]["label_voxels"] == traces[1]["label_voxels"]


@pytest.mark.parametrize(("config", "transform_name"), CONFIGS)
def test_bench_reports_timings_for_real_scan(config, transform_name):
    scan_directory = get_data_path("volumes/spine-t2")
    arguments = (
        "--image",
        scan_directory / "image.nii.gz",
        "--labels",
        scan_directory / "cord.nii.gz",
        "--shape",
        "2,1,12,20,24",
    )
    report = run_cli_json("bench", "--config", get_data_path(config), *arguments, "--batches", 4, "--json")
    assert report["device"] == "CUDA device 0, Emulated GPU"
    assert report["when_fired"][transform_name] > 0


@pytest.mark.parametrize(
    ("compute_capabilities", "expected"),
    [("70", "CPU"), ("70,86", "CUDA device 1"), ("75", "CUDA device 0"), ("61,70,120", "CUDA device 2"), ("", "CPU")],
)
def test_auto_device_selects_first_supported_gpu(compute_capabilities, expected):
    """The emulator reports machine code for compute capabilities 7.5 and 8.0, and PTX for 9.0."""
    assert f"({expected}," in run_cli("--version", env=make_gpu_environment(compute_capabilities)).stdout


@pytest.mark.parametrize(("compute_capabilities", "device"), [("70", "cuda"), ("70,90", "cuda:0")])
def test_unsupported_gpu_is_rejected_with_hint(compute_capabilities, device):
    message = run_cli(
        "selftest", "--device", device, env=make_gpu_environment(compute_capabilities), expected_status=1
    ).stderr
    assert "has compute capability 7.0, but augscope was compiled for 7.5, 8.0, 9.0 or later" in message
    assert "packaging/run --cuda=70" in message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("bench", "--shape", "3,2,64,65,66"), "a batch of 3 with a patch of 64 x 65 x 66 and 2 channels"),
        (("augment", "phantom", "--out", "out"), "a batch of 1 with a patch of 128 x 128 x 128 and 1 channel"),
    ],
)
def test_out_of_memory_error_reports_batch_size_and_hint(tmp_path, arguments, expected):
    message = run_cli(
        *arguments, "--config", "heavy", env=make_gpu_environment("90", 10), cwd=tmp_path, expected_status=1
    ).stderr
    assert "error: cuda:0 (Emulated GPU" in message
    assert expected in message
    assert "Free the GPU of other processes, or use a smaller" in message


def test_selftest_fails_when_check_fails():
    process = run_cli("selftest", "--only", "RandomScharrGPU", env=make_gpu_environment("90", 1), expected_status=1)
    assert "FAIL" in process.stdout
    assert "0 of 1 checks" in process.stdout
