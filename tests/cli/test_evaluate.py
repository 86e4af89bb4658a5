"""Tests `evaluate` against metrics computed by hand. tests/parity compares them with nnU-Net's."""

import json

import nibabel
import numpy as np
import pytest

from support.program import run_cli, run_cli_json, save_volume, write_json

REFERENCE_ROW = [0, 1, 1, 1, 2, 2, 0, 0]
LABELS = {"background": 0, "left kidney": 1, "spleen": 2}


def make_label_map(row):
    return np.array(row, np.uint8).reshape(2, 2, 2)


def write_label_maps(tmp_path, predicted_row, predicted_labels=LABELS, reference_labels=LABELS):
    """Returns a prediction directory and a reference directory with one case. Labels of None omit a dataset.json."""
    directories = tmp_path / "predicted", tmp_path / "dataset/labelsTr"
    for directory, row in zip(directories, (predicted_row, REFERENCE_ROW), strict=True):
        directory.mkdir(parents=True)
        save_volume(directory / "a.nii.gz", make_label_map(row))
    for directory_name, labels in (("predicted", predicted_labels), ("dataset", reference_labels)):
        if labels:
            write_json(tmp_path / directory_name / "dataset.json", {"labels": labels})
    return directories


def compute_dice_by_name(*arguments):
    summary = run_cli_json("evaluate", *arguments, "--json")
    dice_by_name = {entry["name"]: summary["mean"][key]["Dice"] for key, entry in summary["classes"].items()}
    assert summary["foreground_mean"]["Dice"] == pytest.approx(np.mean(list(dice_by_name.values())))
    return dice_by_name


def test_evaluate_matches_manually_computed_metrics(tmp_path):
    for directory, row in [("reference", [0, 1, 1, 1, 2, 2, 4, 4]), ("predicted", [1, 1, 1, 2, 2, 0, 1, 0])]:
        (tmp_path / directory).mkdir()
        save_volume(tmp_path / directory / "a.nii.gz", np.array(row, np.uint8).reshape(2, 2, 2))
    labels = {"background": 0, "both": [1, 2], "second": 2, "absent": 3, "ignore": 4}
    write_json(tmp_path / "dataset.json", {"labels": labels, "regions_class_order": [1, 2, 3]})
    assert "absent: not present" in run_cli("evaluate", tmp_path / "predicted", tmp_path / "reference").stdout
    summary = json.loads((tmp_path / "predicted/summary.json").read_text())
    expected = {"Dice": 0.8, "IoU": 4 / 6, "TP": 4, "FP": 1, "FN": 1, "TN": 0, "n_pred": 5, "n_ref": 5}
    assert summary["metric_per_case"][0]["metrics"]["(1, 2)"] == expected
    assert np.isnan(summary["mean"]["3"]["Dice"])
    assert summary["foreground_mean"]["Dice"] == pytest.approx((0.8 + 0.5) / 2)
    single_file_summary = run_cli_json(
        "evaluate", tmp_path / "predicted/a.nii.gz", tmp_path / "reference/a.nii.gz", "--json"
    )
    assert single_file_summary["metric_per_case"][0]["metrics"]["(1, 2)"] == expected


@pytest.mark.parametrize(
    ("predicted_row", "predicted_labels", "reference_labels", "expected"),
    [
        ([0, 1, 1, 1, 0, 0, 0, 0], {"background": 0, "left kidney": 1}, LABELS, {"left kidney": 1, "spleen": 0}),
        ([0, 1, 1, 1, 0, 0, 0, 0], {"background": 0, "left kidney": 1}, None, {"left kidney": 1, "label 2": 0}),
        ([0, 1, 1, 1, 2, 2, 7, 0], LABELS, LABELS, {"left kidney": 1, "spleen": 1, "label 7": 0}),
        (
            [0, 2, 2, 2, 1, 0, 0, 0],
            {"background": 0, "Spleen": 1, "left_kidney": 2},
            LABELS,
            {"left kidney": 1, "spleen": 2 / 3},
        ),
        ([0, 0, 0, 0, 1, 1, 0, 0], {"background": 0, "spleen": 1}, LABELS, {"left kidney": 0, "spleen": 1}),
        (
            [1, 2, 2, 2, 3, 3, 0, 0],
            {"background": 0, "liver": 1, "left kidney": 2, "spleen": 3},
            LABELS,
            {"left kidney": 1, "spleen": 1, "liver": 0},
        ),
        (REFERENCE_ROW, {"background": 0, "label_1": 1, "label_2": 2}, LABELS, {"left kidney": 1, "spleen": 1}),
    ],
    ids=[
        "missing class",
        "undeclared reference",
        "undeclared prediction",
        "renumbered",
        "renumbered subset",
        "renumbered superset",
        "generated names",
    ],
)
def test_union_of_classes_is_matched_by_name(tmp_path, predicted_row, predicted_labels, reference_labels, expected):
    directories = write_label_maps(tmp_path, predicted_row, predicted_labels, reference_labels)
    assert compute_dice_by_name(*directories) == pytest.approx(expected)


