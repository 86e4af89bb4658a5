"""Tests `train` in two processes, with the environment variables that torchrun and Slurm set."""

import re
import signal

import pytest

from support.datasets import SHORT_SCHEDULE, copy_directory, edit_json, read_json_lines, read_losses, run_training
from support.training import (
    find_fold,
    make_rank_environments,
    start_training,
    wait_for_message,
    wait_for_steps,
    write_consistency_config,
)


@pytest.mark.parametrize(
    ("launcher", "batch_size", "batch_dice"), [("torchrun", 2, False), ("torchrun", 3, True), ("slurm", 3, False)]
)
def test_distributed_losses_match_single_process(dataset, tmp_path, launcher, batch_size, batch_dice):
    directory = copy_directory(dataset, tmp_path)
    edit_json(
        directory / "nnUNetPlans.json",
        lambda plans: plans["configurations"]["3d_fullres"].update(batch_dice=batch_dice),
    )
    config = write_consistency_config(tmp_path / "config.json", detach_reference=False)
    single_process_fold = run_training(
        directory, tmp_path / "single_process", "--batch-size", batch_size, config=config
    )
    processes = [
        start_training(
            directory,
            tmp_path / "distributed",
            "--batch-size",
            batch_size,
            config=config,
            schedule=SHORT_SCHEDULE,
            env=env,
        )
        for env in make_rank_environments(launcher)
    ]
    stderr_outputs = [process.communicate(timeout=120)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], stderr_outputs
    distributed_fold = find_fold(tmp_path / "distributed")
    assert read_losses(distributed_fold) == pytest.approx(read_losses(single_process_fold), abs=1e-4)
    assert read_json_lines(distributed_fold / "epochs.jsonl")[0]["val_loss"] == pytest.approx(
        read_json_lines(single_process_fold / "epochs.jsonl")[0]["val_loss"], abs=1e-4
    )
    assert len(list(distributed_fold.glob("validation/*.nii.gz"))) == 2


@pytest.mark.parametrize(
    ("signal_number", "expected_status", "expected_message"),
    [(signal.SIGKILL, 1, "lost the connection"), (signal.SIGUSR1, 75, "Saved a checkpoint")],
)
def test_signal_to_one_rank_stops_all_ranks(dataset, tmp_path, signal_number, expected_status, expected_message):
    rank_zero_process, rank_one_process = (
        start_training(dataset, tmp_path, env=env) for env in make_rank_environments("torchrun")
    )
    wait_for_steps(tmp_path, 2)
    rank_one_process.send_signal(signal_number)
    assert expected_message in rank_zero_process.communicate(timeout=60)[1]
    assert rank_zero_process.returncode == expected_status
    rank_one_process.communicate(timeout=60)


def collect_rank_errors(processes):
    messages = [process.communicate(timeout=60)[1] for process in processes]
    assert [process.returncode for process in processes] == [1, 1], messages
    return messages


@pytest.mark.parametrize(
    ("launcher", "option", "values"),
    [("slurm", "--fold", (0, 1)), ("torchrun", "--seed", (0, 1)), ("slurm", "--out", ("first", "second"))],
)
def test_ranks_with_different_options_are_rejected(dataset, tmp_path, monkeypatch, launcher, option, values):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    processes = [
        start_training(dataset, *((value,) if option == "--out" else ("out", option, value)), env=env)
        for value, env in zip(values, make_rank_environments(launcher), strict=True)
    ]
    for message in collect_rank_errors(processes):
        assert re.findall(r"^  (\S+): ", message, re.MULTILINE) == [option]
        assert "WORLD_SIZE=1" in message
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_ranks_with_different_plans_are_rejected(dataset, tmp_path):
    other_dataset = copy_directory(dataset, tmp_path)
    edit_json(
        other_dataset / "nnUNetPlans.json",
        lambda plans: plans["configurations"]["3d_fullres"].update(patch_size=[16] * 3),
    )
    processes = [
        start_training(directory, tmp_path / "out", env=env)
        for directory, env in zip((dataset, other_dataset), make_rank_environments("torchrun"), strict=True)
    ]
    assert all("\n  the plans: " in message for message in collect_rank_errors(processes))
    assert not (tmp_path / "out").exists()


def test_startup_error_of_one_rank_is_reported_by_all_ranks(dataset, tmp_path):
    broken_dataset = copy_directory(dataset, tmp_path)
    (broken_dataset / "nnUNetPlans_3d_fullres/case_03.npz").write_text("truncated")
    processes = [
        start_training(directory, tmp_path / "out", env=env)
        for directory, env in zip((broken_dataset, dataset), make_rank_environments("torchrun"), strict=True)
    ]
    assert all("case case_03" in message for message in collect_rank_errors(processes))


def test_waiting_rank_names_missing_rank_and_stops_on_signal(dataset, tmp_path, monkeypatch):
    """Each process belongs to another job: with a store in a file, as the store's server, and as its client."""
    monkeypatch.setenv("HOME", str(tmp_path))
    jobs = [
        (start_training(dataset, tmp_path, env=make_rank_environments(launcher)[rank]), 1 - rank, signal_number)
        for launcher, rank, signal_number in [
            ("slurm", 0, signal.SIGTERM),
            ("torchrun", 0, signal.SIGINT),
            ("torchrun", 1, signal.SIGTERM),
        ]
    ]
    for process, missing_rank, signal_number in jobs:
        wait_for_message(process, f"is waiting for rank {missing_rank}")
        process.send_signal(signal_number)
        assert process.wait(timeout=10) == 75
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
