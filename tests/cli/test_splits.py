"""Tests generated, extended and user-defined splits, and the case names of data lists."""

import json
import shutil

import numpy as np

from released.make_fixtures import RAW_DATASET, make_training_arguments
from released.stored_files import FIXTURES_DIRECTORY, RELEASE_COMMIT
from support.datasets import make_blob_volume, make_dataset, prepare_dataset, run_preprocess, run_training
from support.program import load_volume, run_cli, save_volume, write_json
from support.training import find_fold

SINGLE_STEP = ("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 0, "--skip-validation")


def read_splits(directory):
    return json.loads((directory / "splits_final.json").read_text())


def read_fold_by_case(directory):
    """Asserts that the splits are a cross-validation, and returns the validation fold of each case."""
    splits = read_splits(directory)
    case_names = sorted(name for fold in splits for name in fold["val"])
    assert all(sorted(fold["train"] + fold["val"]) == case_names for fold in splits)
    return {name: fold_index for fold_index, fold in enumerate(splits) for name in fold["val"]}


def read_training_cases(fold_directory):
    return json.loads((fold_directory / "run.json").read_text())["training_cases"]


def add_case(raw_dataset, case_name, seed):
    image, labels = make_blob_volume((16, 18, 20), seed)
    save_volume(raw_dataset / f"imagesTr/{case_name}_0000.nii.gz", image)
    save_volume(raw_dataset / f"labelsTr/{case_name}.nii.gz", labels)


def read_training_rejection(directory, output_directory):
    return run_cli(
        "train", directory, "--config", "light", "--out", output_directory, *SINGLE_STEP, expected_status=1
    ).stderr


def test_five_fold_split_matches_nnunet(tmp_path):
    directory = run_preprocess(make_dataset(tmp_path / "raw", case_count=10), tmp_path / "out")
    validation_sets = [
        {int(case_name[-2:]) for case_name in fold["val"]}
        for fold in json.loads((directory / "splits_final.json").read_text())
    ]
    assert validation_sets == [{0, 7}, {3, 9}, {4, 6}, {1, 8}, {2, 5}]


def test_generated_splits_keep_subjects_and_equal_images_together(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=0)
    for subject_index in range(3):
        add_case(raw_dataset, f"sub-{subject_index}_T1w", subject_index)
        add_case(raw_dataset, f"sub-{subject_index}_T2w", 100 + subject_index)
    add_case(raw_dataset, "copy_0", 0)
    directory = prepare_dataset(raw_dataset, tmp_path / "out")
    initial_folds = read_fold_by_case(directory)
    assert set(initial_folds.values()) == {0, 1, 2}

    for subject_index in range(7):
        add_case(raw_dataset, f"sub-{subject_index}_FLAIR", 200 + subject_index)
    add_case(raw_dataset, "copy_6", 206)
    folds = read_fold_by_case(run_preprocess(raw_dataset, tmp_path / "out"))
    assert initial_folds.items() <= folds.items()
    assert (len(folds), set(folds.values())) == (15, {0, 1, 2, 3, 4})
    groups = [{name for name in folds if str(index) in name.split("_T")[0]} for index in range(7)]
    assert all(len({folds[name] for name in group}) == 1 for group in groups)

    training_cases = set(read_training_cases(run_training(directory, tmp_path, "--fold", 7, schedule=SINGLE_STEP)))
    assert 9 <= len(training_cases) <= 12
    assert all(group <= training_cases or group.isdisjoint(training_cases) for group in groups)


def test_released_splits_are_extended_and_run_resumes(tmp_path):
    root_directory = shutil.copytree(FIXTURES_DIRECTORY / RELEASE_COMMIT, tmp_path / "release")
    raw_dataset = root_directory / RAW_DATASET
    directory = root_directory / "preprocessed" / raw_dataset.name
    initial_folds = read_fold_by_case(directory)
    for case_index in range(6):
        for suffix, subdirectory in (("_0000", "imagesTr"), ("", "labelsTr")):
            voxels = np.flip(load_volume(raw_dataset / f"{subdirectory}/case_{case_index}{suffix}.nii.gz"))
            save_volume(
                raw_dataset / f"{subdirectory}/new_{case_index}{suffix}.nii.gz", voxels, np.diag([1, 1, 1.5, 1])
            )
    fold_directory = find_fold(root_directory / "interrupted")
    training_cases = read_training_cases(fold_directory)
    arguments = make_training_arguments("interrupted")
    log = run_cli(*arguments, "--skip-validation", "--device", "cpu", "--threads", 1, cwd=root_directory).stderr
    assert "continues without them: new_0" in log
    assert read_training_cases(fold_directory) == training_cases
    folds = read_fold_by_case(directory)
    assert initial_folds.items() <= folds.items()
    assert sorted(np.bincount(list(folds.values()))) == [2, 2, 2, 3, 3]


def test_user_splits_with_omitted_or_shared_cases_are_rejected(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2)
    add_case(raw_dataset, "original", 50)
    add_case(raw_dataset, "duplicate", 50)
    write_json(raw_dataset / "splits_final.json", [{"train": ["case_00", "original"], "val": ["duplicate"]}])
    directory = prepare_dataset(raw_dataset, tmp_path / "out")
    message = read_training_rejection(directory, tmp_path / "runs")
    assert all(text in message for text in ("splits_final.json", "case_01", "--allow-unused-cases"))

    splits = [{"train": ["case_00", "original"], "val": ["case_01", "duplicate"]}]
    write_json(raw_dataset / "splits_final.json", splits)
    assert read_splits(run_preprocess(raw_dataset, tmp_path / "out")) == splits
    message = read_training_rejection(directory, tmp_path / "runs")
    assert all(text in message for text in ("original and duplicate", "--allow-split-overlap"))

    write_json(directory / "splits_final.json", [{"train": ["original"], "val": ["duplicate"]}])
    assert "edited" in run_cli("preprocess", raw_dataset, "--out", directory, expected_status=1).stderr
    flags = ("--allow-unused-cases", "--allow-split-overlap")
    assert read_training_cases(run_training(directory, tmp_path / "runs", *flags, schedule=SINGLE_STEP)) == ["original"]


def test_data_list_preserves_split_and_reports_missing_files(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw")
    file_pairs = [{"IMAGE": f"imagesTr/case_0{i}_0000.nii.gz", "LABEL": f"labelsTr/case_0{i}.nii.gz"} for i in range(7)]
    data_list = {
        "TYPE": "LABEL",
        "DATASETS_PATH": str(raw_dataset),
        "TRAINING": file_pairs[:4],
        "VALIDATION": file_pairs[4:],
    }
    path = write_json(tmp_path / "list.json", data_list)
    assert (
        "case_06.nii.gz is missing" in run_cli("preprocess", path, "--out", tmp_path / "out", expected_status=1).stderr
    )
    directory = run_preprocess(write_json(path, data_list | {"VALIDATION": file_pairs[4:6]}), tmp_path / "out")
    assert json.loads((directory / "splits_final.json").read_text())[0]["val"] == ["case_04_0000", "case_05_0000"]
    assert list(json.loads((directory / "dataset.json").read_text())["labels"].values()) == [0, 1, 2, 3]


def test_data_list_case_names_depend_only_on_entry_and_cache(tmp_path):
    def preprocess_list(training_entries, validation_entry):
        data_list = {"TRAINING": training_entries, "VALIDATION": [validation_entry]}
        return run_preprocess(write_json(tmp_path / "list.json", data_list), tmp_path / "out")

    entries = []
    for seed, subject_path in enumerate(["a/sub-1", "a/sub-2", "b/sub-3"]):
        (tmp_path / subject_path / "anat").mkdir(parents=True)
        entries.append({"IMAGE": f"{subject_path}/anat/T2w.nii.gz", "LABEL": f"{subject_path}/anat/dseg.nii.gz"})
        for voxels, path in zip(make_blob_volume((16, 18, 20), seed), entries[-1].values(), strict=True):
            save_volume(tmp_path / path, voxels)
    directory = preprocess_list([entries[2], entries[0]], entries[1])
    assert read_splits(directory) == [{"train": ["b_sub-3_T2w", "a_sub-1_T2w"], "val": ["a_sub-2_T2w"]}]

    # The release named the first entry "T2w". A case keeps the name that it has in an existing cache.
    for path in list(directory.rglob("b_sub-3_T2w.*")):
        path.rename(path.with_name(path.name.removeprefix("b_sub-3_")))
    manifest_path = directory / "augscope_nnUNetPlans_3d_fullres.json"
    manifest_path.write_text(manifest_path.read_text().replace("b_sub-3_", ""))
    preprocess_list(entries[:2], entries[2])
    assert read_splits(directory) == [{"train": ["a_sub-1_T2w", "a_sub-2_T2w"], "val": ["T2w"]}]