def test_dataset_option_keeps_matching_by_name(tmp_path):
    directories = write_label_maps(tmp_path, [0, 2, 2, 2, 1, 1, 0, 0], {"background": 0, "spleen": 1, "left kidney": 2})
    for directory_name in ("dataset", "predicted"):
        actual = compute_dice_by_name(*directories, "--dataset", tmp_path / directory_name / "dataset.json")
        assert actual == {"left kidney": 1, "spleen": 1}


def test_unmatched_names_on_both_sides_are_rejected(tmp_path):
    directories = write_label_maps(tmp_path, REFERENCE_ROW, {"background": 0, "kidney": 1, "spleen": 2})
    assert "--match-by-value" in run_cli("evaluate", *directories, expected_status=1).stderr
    assert compute_dice_by_name(*directories, "--match-by-value") == {"left kidney": 1, "spleen": 1}


@pytest.mark.parametrize("directory_index", [0, 1])
def test_duplicate_case_name_is_rejected(tmp_path, directory_index):
    directories = write_label_maps(tmp_path, REFERENCE_ROW)
    save_volume(directories[directory_index] / "a.nii", make_label_map([0] * 8))
    assert "have the same case name" in run_cli("evaluate", *directories, expected_status=1).stderr


def test_format_and_axis_order_do_not_change_scores(tmp_path):
    prediction_directory, reference_directory = write_label_maps(tmp_path, [0, 1, 1, 0, 2, 2, 0, 0])
    path = prediction_directory / "a.nii.gz"
    prediction = nibabel.load(path).as_reoriented([[1, -1], [2, -1], [0, 1]])
    nibabel.save(nibabel.Nifti1Pair(np.asarray(prediction.dataobj), prediction.affine), prediction_directory / "a.hdr")
    path.unlink()
    for prediction_path in (prediction_directory, prediction_directory / "a.hdr"):
        assert compute_dice_by_name(prediction_path, reference_directory) == {"left kidney": 0.8, "spleen": 1}


def test_unoriented_map_needs_equal_spacing(tmp_path):
    directories = write_label_maps(tmp_path, REFERENCE_ROW)

    def save_unoriented_prediction(spacing):
        prediction = nibabel.Nifti1Image(make_label_map(REFERENCE_ROW).T, None)
        prediction.header.set_zooms((spacing,) * 3)
        nibabel.save(prediction, directories[0] / "a.nii.gz")

    save_unoriented_prediction(3)
    assert "spacing" in run_cli("evaluate", *directories, expected_status=1).stderr
    save_unoriented_prediction(1)
    assert "no orientation" in run_cli("evaluate", *directories).stderr
    save_volume(directories[1] / "a.nii.gz", make_label_map(REFERENCE_ROW), np.diag([3, 3, 3, 1]))
    assert "--allow-default-spacing" in run_cli("evaluate", *directories, expected_status=1).stderr
    assert compute_dice_by_name(*directories, "--allow-default-spacing") == {"left kidney": 1, "spleen": 1}


def test_missing_prediction_is_reported_with_the_mean(tmp_path):
    directories = write_label_maps(tmp_path, REFERENCE_ROW)
    save_volume(directories[1] / "b.nii.gz", make_label_map(REFERENCE_ROW))
    (directories[0] / "b.mgz").write_bytes(b"")
    process = run_cli("evaluate", *directories)
    assert "1 of 2 reference cases" in process.stdout.splitlines()[-1]
    assert "b.mgz" in process.stderr
    assert json.loads((directories[0] / "summary.json").read_text())["missing_predictions"] == ["b"]


def test_summary_file_equals_printed_summary(tmp_path):
    directories = write_label_maps(tmp_path, REFERENCE_ROW)
    summary_path = directories[0] / "summary.json"
    run_cli("evaluate", *directories)
    save_volume(directories[0] / "a.nii.gz", make_label_map([0] * 8))
    printed_summary = run_cli_json("evaluate", *directories, "--json")
    assert printed_summary["foreground_mean"]["Dice"] == 0
    assert json.loads(summary_path.read_text()) == printed_summary
    summary_path.write_text("notes")
    process = run_cli("evaluate", *directories, expected_status=1)
    assert (process.stdout, summary_path.read_text()) == ("", "notes")
