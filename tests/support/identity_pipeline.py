"""Reads and writes a scan through `augment`, without modifying its voxels."""

from support.program import run_cli, write_json


def run_identity_pipeline(directory, image, *arguments, expected_status=0):
    """Returns the sample directory below `directory`, or stderr if `expected_status` is not 0."""
    config = write_json(directory / "identity.json", {"GPU": {}})
    arguments = ("--config", config, "--normalize", "none", "--out", directory / "out", "--overwrite", *arguments)
    process = run_cli("augment", image, *arguments, expected_status=expected_status)
    return process.stderr if expected_status else directory / "out/000"
