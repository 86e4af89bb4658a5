"""Tests training on the emulated GPU. LibTorch's CPU convolutions replace cuDNN, and Gloo replaces NCCL."""

import json
import os
import signal

import numpy as np
import pytest

from support.datasets import make_dataset, prepare_dataset, read_json_lines, read_losses, read_storages, run_training
from support.emulator import run_emulated
from support.program import load_volume, run_cli
from support.training import corrupt_dataset, find_fold, make_rank_environments, start_training, wait_for_steps

FLOAT32_ARGUMENTS = ("--precision", "float32", "--skip-validation")
# Rounding can change the sign of a leaky ReLU's input, which changes later losses by about 1e-4.
# tests/devices and the self-test compare the gradients of one step.
LOSS_TOLERANCE = 1e-3
TWO_GPU_ENVIRONMENT = {"AUGSCOPE_EMULATED_GPUS": "90,90"}


def make_schedule(step_count):
    return ("--epochs", 1, "--steps-per-epoch", step_count, "--val-steps", 1)


@pytest.fixture(scope="module")
def raw_dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("data") / "raw", spacings=((1, 1, 1), (1.2, 0.9, 1)))


@pytest.fixture(scope="module")
def dataset(raw_dataset):
    return prepare_dataset(raw_dataset, raw_dataset.parent / "preprocessed", array_format="npz")


@pytest.fixture(scope="module")
def cpu_fold(dataset):
    results_directory = dataset.parent / "results"
    return run_training(
        dataset,
        results_directory,
        "--device",
        "cpu",
        *FLOAT32_ARGUMENTS,
        config="consistency",
        schedule=make_schedule(4),
    )


def test_steps_match_cpu_losses_without_synchronizing(dataset, cpu_fold, tmp_path):
    def count_operations(step_count):
        arguments = (
            *("train", dataset, "--config", "consistency"),
            *("--out", tmp_path / str(step_count), *FLOAT32_ARGUMENTS),
        )
        return run_emulated(tmp_path, *arguments, *make_schedule(step_count))[1]

    one_step_counts, four_step_counts = count_operations(1), count_operations(4)
    assert four_step_counts["synchronization_count"] == one_step_counts["synchronization_count"]
    # Two uploads (image and labels) for each of the 3 additional steps.
    assert four_step_counts["concurrent_upload_count"] - one_step_counts["concurrent_upload_count"] == 2 * 3
    fold_directory = find_fold(tmp_path / "4")
    assert read_losses(fold_directory)[0] == pytest.approx(read_losses(cpu_fold)[0], abs=2e-6)
    assert read_losses(fold_directory) == pytest.approx(read_losses(cpu_fold), abs=LOSS_TOLERANCE)
    actual, expected = (
        read_json_lines(directory / "epochs.jsonl")[0]["val_loss"] for directory in (fold_directory, cpu_fold)
    )
    assert actual == pytest.approx(expected, abs=LOSS_TOLERANCE)


def test_deferred_non_finite_check_saves_weights_of_failing_step(dataset, tmp_path):
    """Only step 0 contains the corrupt case, so nonfinite/weights.pth must contain the initial weights."""
    first_step_cases, second_step_cases = (
        step["cases"]
        for step in read_json_lines(run_training(dataset, tmp_path / "clean", "--device", "cpu") / "steps.jsonl")[:2]
    )
    corrupted_dataset = corrupt_dataset(dataset, tmp_path, np.nan, min(set(first_step_cases) - set(second_step_cases)))
    fold_directory = run_training(
        corrupted_dataset, tmp_path / "corrupt_step", *FLOAT32_ARGUMENTS, schedule=make_schedule(2)
    )
    assert [step.get("verdict") for step in read_json_lines(fold_directory / "steps.jsonl")] == ["augmentation", None]
    run_cli(
        *("train", corrupted_dataset, "--config", "light", "--out", tmp_path / "initial", "--device", "cpu"),
        *make_schedule(1),
        expected_status=1,
    )
    recorded_storages = read_storages(fold_directory / "nonfinite/weights.pth").items()
    assert recorded_storages <= read_storages(find_fold(tmp_path / "initial") / "checkpoint_latest.pth").items()
    assert not recorded_storages <= read_storages(fold_directory / "checkpoint_final.pth").items()


def test_prediction_matches_cpu_labels(raw_dataset, cpu_fold, tmp_path):
    scan_path = raw_dataset / "imagesTr/case_01_0000.nii.gz"
    run_cli("predict", cpu_fold, scan_path, "-o", tmp_path / "expected", "--device", "cpu")
    run_cli("predict", cpu_fold, scan_path, "-o", tmp_path / "actual", "--device", "cuda", "--precision", "float32")
    np.testing.assert_array_equal(*(load_volume(tmp_path / name / "case_01.nii.gz") for name in ("actual", "expected")))


def test_two_gpus_match_single_device_and_stop_together(dataset, cpu_fold, tmp_path):
    processes = [
        start_training(
            dataset,
            tmp_path,
            *FLOAT32_ARGUMENTS,
            config="consistency",
            schedule=make_schedule(1000),
            env=env | TWO_GPU_ENVIRONMENT,
        )
        for env in make_rank_environments("torchrun")
    ]
    wait_for_steps(tmp_path, 2)
    processes[1].send_signal(signal.SIGUSR1)
    messages = [process.communicate(timeout=120)[1] for process in processes]
    assert [process.returncode for process in processes] == [75, 75], messages
    fold_directory = find_fold(tmp_path)
    assert read_losses(fold_directory)[:3] == pytest.approx(read_losses(cpu_fold)[:3], abs=LOSS_TOLERANCE)
    assert f"Saved a checkpoint before step {len(read_losses(fold_directory))}." in messages[0]
    assert json.loads((fold_directory / "run.json").read_text())["device"] == "cuda:0"


def test_more_ranks_than_gpus_are_rejected(dataset, tmp_path):
    processes = [start_training(dataset, tmp_path, env=env) for env in make_rank_environments("torchrun")]
    for process in processes:
        assert "ranks 0 and 1 of 2 use the same GPU. Start at most one" in process.communicate(timeout=60)[1]
        assert process.returncode == 1


def test_out_of_memory_error_reports_batch_size_and_hint(raw_dataset, dataset, cpu_fold, tmp_path):
    # 12 MB fits the weights and the augmentation buffers, but not the activations.
    env = os.environ | {"AUGSCOPE_EMULATED_MEMORY_MB": "12"}
    message = run_cli(
        "train", dataset, "--config", "light", "--out", tmp_path, "--batch-size", 7, env=env, expected_status=1
    ).stderr
    assert "ran out of memory while training on a batch of 7 with a patch of 20 x 20 x 24" in message
    assert "lower --batch-size" in message
    message = run_cli(
        "predict",
        cpu_fold,
        raw_dataset / "imagesTr",
        "-o",
        tmp_path / "labels",
        env=env | {"AUGSCOPE_EMULATED_MEMORY_MB": "2"},
        expected_status=1,
    ).stderr
    assert "ran out of memory while predicting" in message
    assert "lower --memory" in message
