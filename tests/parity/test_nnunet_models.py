"""Tests that models are interchangeable between augscope and unmodified nnU-Net."""

import json
import multiprocessing
import shutil
import sys
from importlib.metadata import entry_points
from unittest import mock

import nibabel
import numpy as np
import pytest
import torch
from nnunetv2.evaluation.evaluate_predictions import compute_metrics_on_folder2
from nnunetv2.run.run_training import get_trainer_from_args

from support.datasets import edit_json, make_dataset, prepare_dataset, run_training, shrink_network
from support.nnunet import PATH_VARIABLES, NnUNetRunner
from support.program import EXECUTABLE, find_free_port, load_volume, run_cli, run_cli_json
from support.samples import get_data_path

DATASET_NAME = "Dataset001_Test"
REGION_OVERRIDES = {
    "labels": {"background": 0, "all": [1, 2], "inner": 1, "ignore": 3},
    "regions_class_order": [2, 1],
    "channels": ("T1", "CT"),
    "spacings": ((1, 1, 1), (1.3, 0.8, 1), (0.9, 1.1, 3.3)),
}
SCHEDULE = ("--epochs", 3, "--steps-per-epoch", 40, "--val-steps", 1, "--batch-size", 2)


@pytest.fixture
def nnunet(tmp_path, monkeypatch):
    """Lets nnU-Net run in this process, because each import of it takes many seconds."""
    runner = NnUNetRunner(tmp_path)
    for name in (*PATH_VARIABLES, "nnUNet_compile"):
        monkeypatch.setenv(name, runner.env[name])
    monkeypatch.setenv("nnUNet_n_proc_DA", "0")
    # nnUNetv2_predict starts one thread per core, which would compete with the other tests.
    monkeypatch.setattr(multiprocessing, "cpu_count", lambda: 1)
    return runner


def run_entry_point(name, *arguments):
    """Runs the installed command `name` in this process."""
    (entry_point,) = entry_points(group="console_scripts", name=name)
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        entry_point.load()()


def make_spinal_cord_dataset(directory):
    shutil.copytree(get_data_path("cross-contrast/spinal-cord/T2w"), directory, copy_function=shutil.copyfile)
    # Crop the PAM50 template, whose 275 slices would dominate the test suite's run time.
    for path in directory.glob("*Tr/cord_pam50*"):
        path.parent.chmod(0o755)
        nibabel.save(nibabel.load(path).slicer[11:59, 11:59, 200:224], path)
    return directory


def assert_same_predictions(model_directory, image_directory, tmp_path, use_mirroring=True):
    trainer_name, plans_name, configuration_name = model_directory.name.split("__")
    run_entry_point(
        *("nnUNetv2_predict", "-i", image_directory, "-o", tmp_path / "expected", "-d", 1, "-f", 0, "-device", "cpu"),
        *("-tr", trainer_name, "-p", plans_name, "-c", configuration_name, "-npp", 0, "-nps", 0),
        *([] if use_mirroring else ["--disable_tta"]),
    )
    run_cli(
        "predict",
        model_directory,
        image_directory,
        "-o",
        tmp_path / "actual",
        *([] if use_mirroring else ["--no-mirroring"]),
    )
    prediction_pairs = [
        (load_volume(tmp_path / "actual" / path.name), load_volume(tmp_path / "expected" / path.name))
        for path in (tmp_path / "expected").glob("*.nii.gz")
    ]
    for actual, expected in prediction_pairs:
        assert np.mean(actual == expected) >= 0.999
    # Require foreground voxels, because empty predictions agree trivially.
    actual, expected = (np.concatenate([pair[index].ravel() for pair in prediction_pairs]) for index in (0, 1))
    assert np.count_nonzero(expected) > 200
    assert np.mean(actual[expected > 0] == expected[expected > 0]) > 0.99


