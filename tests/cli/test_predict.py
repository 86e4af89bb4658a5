"""Tests `predict`. tests/parity compares the predictions with nnU-Net's."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import time
import zipfile

import nibabel
import numpy as np
import pytest

from support.datasets import copy_directory, edit_json, make_blob_volume, make_dataset, prepare_dataset, run_training
from support.program import EXECUTABLE, load_volume, run_cli, run_cli_json, save_volume
from support.samples import make_test_volume

SCAN_SHAPE = (16, 18, 20)


@pytest.fixture(scope="module")
def dataset_and_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    raw_dataset = make_dataset(directory / "raw", spacings=((1, 1, 1), (1.2, 0.9, 1)))
    schedule = ("--epochs", 1, "--steps-per-epoch", 60, "--val-steps", 1)
    return raw_dataset, run_training(
        prepare_dataset(raw_dataset, directory / "preprocessed"), directory, schedule=schedule
    ).parent


@pytest.fixture
def predict_scans(dataset_and_model, tmp_path):
    """Predicts the scans a and b from tmp_path/scans into tmp_path/out. Returns a function that repeats the command."""

    def run_predict(*arguments, directory=tmp_path, input_name="scans", **options):
        return run_cli(
            "predict", dataset_and_model[1], directory / input_name, "-o", directory / "out", *arguments, **options
        ).stderr

    (tmp_path / "scans").mkdir()
    for seed, case_id in enumerate("ab"):
        save_volume(tmp_path / f"scans/{case_id}_0000.nii", make_blob_volume(SCAN_SHAPE, seed)[0])
    run_predict()
    return run_predict


def test_prediction_matches_training_validation(dataset_and_model, tmp_path):
    raw_dataset, model_directory = dataset_and_model
    run_cli("predict", model_directory, raw_dataset / "imagesTr", "-o", tmp_path)
    validation_paths = list((model_directory / "fold_0/validation").glob("*.nii.gz"))
    assert len(validation_paths) == 2
    for path in validation_paths:
        np.testing.assert_array_equal(load_volume(tmp_path / path.name), load_volume(path))
    for path in (raw_dataset / "labelsTr").iterdir():
        np.testing.assert_array_equal(nibabel.load(tmp_path / path.name).affine, nibabel.load(path).affine)
    assert run_cli_json("evaluate", tmp_path, raw_dataset / "labelsTr", "--json")["mean"]["1"]["Dice"] > 0.5


def test_memory_limit_does_not_change_labels(dataset_and_model, tmp_path):
    image = np.tile(make_blob_volume((16, 18, 20))[0], (1, 3, 8))
    scan_path = save_volume(tmp_path / "large.nii", image, np.diag([1.1, 0.8, 1.3, 1]))
    run_cli("predict", dataset_and_model[1], scan_path, "-o", tmp_path / "unchunked")
    run_cli("predict", dataset_and_model[1], scan_path, "-o", tmp_path / "chunked", "--memory", 1)
    unchunked_labels = load_volume(tmp_path / "unchunked/large.nii.gz")
    assert len(np.unique(unchunked_labels)) > 1
    np.testing.assert_array_equal(load_volume(tmp_path / "chunked/large.nii.gz"), unchunked_labels)


def test_restart_skips_only_completed_cases(predict_scans, tmp_path):
    (tmp_path / "out/a.nii.gz").unlink()
    os.utime(tmp_path / "scans/b_0000.nii")
    assert "Predicted 1 of 2" in predict_scans()
    assert "--overwrite" in predict_scans("--checkpoint", "best", "--precision", "bfloat16", expected_status=1)
    assert "Predicted 2 of 2" in predict_scans("--overwrite")


def test_replaced_scan_with_same_size_and_time_is_predicted_again(predict_scans, tmp_path):
    scan_path = tmp_path / "scans/a_0000.nii"
    previous_status, previous_labels = scan_path.stat(), load_volume(tmp_path / "out/a.nii.gz")
    save_volume(scan_path, make_blob_volume(SCAN_SHAPE)[0][:, :, ::-1])
    os.utime(scan_path, ns=(previous_status.st_atime_ns, previous_status.st_mtime_ns))
    assert scan_path.stat().st_size == previous_status.st_size
    assert "Predicted 1 of 2" in predict_scans()
    assert np.mean(load_volume(tmp_path / "out/a.nii.gz") != previous_labels) > 0.05


def test_copied_directories_are_recognized(predict_scans, tmp_path):
    for directory_name in ("scans", "out"):
        shutil.copytree(tmp_path / directory_name, tmp_path / "copy" / directory_name, copy_function=shutil.copyfile)
    save_volume(tmp_path / "copy/scans/b_0000.nii", make_blob_volume(SCAN_SHAPE, 5)[0])
    assert "Predicted 1 of 2" in predict_scans(directory=tmp_path / "copy")
    # In another directory, a different scan with the same name is another case, whose prediction must not be lost.
    assert "another scan" in predict_scans(input_name="copy/scans", expected_status=1)


def test_modified_label_map_is_reported_and_kept(predict_scans, tmp_path):
    edited_bytes = save_volume(tmp_path / "out/a.nii.gz", np.ones(SCAN_SHAPE, np.uint8)).read_bytes()
    (tmp_path / "out/b.nii.gz").unlink()
    assert "a.nii.gz differs from the prediction" in predict_scans(expected_status=1)
    assert (tmp_path / "out/a.nii.gz").read_bytes() == edited_bytes
    assert (tmp_path / "out/b.nii.gz").exists()


def test_truncated_journal_is_recovered(predict_scans, tmp_path):
    journal_path = tmp_path / "out/.augscope_predict.jsonl"
    journal_path.write_bytes(journal_path.read_bytes()[:-20])
    assert "Predicted 1 of 2" in predict_scans()
    assert "Predicted 0 of 2" in predict_scans()


def test_data_file_of_detached_header_is_part_of_the_identity(predict_scans, tmp_path):
    image = make_blob_volume(SCAN_SHAPE)[0]
    nibabel.save(nibabel.Nifti1Pair(image.T, np.eye(4)), tmp_path / "scans/c_0000.hdr")
    assert "Predicted 1 of 3" in predict_scans()
    np.testing.assert_array_equal(load_volume(tmp_path / "out/c.nii.gz"), load_volume(tmp_path / "out/a.nii.gz"))
    (tmp_path / "scans/c_0000.img").write_bytes(image[::-1].tobytes())
    assert "Predicted 1 of 1" in predict_scans(input_name="scans/c_0000.hdr")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.gz")) == ["a.nii.gz", "b.nii.gz", "c.nii.gz"]


def test_invalid_scans_do_not_stop_other_cases(predict_scans, tmp_path):
    image = make_blob_volume(SCAN_SHAPE)[0]
    save_volume(tmp_path / "scans/collapsed_0000.nii", image, np.diag([0.001, 0.001, 0.001, 1]))
    for file_name in ("duplicate_0000.nii", "duplicate_0000.nii.gz", "incomplete_0001.nii", "valid_0000.nii"):
        save_volume(tmp_path / "scans" / file_name, image)
    (tmp_path / "scans/unsupported.mgz").write_bytes(b"")
    stderr = predict_scans(expected_status=1)
    for text in ("Predicted 1 of 6", "--allow-degenerate", "duplicate_0000", "incomplete", "unsupported.mgz"):
        assert text in stderr
    assert sorted(path.name for path in (tmp_path / "out").glob("*.gz")) == ["a.nii.gz", "b.nii.gz", "valid.nii.gz"]
    assert "Predicted 1 of 1" in predict_scans("--allow-degenerate", input_name="scans/collapsed_0000.nii")


def test_interrupted_and_concurrent_jobs_complete_the_directory(dataset_and_model, predict_scans, tmp_path):
    for index in range(24):
        shutil.copy(tmp_path / "scans/a_0000.nii", tmp_path / f"scans/copy_{index}_0000.nii")
    command = [
        EXECUTABLE,
        "predict",
        dataset_and_model[1],
        tmp_path / "scans",
        "-o",
        tmp_path / "out",
        "--threads",
        "1",
    ]
    process = subprocess.Popen(command)
    while process.poll() is None and not (tmp_path / "out/copy_0.nii.gz").exists():
        time.sleep(0.001)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 75
    assert not list((tmp_path / "out").glob(".augscope-part-*"))
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for process in processes:
        assert "Predicted 24 of" not in process.communicate()[1]
        assert process.returncode == 0
    assert "Predicted 0 of 26" in predict_scans()


def test_predict_preserves_inputs_and_continues_after_corrupt_scan(dataset_and_model, tmp_path):
    save_volume(tmp_path / "valid.nii.gz", make_test_volume()[0])
    (tmp_path / "bad.nii.gz").write_bytes((tmp_path / "valid.nii.gz").read_bytes()[:900])
    assert (
        "would overwrite an input image"
        in run_cli("predict", dataset_and_model[1], tmp_path, "-o", tmp_path, "--overwrite", expected_status=1).stderr
    )
    assert (
        "case bad"
        in run_cli("predict", dataset_and_model[1], tmp_path, "-o", tmp_path / "out", expected_status=1).stderr
    )
    assert load_volume(tmp_path / "out/valid.nii.gz").shape == make_test_volume()[0].shape


def test_checkpoint_allows_no_mirroring(predict_scans, tmp_path):
    # Training exchanges paired labels in a left-right flip, so an average over flips would mix them up.
    assert json.loads((tmp_path / "out/augscope_predict.json").read_text())["model"]["mirror_axes"] == []


@pytest.mark.parametrize(
    ("second_fold", "edit_record", "expected_reason"),
    [
        ("1", lambda record: record["settings"].update(seed=5), None),
        ("all", lambda record: None, "fold all"),
        ("1", lambda record: record["settings"].update({"steps-per-epoch": 2}), "steps per epoch"),
        ("1", lambda record: record["settings"].update({"batch-size": 9}), "batch size"),
        ("1", lambda record: record.update(dataset_digest="0"), "data"),
        ("1", lambda record: record["training_images"].reverse(), "image of case"),
    ],
)
def test_folds_of_different_runs_require_fold_option(
    dataset_and_model, tmp_path, second_fold, edit_record, expected_reason
):
    model_directory = copy_directory(dataset_and_model[1], tmp_path)
    shutil.copytree(model_directory / "fold_0", model_directory / f"fold_{second_fold}")
    edit_json(model_directory / f"fold_{second_fold}/run.json", edit_record)
    arguments = (
        "predict",
        model_directory,
        dataset_and_model[0] / "imagesTr/case_00_0000.nii.gz",
        "-o",
        tmp_path / "out",
    )
    if expected_reason:
        stderr = run_cli(*arguments, expected_status=1).stderr
        assert expected_reason in stderr
        assert "--fold" in stderr
        arguments += ("--fold", 0, "--fold", second_fold)
    assert f"with fold 0, {second_fold}" in run_cli(*arguments).stderr


def test_regions_are_matched_to_outputs_by_name(tmp_path):
    labels = {"background": 0, "whole": [1, 2, 3], "outer": [2, 3], "rim": 3}
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2, labels=labels, regions_class_order=[1, 2, 3])
    schedule = ("--epochs", 1, "--steps-per-epoch", 2, "--val-steps", 0, "--skip-validation")
    model_directory = run_training(
        prepare_dataset(raw_dataset, tmp_path / "preprocessed"), tmp_path, schedule=schedule
    ).parent

    def predict_regions(region_labels, expected_status=0):
        edit_json(
            model_directory / "dataset.json", lambda document: document.update(labels={"background": 0} | region_labels)
        )
        arguments = (
            model_directory,
            raw_dataset / "imagesTr/case_00_0000.nii.gz",
            "-o",
            tmp_path / "out",
            "--overwrite",
        )
        stderr = run_cli("predict", *arguments, expected_status=expected_status).stderr
        return stderr if expected_status else load_volume(tmp_path / "out/case_00.nii.gz")

    # Each region overwrites the previous ones, so label 3 is exactly the mask of the last region.
    original_labels = predict_regions(labels)
    assert "regions_class_order" in predict_regions(dict(sorted(labels.items())), expected_status=1)
    reordered_labels = predict_regions({"whole": [1, 2, 3], "rim": [2, 3], "outer": 3})
    assert np.any(original_labels == 2)
    np.testing.assert_array_equal(reordered_labels >= 2, original_labels >= 2)
    assert np.all(reordered_labels[original_labels == 2] == 3)


def test_checkpoint_loading_executes_no_code(dataset_and_model, tmp_path):
    class ExecutablePayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    model_directory = copy_directory(dataset_and_model[1], tmp_path)
    path = model_directory / "fold_0/checkpoint_final.pth"
    arguments = ("predict", model_directory, dataset_and_model[0] / "imagesTr", "-o", tmp_path / "out")
    path.write_bytes(path.read_bytes()[:-1000])
    assert (
        "checkpoint_final.pth: the file is truncated or not a ZIP archive"
        in run_cli(*arguments, expected_status=1).stderr
    )
    with zipfile.ZipFile(path, "w") as archive:
        document = {
            "init_args": {"configuration": "3d_fullres", "device": ExecutablePayload()},
            "network_weights": {"x": ExecutablePayload()},
        }
        archive.writestr("archive/data.pkl", pickle.dumps(document, 2))
    assert "missing key encoder" in run_cli(*arguments, expected_status=1).stderr
    assert not (tmp_path / "called").exists()


def test_single_scan_prediction_preserves_unrelated_files(dataset_and_model, tmp_path):
    raw_dataset, model_directory = dataset_and_model
    original_bytes = save_volume(tmp_path / "case_01.nii.gz", np.ones((2, 2, 2), np.uint8)).read_bytes()
    (tmp_path / "dataset.json").write_text("{}")
    run_cli("predict", model_directory, raw_dataset / "imagesTr/case_00_0000.nii.gz", "-o", tmp_path)
    assert (
        "--overwrite"
        in run_cli("predict", model_directory, raw_dataset / "imagesTr", "-o", tmp_path, expected_status=1).stderr
    )
    assert (tmp_path / "case_01.nii.gz").read_bytes() == original_bytes
    assert (tmp_path / "dataset.json").read_text() == "{}"


def test_ensemble_excludes_fold_backup_directory(dataset_and_model, tmp_path):
    model_directory = copy_directory(dataset_and_model[1], tmp_path)
    (model_directory / "fold_0_old").mkdir()
    (model_directory / "fold_0_old/checkpoint_final.pth").write_text("no checkpoint")
    run_cli("predict", model_directory, dataset_and_model[0] / "imagesTr", "-o", tmp_path / "out")
    path = next((model_directory / "fold_0/validation").glob("*.nii.gz"))
    np.testing.assert_array_equal(load_volume(tmp_path / "out" / path.name), load_volume(path))
