"""Runs unmodified nnU-Net with per-test data directories."""

import os
import subprocess
import sys
from pathlib import Path

PATH_VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")


class NnUNetRunner:
    def __init__(self, directory):
        self.raw_directory, self.preprocessed_directory, self.results_directory = (
            directory / name for name in PATH_VARIABLES
        )
        for name in PATH_VARIABLES:
            (directory / name).mkdir(parents=True, exist_ok=True)
        self.env = os.environ | {name: str(directory / name) for name in PATH_VARIABLES}
        self.env |= {"nnUNet_compile": "f", "nnUNet_def_n_proc": "2"}

    def run(self, program, *arguments, **env):
        command = [Path(sys.executable).parent / program, *map(str, arguments)]
        process = subprocess.run(command, env=self.env | env, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
        return process
