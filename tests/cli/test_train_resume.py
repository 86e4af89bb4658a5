"""Tests that `train --resume` continues a run exactly, and only with the inputs that the run was started with."""

import json
import shutil
import signal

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
    corrupt_dataset,
    find_fold,
    interrupt_training,
    start_training,
    wait_for_steps,
    write_consistency_config,
)

LONG_SCHEDULE = ("--epochs", 3, "--steps-per-epoch", 10, "--val-steps", 2)


def test_resume_after_signals_matches_uninterrupted_run(dataset, tmp_path):
    uninterrupted_fold = run_training(dataset, tmp_path / "uninterrupted", "--threads", 1, schedule=LONG_SCHEDULE)
    output_directory = tmp_path / "interrupted"
    for step_count, signal_number in [
        (2, signal.SIGINT),
        (6, signal.SIGHUP),
        (10, signal.SIGTERM),
        (14, signal.SIGUSR1),
        (18, signal.SIGKILL),
    ]:
        process = start_training(dataset, output_directory, "--resume", schedule=LONG_SCHEDULE)
        wait_for_steps(output_directory, step_count)
        process.send_signal(signal_number)
        process.communicate(timeout=60)
        assert process.returncode == (-9 if signal_number == signal.SIGKILL else 75)
    fold_directory = run_training(dataset, output_directory, "--resume", "--threads", 1, schedule=LONG_SCHEDULE)
    assert read_json_lines(fold_directory / "steps.jsonl") == read_json_lines(uninterrupted_fold / "steps.jsonl")
    assert read_storages(fold_directory / "checkpoint_final.pth") == read_storages(
        uninterrupted_fold / "checkpoint_final.pth"
    )
    for key in ("train_loss", "val_loss", "ema_dice"):
        assert [record[key] for record in read_json_lines(fold_directory / "epochs.jsonl")] == [
            record[key] for record in read_json_lines(uninterrupted_fold / "epochs.jsonl")
        ]


def test_completed_run_is_not_modified(dataset, tmp_path):
    fold_directory = run_training(dataset, tmp_path, "--resume")
    original_times = {path: path.stat().st_mtime_ns for path in fold_directory.rglob("*")}
    arguments = ("train", dataset, "--config", "light", "--out", tmp_path, *SHORT_SCHEDULE)
    assert "already finished" in run_cli(*arguments, "--resume").stderr
    assert "--resume" in run_cli(*arguments, expected_status=1).stderr
    assert "--seed was 0 and is now 3" in run_cli(*arguments, "--resume", "--seed", 3, expected_status=1).stderr
    assert original_times == {path: path.stat().st_mtime_ns for path in fold_directory.rglob("*")}


def test_resume_rejects_active_run_and_edited_config(dataset, tmp_path):
    config = write_json(tmp_path / "config.json", PIPELINE_CONFIG)
    arguments = ("train", dataset, "--config", config, "--out", tmp_path, "--resume")
    process = start_training(dataset, tmp_path, "--save-every", 0, config=config)
    wait_for_steps(tmp_path, 2)
    try:
        assert "in use" in run_cli(*arguments, expected_status=1).stderr
        assert (find_fold(tmp_path) / "checkpoint_latest.pth").exists()
    finally:
        process.terminate()
        process.communicate(timeout=60)
    assert (
        "has changed"
        in run_cli(*arguments[:3], write_consistency_config(config), *arguments[4:], expected_status=1).stderr
    )


@pytest.fixture(scope="module")
def finished_results(dataset, tmp_path_factory):
    results_directory = tmp_path_factory.mktemp("results")
    run_training(dataset, results_directory, schedule=SINGLE_STEP_SCHEDULE)
    return results_directory


def resume_single_step_run(dataset, results_directory, *arguments, config="light", expected_status=1):
    """Returns the standard error of the command."""
    arguments = ("--config", config, "--out", results_directory, *SINGLE_STEP_SCHEDULE, "--resume", *arguments)
    return run_cli("train", dataset, *arguments, expected_status=expected_status).stderr


