"""Compares `audit` with Dice scores computed from `predict` on scans shifted in NumPy."""

import csv
import json
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
from scipy import stats

from support.datasets import copy_directory, edit_json, make_dataset, prepare_dataset, run_training
from support.program import EXECUTABLE, load_volume, run_cli, save_volume, write_json

SCHEDULE = ("--epochs", 1, "--steps-per-epoch", 30, "--val-steps", 0, "--skip-validation")
SPLITS = [
    {
        "train": [f"case_0{case_digit}" for case_digit in train_digits],
        "val": [f"case_0{case_digit}" for case_digit in validation_digits],
    }
    for train_digits, validation_digits in [("012", "3456"), ("3456", "012")]
]
MODEL_NAMES = ["=plain, <b>", 'Ж "inverse"']


@pytest.fixture(scope="module")
def raw_dataset(tmp_path_factory):
    directory = make_dataset(tmp_path_factory.mktemp("audit") / "Dataset007_Blobs", case_count=7)
    write_json(directory / "splits_final.json", SPLITS)
    return directory


@pytest.fixture(scope="module")
def model_directories(raw_dataset):
    dataset = prepare_dataset(raw_dataset, raw_dataset.parent / "preprocessed", array_format="npz")
    inverse_config = write_json(
        raw_dataset.parent / "inverse.json", {"GPU": {"RandomInverseGPU": {"p": 0.5, "retain_stats": True}}}
    )
    return [
        run_training(dataset, raw_dataset.parent / "results", config=config, schedule=SCHEDULE).parent
        for config in ("geometry", inverse_config)
    ]


@pytest.fixture(scope="module")
def report_directory(raw_dataset, model_directories):
    name_arguments = [argument for name in MODEL_NAMES for argument in ("--name", name)]
    run_cli(
        "audit", *model_directories, raw_dataset, *name_arguments, "--levels", 2, "-o", raw_dataset.parent / "report"
    )
    return raw_dataset.parent / "report"


def read_report(directory):
    return json.loads((directory / "audit.json").read_text())


def find_shift(report, name):
    return next(shift_report for shift_report in report["shifts"] if shift_report["name"] == name)


def compute_reference_dice(model_directory, raw_dataset, directory, apply_shift):
    directory.mkdir()
    for case_name in SPLITS[0]["val"]:
        save_volume(
            directory / f"{case_name}_0000.nii.gz",
            apply_shift(load_volume(raw_dataset / f"imagesTr/{case_name}_0000.nii.gz")),
        )
    run_cli("predict", model_directory, directory, "-o", directory / "out")
    label_map_pairs = [
        (load_volume(directory / f"out/{case_name}.nii.gz"), load_volume(raw_dataset / f"labelsTr/{case_name}.nii.gz"))
        for case_name in SPLITS[0]["val"]
    ]
    return [
        np.mean(
            [
                2
                * np.sum((prediction == label) & (ground_truth == label))
                / (np.sum(prediction == label) + np.sum(ground_truth == label))
                for label in (1, 2, 3)
            ]
        )
        for prediction, ground_truth in label_map_pairs
    ]


def apply_cubic_gamma(image):
    return 1 + ((image - image.min()) / np.ptp(image)) ** 3


@pytest.mark.parametrize(
    ("shift_name", "apply_shift"),
    [("Clean", np.copy), ("Inverse", lambda image: 2000 - image), ("Gamma", apply_cubic_gamma)],
)
def test_scores_match_prediction_on_shifted_scans(
    raw_dataset, model_directories, report_directory, tmp_path, shift_name, apply_shift
):
    actual = find_shift(read_report(report_directory), shift_name)["levels"][-1]["models"]
    for index, model_directory in enumerate(model_directories):
        expected = compute_reference_dice(model_directory, raw_dataset, tmp_path / str(index), apply_shift)
        assert actual[index]["cases"] == pytest.approx(expected, abs=2e-3)
        assert actual[index]["dice"] == pytest.approx(np.mean(expected), abs=2e-3)


