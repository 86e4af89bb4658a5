"""Helpers for background training, distributed training and corrupt datasets."""

import os
import re
import subprocess
import time

import numpy as np

from support.datasets import copy_directory
from support.program import EXECUTABLE, REPOSITORY_ROOT, find_free_port, write_json

SINGLE_STEP_SCHEDULE = ("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 0, "--skip-validation")
PIPELINE_CONFIG = {
    "GPU": {
        "RandomAffineGPU": {"p": 1},
        "RandomGammaGPU": {"p": 1},
        "RandomInverseGPU": {"p": 0.5},
        "RandomCropTransformGPU": {"p": 0.7},
    },
    "pipeline": {"same_on_batch": False},
}


def make_schedule(step_count):
    return ("--epochs", 1, "--steps-per-epoch", step_count, "--val-steps", 1)


def write_consistency_config(path, **overrides):
    return write_json(path, PIPELINE_CONFIG | {"loss": {"consistency": {"enabled": True} | overrides}})


def start_training(dataset, output_directory, *arguments, config="light", schedule=(), env=None):
    command = [EXECUTABLE, "train", dataset, "--config", config, "--out", output_directory, *schedule, "--threads", 1]
    return subprocess.Popen(
        map(str, [*command, *arguments]), stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})
    )


def wait_until(predicate, interval_seconds=0.005):
    deadline = time.monotonic() + 120
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(interval_seconds)


def wait_for_steps(output_directory, step_count):
    wait_until(
        lambda: any(path.read_text().count("\n") >= step_count for path in output_directory.rglob("steps.jsonl"))
    )


def read_recipe(keyword, dataset, output_directory, *arguments):
    """Returns the shell block of docs/training.md that contains `keyword`, with its placeholders replaced."""
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY_ROOT / "docs/training.md").read_text(), re.DOTALL)
    (recipe,) = (block for block in blocks if keyword in block)
    options = " ".join(map(str, [dataset, "--config", "light", "--out", output_directory, *arguments]))
    return recipe.replace("DATASET --config C --out DIR", options)


def wait_for_message(process, text):
    """Reads the standard error of `process` up to the first line that contains `text`."""
    assert any(text in line for line in process.stderr)


def interrupt_training(dataset, output_directory, *arguments, **options):
    """Starts or resumes a run, stops it after at least one more step, and returns its standard error."""
    step_count = sum(path.read_text().count("\n") for path in output_directory.rglob("steps.jsonl"))
    process = start_training(dataset, output_directory, "--resume", *arguments, **options)
    try:
        wait_for_steps(output_directory, step_count + 1)
    finally:
        process.terminate()
    log = process.communicate(timeout=60)[1]
    assert process.returncode == 75, log
    return log


def find_fold(output_directory):
    (fold_directory,) = output_directory.rglob("fold_0")
    return fold_directory


def make_rank_environments(launcher):
    """Returns the environment variables that `launcher` (slurm or torchrun) sets for each of two ranks."""
    if launcher == "slurm":
        common_variables = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": str(os.getpid()), "GLOO_SOCKET_IFNAME": "lo"}
        return [common_variables | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    common_variables = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": find_free_port()}
    return [common_variables | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]


def corrupt_dataset(dataset, parent_directory, value, case_pattern="case_*"):
    """Returns a copy of `dataset` with a block of voxels set to `value` in the cases that match `case_pattern`."""
    directory = copy_directory(dataset, parent_directory)
    for path in directory.glob(f"nnUNetPlans_3d_fullres/{case_pattern}.npz"):
        arrays = dict(np.load(path))
        arrays["data"][0, 7:10, 8:11, 9:12] = value
        np.savez(path, **arrays)
    return directory
