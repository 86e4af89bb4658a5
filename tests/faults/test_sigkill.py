"""Tests recovery from SIGKILL at random times. AUGSCOPE_KILLS sets the number of kills per command."""

import json
import os
import pickle
import random
import shutil
import subprocess
import time
import zipfile

import numpy as np
import pytest

from support.datasets import make_dataset, prepare_dataset, read_losses, read_storages
from support.program import EXECUTABLE, load_volume, run_cli

KILL_COUNT = int(os.environ.get("AUGSCOPE_KILLS", "4"))


def assert_file_readable(path):
    if path.suffix == ".json":
        json.loads(path.read_text())
    elif path.suffix == ".pkl":
        pickle.loads(path.read_bytes())
    elif path.suffix in (".npz", ".pth"):
        assert zipfile.ZipFile(path).testzip() is None
    elif path.name.endswith(".nii.gz"):
        load_volume(path)


def list_visible_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("."))


def start_command(arguments, output_directory):
    """Starts the command and returns once `output_directory` exists or the process has exited."""
    process = subprocess.Popen(
        [EXECUTABLE, *map(str, arguments), output_directory], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while not output_directory.exists() and process.poll() is None:
        time.sleep(0.001)
    return process


def run_with_random_kills(arguments, directory):
    """For each kill, yields the output directories of an uninterrupted run and of a killed and restarted run."""
    rng = random.Random(0)
    process, start_time = start_command(arguments, directory / "uninterrupted"), time.perf_counter()
    assert process.wait() == 0, process.stderr.read()
    max_delay_seconds, kill_count = time.perf_counter() - start_time, 0
    while kill_count < KILL_COUNT:
        shutil.rmtree(directory / "killed", ignore_errors=True)
        process = start_command(arguments, directory / "killed")
        time.sleep(rng.uniform(0, max_delay_seconds))
        process.kill()
        if process.wait() == 0:
            max_delay_seconds *= 0.9
            continue
        kill_count += 1
        for path in list_visible_files(directory / "killed"):
            assert_file_readable(path)
        for trace_path in (directory / "killed").rglob("trace.json"):
            assert {path.name for path in list_visible_files(trace_path.parent)} == {
                "trace.json",
                "image.nii.gz",
                "labels.nii.gz",
            }
        run_cli(*arguments, directory / "killed")
        yield directory / "uninterrupted", directory / "killed"


def read_files(directory, *patterns):
    file_contents = {
        path.relative_to(directory): path.read_bytes() for pattern in patterns for path in directory.rglob(pattern)
    }
    assert file_contents
    return file_contents


@pytest.fixture(scope="module")
def raw_dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("kills") / "Dataset007_Blobs", case_count=12)


@pytest.fixture(scope="module")
def training_arguments(raw_dataset):
    dataset = prepare_dataset(raw_dataset, raw_dataset.parent / "preprocessed")
    schedule = ("--epochs", 2, "--steps-per-epoch", 4, "--val-steps", 1, "--save-every", 0, "--threads", 1)
    return ("train", dataset, "--config", "consistency", *schedule, "--resume", "--out")


@pytest.mark.parametrize("array_format", ["npz", "b2nd"])
def test_preprocessing_recovers_from_sigkill(raw_dataset, tmp_path, array_format):
    for directories in run_with_random_kills(("preprocess", raw_dataset, "--format", array_format, "--out"), tmp_path):
        uninterrupted_output, restarted_output = (
            read_files(directory, "case_*", "nnUNetPlans.json", "splits_final.json") for directory in directories
        )
        assert restarted_output == uninterrupted_output


def test_training_recovers_from_sigkill(training_arguments, tmp_path):
    for directories in run_with_random_kills(training_arguments, tmp_path):
        uninterrupted_output, restarted_output = (next(directory.rglob("fold_0")) for directory in directories)
        assert read_losses(restarted_output) == read_losses(uninterrupted_output)
        for name in ("checkpoint_final.pth", "checkpoint_best.pth"):
            assert read_storages(restarted_output / name) == read_storages(uninterrupted_output / name)
        assert read_files(restarted_output, "*.nii.gz") == read_files(uninterrupted_output, "*.nii.gz")
        assert (restarted_output / "validation/summary.json").exists()


def test_prediction_recovers_from_sigkill(raw_dataset, training_arguments, tmp_path):
    model_directory = run_cli(*training_arguments, tmp_path / "results").stdout.strip()
    for uninterrupted_output, restarted_output in run_with_random_kills(
        ("predict", model_directory, raw_dataset / "imagesTr", "-o"), tmp_path
    ):
        assert read_files(restarted_output, "case_*") == read_files(uninterrupted_output, "case_*")


def test_export_recovers_from_sigkill(raw_dataset, tmp_path):
    scan_arguments = (raw_dataset / "imagesTr/case_00_0000.nii.gz", "--labels", raw_dataset / "labelsTr/case_00.nii.gz")
    for uninterrupted_output, restarted_output in run_with_random_kills(
        ("augment", *scan_arguments, "--config", "default", "--count", 40, "--overwrite", "--out"), tmp_path
    ):
        assert read_files(restarted_output, "*.nii.gz", "trace.json") == read_files(
            uninterrupted_output, "*.nii.gz", "trace.json"
        )
    assert np.any(load_volume(restarted_output / "039/labels.nii.gz"))
