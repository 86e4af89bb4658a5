"""Tests how `train` and `diagnose` handle steps with a non-finite loss."""

import json
import re

import numpy as np
import pytest

from support.datasets import (
    SHORT_SCHEDULE,
    make_dataset,
    prepare_dataset,
    read_json_lines,
    read_storages,
    run_training,
)
from support.program import load_volume, run_cli, write_json
from support.training import (
    corrupt_dataset,
    find_fold,
)


@pytest.mark.parametrize(
    ("voxel_value", "expected_cause", "expected_diagnosis"),
    [
        (np.nan, "augmentation", "the preprocessed case, before any transform"),
        (1e30, "network", "the layer encoder.stages.0.0.convs.0"),
    ],
)
def test_repeated_non_finite_steps_abort_without_updating_weights(
    dataset, tmp_path, voxel_value, expected_cause, expected_diagnosis
):
    config = write_json(tmp_path / "empty.json", {"GPU": {}})
    log = run_cli(
        *("train", corrupt_dataset(dataset, tmp_path, voxel_value), "--config", config, "--out", tmp_path / "out"),
        expected_status=1,
    ).stderr
    assert (
        len(
            re.findall(rf"non-finite loss: value=\S+ verdict={expected_cause} epoch=0 seed=0 step=\d .*keys=case_", log)
        )
        == 3
    )
    assert log.count("suppressed") == 1
    fold_directory = find_fold(tmp_path / "out")
    assert (
        read_storages(fold_directory / "nonfinite/weights.pth").items()
        <= read_storages(fold_directory / "checkpoint_latest.pth").items()
    )
    assert expected_diagnosis in run_cli("diagnose", fold_directory).stdout


def test_steps_with_corrupt_case_are_skipped(dataset, tmp_path):
    corrupt_case = json.loads((dataset / "splits_final.json").read_text())[0]["train"][0]
    directory = corrupt_dataset(dataset, tmp_path, np.inf, corrupt_case)
    steps = read_json_lines(
        run_training(directory, tmp_path, schedule=("--epochs", 1, "--steps-per-epoch", 12)) / "steps.jsonl"
    )
    assert [record["loss"] is None for record in steps] == [corrupt_case in record["cases"] for record in steps]
    assert 0 < sum("verdict" in record for record in steps) < 12


def test_resume_does_not_complete_run_without_finite_steps(dataset, tmp_path):
    arguments = (
        *("train", corrupt_dataset(dataset, tmp_path, np.nan), "--config", "light", "--out", tmp_path),
        *(*SHORT_SCHEDULE, "--resume"),
    )
    for _ in range(2):
        assert "aborted after repeated non-finite losses" in run_cli(*arguments, expected_status=1).stderr
    assert not list(tmp_path.rglob("checkpoint_final.pth"))


def test_augment_with_plans_matches_training_patch(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", spacings=((1, 1, 1), (0.8, 1.4, 1)))
    directory = corrupt_dataset(
        prepare_dataset(raw_dataset, tmp_path / "preprocessed", array_format="npz"), tmp_path, np.nan
    )
    empty_config = write_json(tmp_path / "empty.json", {"GPU": {}})
    run_cli("train", directory, "--config", empty_config, "--out", tmp_path / "out", "--seed", 9, expected_status=1)
    dump_directory = find_fold(tmp_path / "out") / "nonfinite"
    for index, case_name in enumerate(json.loads((dump_directory / "fault.json").read_text())["cases"]):
        run_cli(
            *(
                *("augment", raw_dataset / f"imagesTr/{case_name}_0000.nii.gz"),
                *("--labels", raw_dataset / f"labelsTr/{case_name}.nii.gz", "--seed", 9),
            ),
            *("--plans", directory / "nnUNetPlans.json", "--config", empty_config, "--out", tmp_path / str(index)),
        )
        patch = load_volume(tmp_path / f"{index}/{index:03}/image.nii.gz")
        dumped_patch = np.load(dump_directory / f"sample_{index}.npz")["data"][0]
        center_crop = dumped_patch[
            tuple(
                slice(extent // 2 - patch_extent // 2, extent // 2 - patch_extent // 2 + patch_extent)
                for extent, patch_extent in zip(dumped_patch.shape, patch.shape, strict=True)
            )
        ]
        np.testing.assert_array_equal(patch[~np.isnan(center_crop)], center_crop[~np.isnan(center_crop)])
