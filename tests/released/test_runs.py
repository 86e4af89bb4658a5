"""Tests that the release's preprocessed dataset and training runs can be reused, resumed and diagnosed."""

import re
import shutil

import numpy as np
import pytest

from released.make_fixtures import PREPROCESSED_DATASET, RAW_DATASET, STEPS_PER_EPOCH, make_training_arguments
from released.stored_files import assert_values_preserved, read_json, snapshot_directory
from support.datasets import edit_json, read_json_lines
from support.program import run_cli
from support.training import find_fold, interrupt_training

LOSS_TOLERANCE = 2e-3
# A single voxel that changes class changes the Dice score of a patch by about 1e-3.
DICE_TOLERANCE = 2e-2
TIMING_KEYS = ("ended", "seconds", "waiting_seconds")


def test_preprocess_reuses_cache_without_writing(release_directory):
    snapshot = snapshot_directory(release_directory)
    run_cli("preprocess", RAW_DATASET, "--out", "preprocessed", cwd=release_directory)
    assert snapshot_directory(release_directory) == snapshot


@pytest.mark.parametrize("dataset", [RAW_DATASET, PREPROCESSED_DATASET], ids=["raw", "preprocessed"])
def test_training_from_cache_reproduces_first_steps(release_directory, dataset):
    snapshot = snapshot_directory(release_directory / "preprocessed")
    arguments = make_training_arguments("retrained", dataset, epoch_count=1, steps_per_epoch=5)
    run_cli(*arguments, "--skip-validation", "--device", "cpu", "--threads", 1, cwd=release_directory)
    assert snapshot_directory(release_directory / "preprocessed") == snapshot
    assert_values_preserved(
        read_json_lines(find_fold(release_directory / "retrained") / "steps.jsonl"),
        read_json_lines(find_fold(release_directory / "finished") / "steps.jsonl")[:5],
        LOSS_TOLERANCE,
    )


def test_interrupted_run_resumes_and_matches_uninterrupted_run(release_directory):
    fold_directory = find_fold(release_directory / "interrupted")
    original_logs = {name: (fold_directory / name).read_bytes() for name in ("steps.jsonl", "epochs.jsonl")}
    assert STEPS_PER_EPOCH < original_logs["steps.jsonl"].count(b"\n") < 2 * STEPS_PER_EPOCH

    run_cli(*make_training_arguments("interrupted"), "--device", "cpu", "--threads", 1, cwd=release_directory)

    assert (fold_directory / "checkpoint_final.pth").exists()
    assert (fold_directory / "validation/summary.json").exists()
    for name, content in original_logs.items():
        assert (fold_directory / name).read_bytes().startswith(content), name
    uninterrupted_fold = find_fold(release_directory / "finished")
    steps, expected_steps = (read_json_lines(path / "steps.jsonl") for path in (fold_directory, uninterrupted_fold))
    epochs, expected_epochs = (read_json_lines(path / "epochs.jsonl") for path in (fold_directory, uninterrupted_fold))
    assert (len(steps), len(epochs)) == (len(expected_steps), len(expected_epochs))
    assert_values_preserved(steps, expected_steps, LOSS_TOLERANCE)
    assert_values_preserved(epochs, expected_epochs, DICE_TOLERANCE, TIMING_KEYS)
    # The means of the interrupted epoch include the partial sums that the checkpoint stored.
    for epoch_key, step_key in {"train_loss": "loss", "supervised": "supervised", "consistency": "consistency"}.items():
        step_mean = np.mean([step[step_key] for step in steps if step["epoch"] == 1])
        assert epochs[1][epoch_key] == pytest.approx(step_mean, abs=1e-6)


def test_finished_run_is_reported_as_finished(release_directory):
    snapshot = snapshot_directory(release_directory)
    process = run_cli(*make_training_arguments("finished"), cwd=release_directory)
    assert process.stdout.strip() == str(find_fold(release_directory / "finished"))
    assert "finished" in process.stderr.replace(process.stdout.strip(), "")
    assert snapshot_directory(release_directory) == snapshot


def test_diagnose_names_first_non_finite_layer(release_directory):
    diagnosis = run_cli("diagnose", find_fold(release_directory / "nonfinite"), "--device", "cpu").stdout
    assert "encoder.stages.0.0.convs.0" in diagnosis


def replace_config_with_preset(release_directory, run_name, preset_name):
    """Makes a run look as if the release had started it with `--config preset_name`, and returns its directory."""
    fold_directory = find_fold(release_directory / run_name)
    preset_path = release_directory / f"presets/{preset_name}.json"
    config_hash = run_cli("hash", preset_path).stdout[:8]
    assert config_hash != run_cli("hash", preset_name).stdout[:8]
    shutil.copy(preset_path, fold_directory / "transform_params_used_for_training.json")
    edit_json(fold_directory / "run.json", lambda record: record.update(config=preset_name, config_hash=config_hash))
    model_directory = fold_directory.parent
    model_directory.rename(model_directory.with_name(re.sub(r"-c-\w{8}", f"-c-{config_hash}", model_directory.name)))
    return find_fold(release_directory / run_name)


def make_preset_arguments(run_name, preset_name):
    return [
        preset_name if argument == "configs/training.json" else argument
        for argument in make_training_arguments(run_name)
    ]


def test_finished_run_of_changed_preset_is_found(release_directory):
    fold_directory = replace_config_with_preset(release_directory, "finished", "consistency")
    process = run_cli(*make_preset_arguments("finished", "consistency"), cwd=release_directory)
    assert process.stdout.strip() == str(fold_directory)
    assert "already finished" in process.stderr


def test_run_of_changed_preset_resumes_with_its_config_and_without_label_exchange(release_directory, monkeypatch):
    monkeypatch.chdir(release_directory)
    # The preset flips array axis 0, which is left-right in sagittal scans. In the fixture's RAS scans, that is axis 2.
    edit_json(
        release_directory / "presets/default.json",
        lambda config: config["GPU"]["RandomFlipTransformGPU"].update(flip_axis=[2]),
    )
    fold_directory = replace_config_with_preset(release_directory, "interrupted", "default")
    for path in release_directory.rglob("dataset.json"):
        edit_json(path, lambda document: document.update(labels={"background": 0, "left_lung": 1, "right_lung": 2}))
    for _ in range(2):
        step_count = len(read_json_lines(fold_directory / "steps.jsonl"))
        log = interrupt_training(
            PREPROCESSED_DATASET,
            release_directory / "interrupted",
            "--seed",
            3,
            config="default",
            schedule=("--epochs", 3, "--steps-per-epoch", STEPS_PER_EPOCH, "--val-steps", 2),
        )
        assert f"Resuming at step {step_count} in {fold_directory}" in log
        assert 'The preset "default" has changed' in log
        assert "started without exchanging the labels 1/2" in log
        assert "flip exchanges labels" not in log
    record = read_json(fold_directory / "run.json")
    assert (record["config"], record["label_pairs"]) == ("default", [])