def test_summary_excludes_label_driven_shifts_and_uses_t_intervals(report_directory):
    report = read_report(report_directory)
    assert [case["name"] for case in report["cases"]] == SPLITS[0]["val"]
    excluded_shifts = [shift_report["name"] for shift_report in report["shifts"] if not shift_report["in_headline"]]
    assert excluded_shifts == ["Clean", "Mean scale", "Redistribute", "PALETTE", "SynthSeg"]
    score_tables = [
        [[model["cases"] for model in level["models"]] for level in shift_report["levels"]]
        for shift_report in report["shifts"]
        if shift_report["in_headline"]
    ]
    first_scores, second_scores = np.mean([np.mean(score_table, axis=0) for score_table in score_tables], axis=0)
    actual = report["summary"]["shifted"][1]
    assert actual["dice"] == pytest.approx(second_scores.mean())
    confidence_interval = stats.ttest_rel(second_scores, first_scores).confidence_interval()
    assert list(actual["versus_first"].values()) == pytest.approx(
        [np.mean(second_scores - first_scores), *confidence_interval]
    )
    assert [find_shift(report, name)["seen"] for name in ("Inverse", "Gamma")] == [[False, True], [False, False]]


@pytest.mark.parametrize("case_count", [2, 3, 5, 6, 7])
def test_confidence_interval_matches_paired_t_test(raw_dataset, model_directories, tmp_path, case_count):
    run_cli(
        "audit",
        *model_directories,
        raw_dataset,
        "--all-cases",
        "--cases",
        case_count,
        "--shift",
        "clean",
        "-o",
        tmp_path,
    )
    first_scores, second_scores = read_report(tmp_path)["summary"]["clean"]
    confidence_interval = stats.ttest_rel(second_scores["cases"], first_scores["cases"]).confidence_interval()
    assert [second_scores["versus_first"][bound] for bound in ("low", "high")] == pytest.approx(
        list(confidence_interval)
    )
    assert len(first_scores["cases"]) == case_count


def test_shift_samples_are_independent_of_model_and_case_count(
    raw_dataset, model_directories, report_directory, tmp_path
):
    run_cli("audit", model_directories[1], raw_dataset, "--shift", "noise", "--levels", 2, "--cases", 2, "-o", tmp_path)
    single_model_scores, multi_model_scores = (
        find_shift(read_report(directory), "Noise")["levels"][1]["models"][-1]["cases"]
        for directory in (tmp_path, report_directory)
    )
    assert single_model_scores == multi_model_scores[::2]


def test_model_names_are_escaped_in_csv_and_svg(report_directory):
    rows = list(csv.DictReader((report_directory / "audit.csv").read_text().splitlines()))
    assert [row["model"] for row in rows[:2]] == ["'" + MODEL_NAMES[0], MODEL_NAMES[1]]
    assert float(rows[0]["dice"]) == pytest.approx(
        read_report(report_directory)["summary"]["clean"][0]["dice"], abs=1e-5
    )
    assert set(MODEL_NAMES) <= set(ElementTree.parse(report_directory / "audit.svg").getroot().itertext())


def test_cases_are_scored_only_by_held_out_folds(raw_dataset, model_directories, tmp_path):
    results_directory = copy_directory(model_directories[0], tmp_path / raw_dataset.name).parents[1]
    model_directory = run_training(
        raw_dataset.parent / "preprocessed" / raw_dataset.name,
        results_directory,
        "--fold",
        1,
        config="geometry",
        schedule=SCHEDULE,
    ).parent
    run_cli("audit", model_directory, raw_dataset, "--shift", "clean", "-o", tmp_path / "out")
    assert read_report(tmp_path / "out")["models"][0]["folds"] == [["1"]] * 3 + [["0"]] * 4


