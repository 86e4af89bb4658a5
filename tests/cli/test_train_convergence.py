"""Tests that `train` learns each kind of label scheme, and reports the Dice of the trained network."""

import json

import numpy as np
import pytest

from support.datasets import (
    make_dataset,
    prepare_dataset,
    run_training,
)
from support.program import run_cli, write_json
from support.training import (
    find_fold,
    make_schedule,
)

CLASSES_WITH_IGNORE = {"background": 0, "blob": 1, "pair": 2, "ignore": 3}
REGIONS = {"labels": {"background": 0, "all": [1, 2, 3], "inner": [1]}, "regions_class_order": [2, 1]}


@pytest.mark.parametrize(
    ("plans_name", "overrides"),
    [
        ("nnUNetPlans", {"channels": ("T1", "CT"), "labels": CLASSES_WITH_IGNORE}),
        ("nnUNetResEncUNetMPlans", {"channels": ("T1", "CT"), **REGIONS}),
    ],
    ids=["plain with ignore label", "residual with regions"],
)
def test_training_reaches_dice_threshold(tmp_path, plans_name, overrides):
    directory = prepare_dataset(
        make_dataset(tmp_path / "raw", **overrides), tmp_path / "preprocessed", plans_name, batch_size=2
    )
    fold_directory = run_training(
        directory, tmp_path, "--plans", plans_name, schedule=("--epochs", 1, "--steps-per-epoch", 140, "--val-steps", 1)
    )
    mean_metrics = json.loads((fold_directory / "validation/summary.json").read_text())["mean"]
    assert min(mean_metrics[key]["Dice"] for key in mean_metrics if key in ("1", "(1,)", "(1, 2, 3)")) > 0.5


def test_log_reports_flips_and_absent_classes(tmp_path):
    labels = {"background": 0, "kidney_left": 1, "kidney_right": 2, "rim": 3, "unseen": 4}
    directory = prepare_dataset(make_dataset(tmp_path / "raw", labels=labels), tmp_path / "preprocessed")
    config = write_json(tmp_path / "flip.json", {"GPU": {"RandomFlipTransformGPU": {"p": 0.5, "flip_axis": [2]}}})
    log = run_cli("train", directory, "--config", config, "--out", tmp_path, *make_schedule(40)).stderr
    assert "RandomFlipTransformGPU flips L–R; an L–R flip exchanges labels 1/2" in log
    assert "Dice of unseen: not present" in log
    summary = json.loads((find_fold(tmp_path) / "validation/summary.json").read_text())
    assert summary["foreground_mean"]["Dice"] == pytest.approx(np.mean([summary["mean"][key]["Dice"] for key in "123"]))
