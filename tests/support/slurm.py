"""A one-node Slurm cluster whose daemons listen on free loopback ports."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.program import EXECUTABLE, find_free_port
from support.training import wait_until

SEARCH_PATH = os.pathsep.join([str(EXECUTABLE.parent), os.environ["PATH"], "/usr/sbin"])
ACTIVE_JOB_STATES = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")


def format_configuration(directory):
    host_name = socket.gethostname().split(".")[0]
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host_name}(127.0.0.1)",
        "SlurmctldPort": find_free_port(),
        "SlurmdPort": find_free_port(),
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "SlurmUser": "root",
        "AuthType": "auth/none",
        "CredType": "cred/none",
        # A requeued job cannot start before its old credential has expired.
        "AuthInfo": "cred_expire=5",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "KillOnBadExit": 1,
        "ReturnToService": 2,
        "StateSaveLocation": directory / "state",
        "SlurmdSpoolDir": directory / "spool",
        "SlurmctldPidFile": directory / "slurmctld.pid",
        "SlurmdPidFile": directory / "slurmd.pid",
        "NodeName": f"{host_name} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN",
        "PartitionName": "main Nodes=ALL Default=YES State=UP",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


class SlurmCluster:
    """Runs Slurm's commands in `directory`. Jobs find `augscope` on their PATH."""

    def __init__(self, directory: Path):
        self.directory = directory
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        self.environment |= {"SLURM_CONF": str(directory / "slurm.conf"), "PATH": SEARCH_PATH, "HOME": str(directory)}

    def start_command(self, *arguments, **options):
        return subprocess.Popen(
            list(map(str, arguments)), env=self.environment, cwd=self.directory, text=True, **options
        )

    def run_command(self, *arguments, expected_status=0):
        """Returns the command's standard output and standard error."""
        process = self.start_command(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == expected_status, output
        return output.strip()

    def submit_job(self, script_path, *options):
        """Returns the job ID."""
        return self.run_command("sbatch", "--parsable", *options, script_path).splitlines()[-1]

    def read_job(self, job_id):
        """Returns the fields of `scontrol show job`."""
        return dict(re.findall(r"(\w+)=(\S*)", self.run_command("scontrol", "show", "job", job_id)))

    def wait_for_job(self, job_id):
        """Returns the job's final state."""
        wait_until(lambda: self.read_job(job_id)["JobState"] not in ACTIVE_JOB_STATES, interval_seconds=0.2)
        return self.read_job(job_id)["JobState"]

    def cancel_all_jobs(self):
        self.run_command("scancel", "--partition", "main")
        wait_until(lambda: not self.run_command("squeue", "--noheader"), interval_seconds=0.2)


def require_slurm():
    """Skips the test if a cluster cannot be started. Under CI, fails it instead."""
    missing_programs = [name for name in ("slurmctld", "slurmd", "srun") if not shutil.which(name, path=SEARCH_PATH)]
    if missing_programs or os.geteuid() != 0:
        reason = f"{', '.join(missing_programs)} not found" if missing_programs else "Slurm's daemons require root"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextlib.contextmanager
def run_slurm_cluster(directory):
    """Yields a SlurmCluster. On exit, cancels its jobs and stops its daemons."""
    require_slurm()
    for name in ("state", "spool"):
        (directory / name).mkdir()
    (directory / "slurm.conf").write_text(format_configuration(directory))
    cluster = SlurmCluster(directory)
    with contextlib.ExitStack() as stack:
        for daemon_name in ("slurmctld", "slurmd"):
            log_file = stack.enter_context((directory / f"{daemon_name}.log").open("w"))
            daemon = stack.enter_context(cluster.start_command(daemon_name, "-D", stdout=log_file, stderr=log_file))
            stack.callback(daemon.terminate)
            # Wait for the controller before slurmd starts, which would otherwise retry its registration slowly.
            wait_until(lambda: "main" in cluster.run_command("sinfo"), interval_seconds=0.1)
        wait_until(lambda: "idle" in cluster.run_command("sinfo"), interval_seconds=0.1)
        stack.callback(cluster.cancel_all_jobs)
        yield cluster
