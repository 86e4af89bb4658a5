"""Runs the manual's torchrun recipe with the real torchrun."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from support.datasets import read_losses, read_storages
from support.program import EXECUTABLE
from support.training import (
    find_fold,
    make_rank_environments,
    make_schedule,
    read_recipe,
    start_training,
    wait_for_steps,
)

SCHEDULE = (*make_schedule(30), "--batch-size", 2)


def start_recipe(dataset, output_directory, use_wrapper_script=False):
    recipe = read_recipe("torchrun", dataset, output_directory, *SCHEDULE, "--threads", 1)
    launcher_command, worker_command = recipe.replace("--nproc-per-node 4", "--nproc-per-node 2").split("--no-python")
    worker_arguments = (
        ["sh", "-c", f"{worker_command.strip()}; exit $?"] if use_wrapper_script else shlex.split(worker_command)
    )
    search_path = os.pathsep.join([str(EXECUTABLE.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        [*shlex.split(launcher_command), "--local-addr=127.0.0.1", "--no-python", *worker_arguments],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PATH": search_path},
    )


def test_workers_save_when_torchrun_is_stopped_or_killed(dataset, tmp_path):
    for process in [
        start_training(dataset, tmp_path / "expected", schedule=SCHEDULE, env=env)
        for env in make_rank_environments("torchrun")
    ]:
        assert process.wait(timeout=120) == 0

    output_directory = tmp_path / "actual"
    step_count = 0
    # torchrun forwards SIGTERM to its workers, and is killed by SIGUSR1.
    for signal_number, use_wrapper_script in [(signal.SIGTERM, False), (signal.SIGUSR1, True)]:
        process = start_recipe(dataset, output_directory, use_wrapper_script)
        wait_for_steps(output_directory, step_count + 1)
        process.send_signal(signal_number)
        # The workers inherit the pipe, so communicate() also waits for them.
        log = process.communicate(timeout=60)[1]
        step_count = len(read_losses(find_fold(output_directory)))
        assert f"Saved a checkpoint before step {step_count}." in log

    process = start_recipe(dataset, output_directory)
    assert f"Resuming at step {step_count} " in process.communicate(timeout=120)[1]
    assert process.returncode == 0
    actual, expected = (
        read_storages(find_fold(tmp_path / name) / "checkpoint_final.pth") for name in ("actual", "expected")
    )
    assert actual == expected
