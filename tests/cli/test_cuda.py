"""Compares training, prediction and audits on a GPU with the CPU. `augscope selftest` compares the transforms.

Without a GPU the tests are skipped, unless AUGSCOPE_TEST_DEVICE selects a device.
"""

import json
import os

import numpy as np
import pytest

from support.datasets import make_dataset, prepare_dataset, read_json_lines, read_losses, read_storages, run_training
from support.program import load_volume, run_cli
from support.training import corrupt_dataset, make_rank_environments, start_training

DEVICE = os.environ.get("AUGSCOPE_TEST_DEVICE", "cuda" if "CUDA" in run_cli("--version").stdout else "")
pytestmark = pytest.mark.skipif(not DEVICE, reason="requires a CUDA device")
requires_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="tests a GPU-specific error")

CONVERGENCE_SCHEDULE = ("--epochs", 2, "--steps-per-epoch", 40, "--val-steps", 1)


@pytest.fixture(scope="module")
def raw_dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("data") / "raw", spacings=((1, 1, 1), (1.2, 0.9, 1)))


@pytest.fixture(scope="module")
def dataset(raw_dataset):
    return prepare_dataset(raw_dataset, raw_dataset.parent / "preprocessed", array_format="npz")


@pytest.fixture(scope="module")
def model_directory(dataset):
    return run_training(dataset, dataset.parent / "results", "--device", DEVICE, schedule=CONVERGENCE_SCHEDULE).parent


@pytest.mark.parametrize("plans_name", ["nnUNetPlans", "nnUNetResEncUNetMPlans"])
def test_gpu_losses_match_cpu_at_each_precision(raw_dataset, tmp_path, plans_name):
    dataset = prepare_dataset(raw_dataset, tmp_path, plans_name, array_format="npz")

    def train_and_read_losses(device, precision):
        arguments = (
            *("--plans", plans_name, "--device", device, "--precision", precision),
            *("--tag", device + precision, "--resume"),
        )
        return read_losses(run_training(dataset, tmp_path, *arguments, "--skip-validation", config="consistency"))

    expected = train_and_read_losses("cpu", "float32")
    for precision, tolerance in (("float32", 2e-3), ("float16", 5e-3), ("bfloat16", 3e-2)):
        assert train_and_read_losses(DEVICE, precision) == pytest.approx(expected, abs=tolerance), precision


def test_deterministic_run_is_reproducible(dataset, tmp_path):
    arguments = ("--device", DEVICE, "--deterministic", "--skip-validation")
    first_fold, second_fold = (
        run_training(
            *(dataset, tmp_path, *arguments, "--workers", worker_count, "--tag", worker_count),
            config="consistency",
            schedule=CONVERGENCE_SCHEDULE,
        )
        for worker_count in (0, 3)
    )
    assert read_losses(first_fold) == read_losses(second_fold)
    assert read_storages(first_fold / "checkpoint_final.pth") == read_storages(second_fold / "checkpoint_final.pth")


def test_gpu_prediction_matches_cpu(raw_dataset, model_directory, tmp_path):
    assert json.loads((model_directory / "fold_0/validation/summary.json").read_text())["mean"]["1"]["Dice"] > 0.5
    for name, device in (("expected", "cpu"), ("actual", DEVICE)):
        run_cli("predict", model_directory, raw_dataset / "imagesTr", "-o", tmp_path / name, "--device", device)
    for path in (raw_dataset / "labelsTr").iterdir():
        assert (
            np.mean(load_volume(tmp_path / "expected" / path.name) != load_volume(tmp_path / "actual" / path.name))
            < 2e-3
        )


def test_gpu_audit_scores_match_cpu(raw_dataset, model_directory, tmp_path):
    def compute_scores(name, device):
        run_cli("audit", model_directory, raw_dataset, "--levels", 1, "-o", tmp_path / name, "--device", device)
        return np.genfromtxt(tmp_path / name / "audit.csv", delimiter=",", names=True)["dice"]

    np.testing.assert_allclose(compute_scores("actual", DEVICE), compute_scores("expected", "cpu"), atol=0.02)


def test_only_steps_with_corrupt_case_are_flagged(dataset, tmp_path):
    case_name = json.loads((dataset / "splits_final.json").read_text())[0]["train"][0]
    corrupted_dataset = corrupt_dataset(dataset, tmp_path, np.inf, case_name)
    fold_directory = run_training(
        corrupted_dataset,
        tmp_path,
        "--device",
        DEVICE,
        schedule=("--epochs", 1, "--steps-per-epoch", 12, "--val-steps", 1),
    )
    steps = read_json_lines(fold_directory / "steps.jsonl")
    assert [step.get("verdict") for step in steps] == [
        "augmentation" if case_name in step["cases"] else None for step in steps
    ]
    assert (
        "the preprocessed case, before any transform" in run_cli("diagnose", fold_directory, "--device", DEVICE).stdout
    )


@requires_gpu
def test_out_of_memory_error_reports_batch_size_and_hint(dataset, tmp_path):
    memory_limit_environment = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.001"}
    process = start_training(
        dataset,
        tmp_path,
        "--device",
        "cuda",
        "--batch-size",
        2000,
        schedule=CONVERGENCE_SCHEDULE,
        env=memory_limit_environment,
    )
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 1, message
    assert "ran out of memory while training on a batch of 2000 with a patch of" in message
    assert "lower --batch-size" in message


@requires_gpu
def test_two_ranks_on_one_gpu_are_rejected(dataset, tmp_path):
    processes = [
        start_training(dataset, tmp_path, "--device", "cuda:0", env=env) for env in make_rank_environments("torchrun")
    ]
    for process in processes:
        assert "ranks 0 and 1 of 2 use the same GPU" in process.communicate(timeout=60)[1]
