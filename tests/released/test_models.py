"""Tests `predict` and `audit` on the release's model, against the release's outputs."""

import shutil

import nibabel
import numpy as np
import pytest

from released.make_fixtures import RAW_DATASET, make_audit_arguments
from released.stored_files import assert_values_preserved, read_json, snapshot_directory
from support.datasets import edit_json
from support.program import load_volume, run_cli, save_volume
from support.training import find_fold

LABEL_MAP_NAMES = ("scan_0.nii.gz", "scan_1.nii.gz")
# Rounding can change the class of a voxel whose two largest logits are almost equal.
MAX_CHANGED_VOXEL_COUNT = 4
DICE_TOLERANCE = 5e-3


def run_predict(release_directory, output_directory, *arguments, **options):
    model_directory = find_fold(release_directory / "finished").parent
    arguments = (model_directory, "scans", "--out", output_directory, "--device", "cpu", *arguments)
    return run_cli("predict", *arguments, cwd=release_directory, **options).stderr


def reorient_file(path, orientation):
    """Stores the volume at `path` in the axis order `orientation`, without moving it in space."""
    volume, orientations = nibabel.load(path), nibabel.orientations
    transform = orientations.ornt_transform(
        orientations.io_orientation(volume.affine), orientations.axcodes2ornt(orientation)
    )
    nibabel.save(volume.as_reoriented(transform), path)


def count_changed_voxels(release_directory, output_directory, name):
    actual, expected = (
        np.asarray(nibabel.as_closest_canonical(nibabel.load(release_directory / directory / name)).dataobj)
        for directory in (output_directory, "predictions")
    )
    return np.count_nonzero(actual != expected)


def test_prediction_matches_release(release_directory):
    run_predict(release_directory, "new_predictions")
    for name in LABEL_MAP_NAMES:
        actual_path, expected_path = (
            release_directory / parent_name / name for parent_name in ("new_predictions", "predictions")
        )
        expected_labels = load_volume(expected_path)
        assert set(np.unique(expected_labels)) == {0, 1, 2}
        assert np.count_nonzero(load_volume(actual_path) != expected_labels) <= MAX_CHANGED_VOXEL_COUNT
        np.testing.assert_allclose(nibabel.load(actual_path).affine, nibabel.load(expected_path).affine)


def test_predict_skips_cases_in_existing_output_directory(release_directory):
    output_directory = release_directory / "predictions"
    record_path = output_directory / "augscope_predict.json"
    finished_path, missing_path = (output_directory / name for name in LABEL_MAP_NAMES)
    missing_path.unlink()
    snapshot = snapshot_directory(output_directory)

    run_predict(release_directory, output_directory)

    assert missing_path.exists()
    for path in (finished_path, record_path):
        assert snapshot_directory(output_directory)[path] == snapshot[path]
    assert "Predicted 0 of 2" in run_predict(release_directory, output_directory)


def test_label_map_of_replaced_scan_is_reported(release_directory):
    scan_path = release_directory / "scans/scan_0_0000.nii.gz"
    save_volume(scan_path, load_volume(scan_path)[::-1, ::-1], nibabel.load(scan_path).affine)
    assert "scan_0.nii.gz differs from the prediction" in run_predict(
        release_directory, "predictions", expected_status=1
    )


def test_scans_are_turned_to_training_orientation(release_directory):
    for scan_index, orientation in enumerate(("LPI", "SLA")):
        reorient_file(release_directory / f"scans/scan_{scan_index}_0000.nii.gz", orientation)
    fingerprint_path = find_fold(release_directory / "finished").parent / "dataset_fingerprint.json"
    edit_json(fingerprint_path, lambda fingerprint: fingerprint["orientations"].update(LPS=1, SLA=2))
    assert "warning" not in run_predict(release_directory, "recorded")
    fingerprint_path.unlink()
    assert "--training-orientation" in run_predict(release_directory, "unknown")
    assert "--overwrite" in run_predict(
        release_directory, "unknown", "--training-orientation", "RAS", expected_status=1
    )
    run_predict(release_directory, "named", "--training-orientation", "RAS")
    run_predict(release_directory, "invalid", "--training-orientation", "RLS", expected_status=2)
    for name in LABEL_MAP_NAMES:
        assert count_changed_voxels(release_directory, "recorded", name) <= MAX_CHANGED_VOXEL_COUNT
        assert count_changed_voxels(release_directory, "named", name) <= MAX_CHANGED_VOXEL_COUNT
        assert count_changed_voxels(release_directory, "unknown", name) > MAX_CHANGED_VOXEL_COUNT
    assert nibabel.aff2axcodes(nibabel.load(release_directory / "recorded/scan_1.nii.gz").affine) == tuple("SLA")


def test_best_checkpoint_of_run_without_validation_is_rejected(release_directory):
    fold_directory = find_fold(release_directory / "finished")
    edit_json(fold_directory / "run.json", lambda record: record["settings"].update({"val-steps": 0}))
    (fold_directory / "checkpoint_final.pth").rename(fold_directory / "checkpoint_latest.pth")
    for arguments in ((), ("--checkpoint", "best")):
        assert "Use --checkpoint latest" in run_predict(release_directory, "out", *arguments, expected_status=1)


@pytest.mark.parametrize("record_key", ["dataset", "preprocessed"])
def test_audit_derives_training_images_from_remaining_files(release_directory, record_key):
    fold_directory = find_fold(release_directory / "finished")
    remaining_directory = (
        release_directory / {"dataset": RAW_DATASET, "preprocessed": "preprocessed/Dataset001_Spheres"}[record_key]
    )
    edit_json(fold_directory / "run.json", lambda record: record.update({record_key: str(remaining_directory)}))
    # Rotate the names, so that the training image case_2 is named like the held-out case_3, and case_3 like case_4.
    dataset_copy = shutil.copytree(release_directory / RAW_DATASET, release_directory / "copy")
    for source_path in (release_directory / RAW_DATASET).glob("*Tr/*"):
        case_index = int(source_path.name[5])
        target_path = dataset_copy / source_path.parent.name / f"case_{(case_index + 1) % 6}{source_path.name[6:]}"
        shutil.copyfile(source_path, target_path)
        reorient_file(target_path, "LPS")
    run_cli("audit", fold_directory, dataset_copy, "--shift", "clean", "-o", release_directory / "out")
    assert [case["name"] for case in read_json(release_directory / "out/audit.json")["cases"]] == ["case_0", "case_4"]


@pytest.mark.parametrize("orientation", [None, "PIL"])
def test_audit_matches_release_report(release_directory, orientation):
    held_out_paths = (release_directory / RAW_DATASET).glob("*Tr/case_[35]*")
    for path in held_out_paths if orientation else ():
        reorient_file(path, orientation)
    report_path = release_directory / "audit/audit.json"
    expected_report = read_json(report_path)
    model_directory = find_fold(release_directory / "finished").parent
    run_cli(*make_audit_arguments(model_directory, "audit"), "--overwrite", "--device", "cpu", cwd=release_directory)
    report = read_json(report_path)
    assert report["models"][0]["folder"] == str(model_directory)
    # worst_case is an argmin, which rounding can change; the per-case Dice scores are compared instead.
    assert_values_preserved(report, expected_report, DICE_TOLERANCE, ("version", "dataset", "folder", "worst_case"))