def test_audit_rejects_invalid_inputs(raw_dataset, model_directories, report_directory, tmp_path):
    def get_error_message(*arguments):
        return run_cli("audit", *arguments, "--shift", "clean", expected_status=1, cwd=tmp_path).stderr

    assert "--overwrite" in get_error_message(model_directories[0], raw_dataset, "-o", report_directory)
    assert '"gamma"' in get_error_message(model_directories[0], raw_dataset, "--shift", "gama")
    dataset_copy = copy_directory(raw_dataset, tmp_path)
    edit_json(
        dataset_copy / "dataset.json", lambda document: document["labels"].update(edge=document["labels"].pop("rim"))
    )
    assert "has different labels" in get_error_message(model_directories[0], dataset_copy)
    # A model trained by nnU-Net has no run.json, which lists the training cases.
    model_directory = copy_directory(model_directories[0], tmp_path)
    (model_directory / "fold_0/run.json").unlink()
    assert "--splits" in get_error_message(model_directory, raw_dataset)
    shutil.copytree(model_directory / "fold_0", model_directory / "fold_all")
    assert "--fold" in get_error_message(model_directory, raw_dataset)
    shutil.rmtree(model_directory / "fold_0")
    assert "--all-cases" in get_error_message(
        model_directory, raw_dataset, "--splits", raw_dataset / "splits_final.json"
    )
    assert not (tmp_path / "audit").exists()


def audit_clean_cases(model_directory, dataset, output_directory, *arguments, **options):
    """Returns the clean Dice by case name."""
    run_cli(
        "audit",
        model_directory,
        dataset,
        "--shift",
        "clean",
        "-o",
        output_directory,
        "--overwrite",
        *arguments,
        **options,
    )
    report = read_report(output_directory)
    return dict(zip((case["name"] for case in report["cases"]), report["summary"]["clean"][0]["cases"], strict=True))


def test_converted_training_image_is_excluded(raw_dataset, model_directories, tmp_path):
    dataset_copy = copy_directory(raw_dataset, tmp_path)
    (dataset_copy / "splits_final.json").unlink()
    edit_json(dataset_copy / "dataset.json", lambda document: document.update(file_ending=".nii"))
    for path in list(dataset_copy.glob("*/case_*")):
        volume = nibabel.load(path).as_reoriented([[2, -1], [0, 1], [1, -1]])
        nibabel.save(volume, path.with_name(path.stem.replace("case", "new")))
        path.unlink()
    expected = audit_clean_cases(model_directories[0], raw_dataset, tmp_path / "out")
    actual = audit_clean_cases(model_directories[0], dataset_copy, tmp_path / "out")
    assert actual == {f"new_0{digit}": expected[f"case_0{digit}"] for digit in "3456"}


def test_reused_name_is_scored_only_for_a_new_subject(raw_dataset, model_directories, tmp_path):
    def replace_subject(case_index, images, labels):
        images[0] += 1
        # Case 0 keeps the label map of its training case, so it is the same subject.
        labels[0, 0, :case_index] = 1

    dataset = make_dataset(tmp_path / "Dataset008_New", case_count=4, edit_case=replace_subject)
    arguments = (model_directories[0], dataset, tmp_path / "out")
    assert list(audit_clean_cases(*arguments)) == ["case_01", "case_02", "case_03"]
    edit_json(dataset / "dataset.json", lambda document: document.update(channel_names={"0": "FLAIR"}))
    assert list(audit_clean_cases(*arguments)) == ["case_03"]
    assert len(audit_clean_cases(*arguments, "--new-subjects")) == 4


def test_other_scan_of_training_subject_is_excluded(model_directories, tmp_path):
    model_directory = copy_directory(model_directories[0], tmp_path)
    training_ids = ["sub-01_T1w", "sub-02_T1w", "sub-03_T1w"]
    edit_json(model_directory / "fold_0/run.json", lambda record: record.update(training_cases=training_ids))
    dataset = make_dataset(tmp_path / "Dataset008_New", case_count=4, shape=(17, 18, 20))
    # sub-02_T1w has other voxels than the training scan of that name, so this dataset's sub-02 is another person.
    case_ids = ["sub-01_T2w", "sub-010_T2w", "sub-02_T1w", "sub-02_T2w"]
    for path in list(dataset.glob("*/case_*")):
        path.rename(path.with_name(case_ids[int(path.name[5:7])] + path.name[7:]))
    assert list(audit_clean_cases(model_directory, dataset, tmp_path / "out")) == case_ids[1:]