@pytest.mark.parametrize(
    ("file_name", "modify_document", "expected_message"),
    [
        (
            "nnUNetPlans.json",
            lambda plans: plans["configurations"]["3d_fullres"].update(patch_size=[16] * 3),
            "different plans",
        ),
        ("dataset.json", lambda document: document["labels"].update(blob=2, pair=1), "different labels"),
        ("splits_final.json", lambda splits: splits[0]["val"].pop(), "the validation cases changed"),
    ],
    ids=["patch size", "labels", "validation cases"],
)
def test_run_is_not_finished_for_other_metadata(
    dataset, finished_results, tmp_path, file_name, modify_document, expected_message
):
    directory = copy_directory(dataset, tmp_path)
    edit_json(directory / file_name, modify_document)
    assert expected_message in resume_single_step_run(directory, finished_results)


def test_run_is_not_finished_for_other_raw_data(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw")
    arguments = ("--preprocessed", prepare_dataset(raw_dataset, tmp_path / "preprocessed"))
    record = json.loads(
        (run_training(raw_dataset, tmp_path, *arguments, schedule=SINGLE_STEP_SCHEDULE) / "run.json").read_text()
    )
    assert len(set(record["training_voxel_digests"])) == len(record["training_cases"])

    image_path = raw_dataset / f"imagesTr/{record['validation_cases'][0]}_0000.nii.gz"
    original_bytes = image_path.read_bytes()
    save_volume(image_path, load_volume(image_path) + 1)
    assert "the validation data changed" in resume_single_step_run(raw_dataset, tmp_path, *arguments)

    shutil.copy(image_path, raw_dataset / "imagesTr/added_0000.nii.gz")
    shutil.copy(raw_dataset / f"labelsTr/{record['validation_cases'][0]}.nii.gz", raw_dataset / "labelsTr/added.nii.gz")
    edit_json(raw_dataset / "dataset.json", lambda document: document.update(numTraining=7))
    image_path.write_bytes(original_bytes)
    assert "finished without the cases added" in resume_single_step_run(raw_dataset, tmp_path, *arguments)


def test_resume_compares_arrays_of_dataset_without_manifest(dataset, tmp_path):
    """nnU-Net's preprocessing writes no manifest."""
    directory = copy_directory(dataset, tmp_path)
    (directory / "augscope_nnUNetPlans_3d_fullres.json").unlink()
    record = json.loads((run_training(directory, tmp_path, schedule=SINGLE_STEP_SCHEDULE) / "run.json").read_text())
    assert "already finished" in resume_single_step_run(
        copy_directory(directory, tmp_path / "copy"), tmp_path, expected_status=0
    )
    modified_directory = corrupt_dataset(directory, tmp_path / "modified", 0, record["training_cases"][0])
    assert "the training arrays changed." in resume_single_step_run(modified_directory, tmp_path)


def test_resume_compares_bank_by_content(dataset, tmp_path):
    def write_bank(exponent, save_arrays):
        curves = np.tile(np.linspace(0, 1, 8, dtype=np.float32) ** exponent, (4, 1))
        save_arrays(tmp_path / "bank.npz", labels=["a", "b"], L=8, num_classes=4, a__b=curves)

    block = {"bank_path": "bank.npz", "source_label": "a", "include_self": False}
    config = write_json(tmp_path / "config.json", {"GPU": {"RandomDomainTransferGPU": block}})
    write_bank(2, np.savez)
    run_training(dataset, tmp_path, config=config, schedule=SINGLE_STEP_SCHEDULE)
    write_bank(2, np.savez_compressed)
    assert "already finished" in resume_single_step_run(dataset, tmp_path, config=config, expected_status=0)
    write_bank(3, np.savez)
    assert "the domain transfer bank changed" in resume_single_step_run(dataset, tmp_path, config=config)


def test_record_keeps_deterministic_flag_and_precision_history(dataset, tmp_path):
    interrupt_training(dataset, tmp_path, "--deterministic")
    resumed_step = len(read_losses(find_fold(tmp_path)))
    log = interrupt_training(dataset, tmp_path, "--precision", "bfloat16")
    assert f'Changed from step {resumed_step} on: precision was "float32" and is now "bfloat16"\n' in log
    record = json.loads((find_fold(tmp_path) / "run.json").read_text())
    assert record["deterministic"]
    assert record["history"] == [
        {"step": step, "device": "cpu", "precision": precision, "ranks": 1, "deterministic": True}
        for step, precision in [(0, "float32"), (resumed_step, "bfloat16")]
    ]
