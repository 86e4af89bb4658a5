"""Runs the manual's Slurm recipes on a real one-node cluster."""

import re

import pytest

from support.datasets import read_json_lines, read_losses, read_storages
from support.slurm import run_slurm_cluster
from support.training import SINGLE_STEP_SCHEDULE, find_fold, make_schedule, read_recipe, wait_for_steps, wait_until

SCHEDULE = (*make_schedule(24), "--batch-size", 2)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_slurm_cluster(tmp_path_factory.mktemp("slurm")) as slurm_cluster:
        yield slurm_cluster


def write_job_script(dataset, output_directory):
    """Writes the manual's batch script, with the resources of the test cluster."""
    script = read_recipe("scontrol requeue", dataset, output_directory, *SCHEDULE).replace(" --batch-size 8", "")
    script_path = output_directory.with_suffix(".sh")
    script_path.write_text(re.sub("--nodes=.*", "--nodes=1 --ntasks-per-node=2 --cpus-per-task=1", script))
    return script_path


def test_requeued_and_cancelled_job_ends_with_weights_of_uninterrupted_job(cluster, dataset, tmp_path):
    assert cluster.wait_for_job(cluster.submit_job(write_job_script(dataset, tmp_path / "expected"))) == "COMPLETED"
    output_directory = tmp_path / "actual"
    script_path = write_job_script(dataset, output_directory)
    job_id = cluster.submit_job(script_path)

    # Like the script's --signal option, this signals the job's steps and not its batch shell.
    wait_for_steps(output_directory, 2)
    cluster.run_command("scancel", "--signal=USR1", job_id)
    wait_until(lambda: cluster.read_job(job_id)["JobState"] == "PENDING", interval_seconds=0.2)
    requeued_step = len(read_losses(find_fold(output_directory)))

    wait_for_steps(output_directory, requeued_step + 2)
    cluster.run_command("scancel", job_id)
    assert cluster.wait_for_job(job_id) == "CANCELLED"
    cancelled_step = len(read_losses(find_fold(output_directory)))
    log = (cluster.directory / f"slurm-{job_id}.out").read_text()
    assert set(re.findall(r"Saved a checkpoint before step (\d+)", log)) == {str(requeued_step), str(cancelled_step)}
    assert f"Resuming at step {requeued_step} " in log

    job_id = cluster.submit_job(script_path)
    assert cluster.wait_for_job(job_id) == "COMPLETED"
    assert f"Resuming at step {cancelled_step} " in (cluster.directory / f"slurm-{job_id}.out").read_text()
    actual, expected = (
        read_storages(find_fold(tmp_path / name) / "checkpoint_final.pth") for name in ("actual", "expected")
    )
    assert actual == expected


def test_failed_training_fails_job(cluster, tmp_path):
    assert (
        cluster.wait_for_job(cluster.submit_job(write_job_script(tmp_path / "missing", tmp_path / "out"))) == "FAILED"
    )


def test_tasks_train_different_folds_only_as_independent_runs(cluster, dataset, tmp_path):
    recipe = read_recipe("WORLD_SIZE=1", dataset, tmp_path, *SINGLE_STEP_SCHEDULE).replace("--ntasks=5", "--ntasks=2")
    recipe = recipe.replace(" --gpus-per-task=1", "")
    output = cluster.run_command("bash", "-c", recipe.replace("WORLD_SIZE=1", ""), expected_status=1)
    assert '--fold: "0" on rank 0, but "1" on rank 1' in output
    assert not list(tmp_path.rglob("fold_*"))
    cluster.run_command("bash", "-c", recipe)
    assert [len(read_json_lines(path / "steps.jsonl")) for path in tmp_path.rglob("fold_*")] == [1, 1]
