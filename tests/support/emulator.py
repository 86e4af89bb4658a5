"""Runs the augscope executable that is linked with the CUDA emulator."""

import json
import os

from support.program import run_cli


def run_emulated(directory, *arguments, runner=run_cli):
    """Returns the result of runner(*arguments) and the emulator's statistics report."""
    report_path = directory / "emulator.json"
    result = runner(*arguments, env=os.environ | {"AUGSCOPE_EMULATOR_REPORT": str(report_path)})
    return result, json.loads(report_path.read_text())
