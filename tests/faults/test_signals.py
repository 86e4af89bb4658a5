"""Tests that signals and closed pipes cost no checkpoint, and leave no temporary file."""

import fcntl
import os
import signal
import subprocess
import time

import pytest

from support.datasets import make_dataset, read_losses
from support.program import EXECUTABLE
from support.training import find_fold, interrupt_training, start_training, wait_for_message, wait_for_steps


def test_closed_pipe_saves_checkpoint(dataset, tmp_path):
    schedule = ("--steps-per-epoch", 2, "--val-steps", 0)
    process = start_training(dataset, tmp_path, schedule=schedule)
    wait_for_message(process, "Epoch 0")
    process.stderr.close()
    assert process.wait(timeout=60) == 75
    step_count = len(read_losses(find_fold(tmp_path)))
    assert f"Resuming at step {step_count} " in interrupt_training(dataset, tmp_path, schedule=schedule)


def test_hangup_is_ignored_under_nohup_and_closed_streams_corrupt_no_file(dataset, tmp_path):
    script = 'trap "" HUP; exec "$0" train "$1" --config light --out "$2" --threads 1 <&- >&- 2>&-'
    process = subprocess.Popen(["sh", "-c", script, EXECUTABLE, dataset, tmp_path])
    try:
        wait_for_steps(tmp_path, 1)
        process.send_signal(signal.SIGHUP)
        wait_for_steps(tmp_path, len(read_losses(find_fold(tmp_path))) + 3)
    finally:
        process.terminate()
    assert process.wait(timeout=60) == 75
    assert (find_fold(tmp_path) / ".lock").read_bytes() == b""


def test_signal_stops_wait_for_dataset_lock(dataset, tmp_path):
    with (dataset / ".nnUNetPlans_3d_fullres.in-use").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        process = start_training(dataset, tmp_path)
        wait_for_message(process, "Waiting for another job")
        process.send_signal(signal.SIGHUP)
        assert process.wait(timeout=10) == 75


def stop_during_write(process, directory):
    """Suspends `process` while it has a temporary file in `directory`."""
    while process.poll() is None:
        if any(directory.rglob(".augscope-part-*")):
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if any(directory.rglob(".augscope-part-*")):
                return
            process.send_signal(signal.SIGCONT)
        time.sleep(0)
    pytest.fail("the command finished before a temporary file was observed")


@pytest.fixture(scope="module")
def raw_dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("signals") / "raw", case_count=24, shape=(32, 32, 32))


@pytest.mark.parametrize(
    ("command_name", "signal_number", "expected_status"),
    [
        ("augment", signal.SIGINT, 75),
        ("augment", signal.SIGHUP, 75),
        ("augment", signal.SIGPIPE, -signal.SIGPIPE),
        ("preprocess", signal.SIGHUP, 75),
    ],
)
def test_signal_during_write_leaves_no_temporary_file(
    raw_dataset, tmp_path, command_name, signal_number, expected_status
):
    arguments = {
        "augment": [raw_dataset / "imagesTr/case_00_0000.nii.gz", "--config", "light", "--count", "999"],
        "preprocess": [raw_dataset],
    }[command_name]
    process = subprocess.Popen([EXECUTABLE, command_name, *arguments, "--threads", "2", "--out", tmp_path])
    stop_during_write(process, tmp_path)
    process.send_signal(signal_number)
    process.send_signal(signal.SIGCONT)
    assert process.wait(timeout=60) == expected_status
    assert not list(tmp_path.rglob(".augscope-part-*"))