@pytest.mark.parametrize(
    ("make_raw_dataset", "plans_name", "overrides"),
    [
        (lambda directory: make_dataset(directory, **REGION_OVERRIDES), "nnUNetResEncUNetMPlans", {}),
        (make_spinal_cord_dataset, "nnUNetPlans", {"patch_size": [32, 32, 32]}),
    ],
    ids=["regions, ignore, two channels", "mixed orientations"],
)
def test_augscope_model_predicts_in_nnunet(nnunet, tmp_path, make_raw_dataset, plans_name, overrides):
    raw_dataset = make_raw_dataset(nnunet.raw_directory / DATASET_NAME)
    directory = prepare_dataset(raw_dataset, nnunet.preprocessed_directory, plans_name, **overrides)
    fold_directory = run_training(
        directory, nnunet.results_directory, "--plans", plans_name, "--skip-validation", schedule=SCHEDULE
    )
    assert torch.load(fold_directory / "checkpoint_final.pth", weights_only=True)["current_epoch"] == 3
    assert_same_predictions(fold_directory.parent, raw_dataset / "imagesTr", tmp_path)

    compute_metrics_on_folder2(
        *map(
            str,
            (
                raw_dataset / "labelsTr",
                tmp_path / "actual",
                raw_dataset / "dataset.json",
                directory / f"{plans_name}.json",
            ),
        ),
        output_file=str(tmp_path / "summary.json"),
        num_processes=1,
    )
    expected = json.loads((tmp_path / "summary.json").read_text())
    actual = run_cli_json("evaluate", tmp_path / "actual", raw_dataset / "labelsTr", "--json")
    assert actual["foreground_mean"] == pytest.approx(expected["foreground_mean"])
    assert [case["metrics"] for case in actual["metric_per_case"]] == [
        case["metrics"] for case in expected["metric_per_case"]
    ]


def test_nnunet_model_trained_on_augscope_data_predicts_in_augscope(nnunet, tmp_path):
    raw_dataset = make_spinal_cord_dataset(nnunet.raw_directory / DATASET_NAME)
    prepare_dataset(raw_dataset, nnunet.preprocessed_directory, patch_size=[32, 32, 32], batch_size=2)
    # nnU-Net's command has no option for a short run.
    trainer = get_trainer_from_args("1", "3d_fullres", 0, "nnUNetTrainer", device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 2, 60, 1
    trainer.run_training()
    model_directory = nnunet.results_directory / DATASET_NAME / "nnUNetTrainer__nnUNetPlans__3d_fullres"
    assert_same_predictions(model_directory, raw_dataset / "imagesTr", tmp_path / "unmirrored", use_mirroring=False)
    (tmp_path / "single_case").mkdir()
    shutil.copy(raw_dataset / "imagesTr/cord_pam50_0000.nii.gz", tmp_path / "single_case")
    assert_same_predictions(model_directory, tmp_path / "single_case", tmp_path / "mirrored")


def test_torchrun_training_accepts_nnunet_preprocessed_data(tmp_path):
    nnunet = NnUNetRunner(tmp_path)
    raw_dataset = make_dataset(nnunet.raw_directory / DATASET_NAME, **REGION_OVERRIDES)
    nnunet.run("nnUNetv2_plan_and_preprocess", "-d", 1, "-c", "3d_fullres", "-np", 1, "-npfp", 1)
    directory = nnunet.preprocessed_directory / DATASET_NAME
    edit_json(directory / "nnUNetPlans.json", shrink_network)
    assert list(directory.rglob("*.b2nd"))
    original_files = sorted(directory.rglob("*"))
    nnunet.run(
        *(
            *("torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", find_free_port()),
            *("--no-python", EXECUTABLE),
        ),
        *(
            *("train", raw_dataset, "--preprocessed", nnunet.preprocessed_directory, "--config", "light"),
            *("--out", nnunet.results_directory, *SCHEDULE),
        ),
    )
    assert sorted(directory.rglob("*")) == original_files
    assert json.loads(next(nnunet.results_directory.rglob("summary.json")).read_text())["mean"]["1"]["Dice"] > 0.5
