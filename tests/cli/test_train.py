"""Tests `train`: its output files, reproducibility, and the preprocessed data that it accepts."""

import json
import os
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from support.datasets import (
    SHORT_SCHEDULE,
    copy_directory,
    edit_json,
    make_dataset,
    prepare_dataset,
    read_json_lines,
    read_losses,
    read_storages,
    run_training,
)
from support.program import load_volume, run_cli, save_volume, write_json
from support.training import (
    PIPELINE_CONFIG,
    SINGLE_STEP_SCHEDULE,
    start_training,
    wait_for_steps,
    write_consistency_config,
)


@pytest.fixture(scope="module")
def baseline_losses(dataset, tmp_path_factory):
    return read_losses(run_training(dataset, tmp_path_factory.mktemp("baseline"), "--skip-validation"))


def test_phantom_training_needs_no_dataset(tmp_path):
    fold_directory = run_training(
        "phantom", tmp_path, schedule=("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 1)
    )
    assert len(json.loads((fold_directory / "validation/summary.json").read_text())["metric_per_case"]) == 4


def test_run_directory_records_config_and_metrics(dataset, tmp_path):
    config = write_consistency_config(tmp_path / "config.json")
    fold_directory = run_training(dataset, tmp_path, "--seed", 5, "--tag", "a b", config=config)
    trainer_name = f"nnUNetTrainerNoMirroring-a b-c-{run_cli('hash', config).stdout[:8]}"
    assert fold_directory == tmp_path / f"Dataset007_Blobs/{trainer_name}__nnUNetPlans__3d_fullres/fold_0"
    assert (fold_directory / "transform_params_used_for_training.json").read_bytes() == config.read_bytes()
    resolved_config = json.loads((fold_directory / "transform_params_with_defaults.json").read_text())
    assert resolved_config["loss"]["consistency"] == {
        "enabled": True,
        "weight": 0.5,
        "detach_reference": True,
        "mask_occluded": True,
    }
    assert json.loads((fold_directory / "run.json").read_text())["settings"]["seed"] == 5
    assert {path.name for path in fold_directory.glob("*.pth")} == {"checkpoint_best.pth", "checkpoint_final.pth"}
    assert "Consistency term" in "".join(ElementTree.parse(fold_directory / "progress.svg").getroot().itertext())

    steps = read_json_lines(fold_directory / "steps.jsonl")
    assert [(record["epoch"], record["step"]) for record in steps] == [(step // 3, step) for step in range(6)]
    assert [record["lr"] for record in steps] == pytest.approx([0.01] * 3 + [0.01 * 0.5**0.9] * 3)
    for record in steps:
        assert record["loss"] == pytest.approx(record["supervised"] + 0.5 * record["consistency"], abs=1e-6)
    consistency_loss = np.mean([record["consistency"] for record in steps[:3]])
    log = next(fold_directory.glob("training_log_*.txt")).read_text()
    assert (
        f"consistency: soft dice {-consistency_loss:.4f} over 3 batches, weight 0.5, "
        f"contributing {consistency_loss / 2:.4f} to train_loss" in log
    )
    first_epoch, second_epoch = read_json_lines(fold_directory / "epochs.jsonl")
    assert second_epoch["ema_dice"] == pytest.approx(0.9 * first_epoch["mean_dice"] + 0.1 * second_epoch["mean_dice"])


def test_zero_weight_logs_consistency_without_changing_training(dataset, tmp_path):
    baseline_fold = run_training(dataset, tmp_path, config=write_json(tmp_path / "baseline.json", PIPELINE_CONFIG))
    zero_weight_fold = run_training(
        dataset, tmp_path, config=write_consistency_config(tmp_path / "zero_weight.json", weight=0)
    )
    assert read_losses(baseline_fold) == read_losses(zero_weight_fold)
    assert read_storages(baseline_fold / "checkpoint_final.pth") == read_storages(
        zero_weight_fold / "checkpoint_final.pth"
    )
    assert all(record["consistency"] is None for record in read_json_lines(baseline_fold / "steps.jsonl"))
    assert all(-1 < record["consistency"] < 0 for record in read_json_lines(zero_weight_fold / "steps.jsonl"))


def test_losses_depend_on_seed_but_not_worker_count(dataset, baseline_losses, tmp_path):
    """The baseline uses one worker."""
    for worker_count in (0, 3):
        fold_directory = run_training(
            dataset, tmp_path, "--workers", worker_count, "--tag", worker_count, "--skip-validation"
        )
        assert read_losses(fold_directory) == baseline_losses
    assert len(set(baseline_losses)) == 6
    assert (
        read_losses(run_training(dataset, tmp_path, "--seed", 1, schedule=SINGLE_STEP_SCHEDULE)) != baseline_losses[:1]
    )


def test_slurm_gpu_allocation_disables_cpu_fallback(dataset, tmp_path):
    env = os.environ | {"SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}
    assert (
        "--device cpu"
        in run_cli("train", dataset, "--config", "light", "--out", tmp_path, env=env, expected_status=1).stderr
    )
    run_training(dataset, tmp_path, "--device", "cpu", schedule=SINGLE_STEP_SCHEDULE, env=env)


def test_float16_loss_matches_float32(dataset, baseline_losses, tmp_path):
    float16_fold = run_training(dataset, tmp_path, "--precision", "float16", "--skip-validation")
    assert read_losses(float16_fold)[0] == pytest.approx(baseline_losses[0], abs=0.01)
    assert not any("verdict" in record for record in read_json_lines(float16_fold / "steps.jsonl"))


def test_loader_error_reports_case_name(dataset, tmp_path):
    directory = copy_directory(dataset, tmp_path)
    arguments = ("train", directory, "--config", "light", "--out", tmp_path / "out")
    for path in directory.rglob("*.pkl"):
        path.write_bytes(path.read_bytes()[:100])
    assert re.search(
        r"case case_\d\d: .*pkl: the file is truncated", run_cli(*arguments, expected_status=1, timeout=60).stderr
    )
    truncated_file = directory / "nnUNetPlans_3d_fullres/case_03.npz"
    truncated_file.write_bytes(truncated_file.read_bytes()[:-500])
    assert "case case_03" in run_cli(*arguments, expected_status=1).stderr


def test_b2nd_matches_npz_and_detects_truncation(dataset, baseline_losses, tmp_path):
    directory = prepare_dataset(dataset.parents[1] / dataset.name, tmp_path / "blosc")
    assert read_losses(run_training(directory, tmp_path / "b2nd")) == baseline_losses
    truncated_file = directory / "nnUNetPlans_3d_fullres/case_03.b2nd"
    truncated_file.write_bytes(truncated_file.read_bytes()[:-500])
    assert (
        "case_03.b2nd: the file is missing, truncated"
        in run_cli("train", directory, "--config", "light", "--out", tmp_path, expected_status=1).stderr
    )


def test_training_does_not_require_pickle_files(dataset, baseline_losses, tmp_path):
    directory = copy_directory(dataset, tmp_path)
    for path in directory.rglob("*.pkl"):
        path.unlink()
    assert read_losses(run_training(directory, tmp_path)) == baseline_losses


def test_training_rejects_stale_or_incomplete_preprocessing(dataset, tmp_path):
    for name, modify_document in {
        "nnUNetPlans.json": lambda plans: plans["configurations"]["3d_fullres"].update(spacing=[0.5] * 3),
        "augscope_nnUNetPlans_3d_fullres.json": lambda manifest: manifest.update(finished=False),
    }.items():
        directory = copy_directory(dataset, tmp_path / name)
        edit_json(directory / name, modify_document)
        arguments = ("train", directory, "--config", "light", "--out", tmp_path / "out", *SHORT_SCHEDULE)
        assert "preprocess the raw dataset again" in run_cli(*arguments, expected_status=1).stderr


def test_preprocess_rejects_dataset_in_use(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw")
    directory = prepare_dataset(raw_dataset, tmp_path / "preprocessed")
    process = start_training(directory, tmp_path)
    try:
        wait_for_steps(tmp_path, 2)
        image_path = raw_dataset / "imagesTr/case_02_0000.nii.gz"
        save_volume(image_path, -load_volume(image_path))
        assert (
            "is in use by a training run"
            in run_cli("preprocess", raw_dataset, "--out", directory.parent, expected_status=1).stderr
        )
    finally:
        process.kill()
        process.communicate(timeout=60)
    assert "preprocessed 1 case " in run_cli("preprocess", raw_dataset, "--out", directory.parent).stderr


def test_run_without_validation_writes_no_best_checkpoint(dataset, tmp_path):
    fold_directory = run_training(dataset, tmp_path, schedule=SINGLE_STEP_SCHEDULE)
    assert [path.name for path in fold_directory.glob("*.pth")] == ["checkpoint_final.pth"]


def test_folds_with_equal_cases_start_from_different_weights(dataset, tmp_path):
    directory = copy_directory(dataset, tmp_path)
    edit_json(directory / "splits_final.json", lambda splits: splits.insert(0, splits[0]))
    first_step, second_step = (
        read_json_lines(
            run_training(directory, tmp_path, "--fold", fold, schedule=SINGLE_STEP_SCHEDULE) / "steps.jsonl"
        )[0]
        for fold in (0, 1)
    )
    assert first_step["cases"] == second_step["cases"]
    assert first_step["loss"] != second_step["loss"]