def test_union_of_classes_is_matched_by_name(raw_dataset, model_directories, tmp_path):
    dataset_copy = copy_directory(raw_dataset, tmp_path)
    labels = {"background": 0, "rim": 1, "blob": 2, "pair": 3, "more": 4}
    edit_json(dataset_copy / "dataset.json", lambda document: document.update(labels=labels))
    for path in dataset_copy.glob("labelsTr/*"):
        save_volume(path, np.array([0, 2, 3, 1], np.uint8)[load_volume(path)])
    expected = audit_clean_cases(model_directories[0], raw_dataset, tmp_path / "out")
    assert audit_clean_cases(model_directories[0], dataset_copy, tmp_path / "out") == pytest.approx(expected)
    # One background voxel of a class that the model lacks adds a Dice of 0 to the mean of the three others.
    path = dataset_copy / "labelsTr/case_03.nii.gz"
    label_map = load_volume(path).copy()
    label_map[0, 0, 0] = 4
    save_volume(path, label_map)
    actual = audit_clean_cases(model_directories[0], dataset_copy, tmp_path / "out")
    assert actual["case_03"] == pytest.approx(0.75 * expected["case_03"], abs=2e-3)


def test_invalid_scans_do_not_stop_other_cases(raw_dataset, model_directories, tmp_path):
    dataset_copy = copy_directory(raw_dataset, tmp_path)
    for path in dataset_copy.glob("*/case_04*"):
        save_volume(path, load_volume(path), np.diag([0.001, 0.001, 0.001, 1]))
    (dataset_copy / "imagesTr/case_05_0000.nii.gz").write_text("corrupt")
    (dataset_copy / "imagesTr/case_06_0000.nii.gz").unlink()
    actual = audit_clean_cases(model_directories[0], dataset_copy, tmp_path / "out", expected_status=1)
    assert list(actual) == ["case_03"]
    missing_image_error, degenerate_error, corrupt_error = read_report(tmp_path / "out")["errors"]
    assert "case_06" in missing_image_error
    assert "--allow-degenerate" in degenerate_error
    assert "case_05" in corrupt_error


def test_interrupted_audit_resumes_finished_cases(raw_dataset, model_directories, report_directory, tmp_path):
    arguments = ("audit", model_directories[0], raw_dataset, "--shift", "noise", "--levels", "8", "-o", tmp_path)
    journal_path = tmp_path / ".augscope_audit.jsonl"
    process = subprocess.Popen([EXECUTABLE, *arguments])
    while process.poll() is None and not (journal_path.exists() and journal_path.stat().st_size):
        time.sleep(0.001)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 75
    # Mark the first clean score, to show that the finished case is not scored again.
    entry = json.loads(journal_path.read_text().splitlines()[0])
    entry["levels"][0]["dice"] = 0.125
    journal_path.write_text(json.dumps(entry) + "\n")
    run_cli(*arguments)
    assert read_report(tmp_path)["summary"]["clean"][0]["cases"][0] == 0.125
    actual, expected = (
        find_shift(read_report(directory), "Noise")["levels"][-1]["models"][0]
        for directory in (tmp_path, report_directory)
    )
    assert actual["cases"] == expected["cases"]
    assert not journal_path.exists()


def test_invalid_case_is_rejected_before_scoring(raw_dataset, model_directories, tmp_path):
    dataset_copy = copy_directory(raw_dataset, tmp_path)
    save_volume(dataset_copy / "labelsTr/case_06.nii.gz", load_volume(dataset_copy / "labelsTr/case_06.nii.gz") * 3)
    stderr = run_cli("audit", model_directories[0], dataset_copy, "-o", tmp_path / "out", expected_status=1).stderr
    assert "case_06" in stderr
    assert "Scoring" not in stderr
