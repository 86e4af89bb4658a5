"""Tests `augment` against the stored samples, traces and domain transfer bank."""

import json

import pytest

from released.make_fixtures import SAMPLE_COUNT, make_augment_arguments
from released.stored_files import (
    FIXTURES_DIRECTORY,
    RELEASE_COMMIT,
    TRACE_VERSION_1_COMMIT,
    assert_values_preserved,
    assert_volumes_close,
    read_json,
    snapshot_directory,
)
from support.datasets import copy_directory, read_json_lines
from support.program import run_cli

SAMPLE_NAMES = [f"{sample_index:03}" for sample_index in range(SAMPLE_COUNT)]
# Sampled parameters are float32, and the host's math library can change their last digit.
PARAMETER_TOLERANCE = 1e-6
STATISTICS_TOLERANCE = 1e-4


@pytest.fixture(params=[RELEASE_COMMIT, TRACE_VERSION_1_COMMIT])
def versioned_directory(request, tmp_path):
    """A copy of the fixtures of each trace version."""
    return copy_directory(FIXTURES_DIRECTORY / request.param, tmp_path)


def run_augment(directory, config_name, *arguments, **options):
    return run_cli(*make_augment_arguments(config_name, "--device", "cpu", *arguments), cwd=directory, **options)


@pytest.mark.parametrize(("config_name", "stored_name"), [("augment", "samples"), ("domain_transfer",) * 2])
def test_samples_match_release(release_directory, config_name, stored_name):
    run_augment(release_directory, config_name, "--stages", "--out", "new_samples")
    for sample_name in SAMPLE_NAMES:
        actual_directory, expected_directory = (
            release_directory / parent_name / sample_name for parent_name in ("new_samples", stored_name)
        )
        assert_values_preserved(
            read_json(actual_directory / "trace.json"),
            read_json(expected_directory / "trace.json"),
            STATISTICS_TOLERANCE,
        )
        expected_paths = list(expected_directory.glob("*.nii.gz"))
        assert len(expected_paths) >= 2
        for expected_path in expected_paths:
            assert_volumes_close(actual_directory / expected_path.name, expected_path)


def test_version_1_samples_match_except_for_noise_values(tmp_path):
    directory = copy_directory(FIXTURES_DIRECTORY / TRACE_VERSION_1_COMMIT, tmp_path)
    run_augment(directory, "augment", "--stages", "--out", "new_samples")
    for sample_name in SAMPLE_NAMES:
        actual_directory, expected_directory = (
            directory / parent_name / sample_name for parent_name in ("new_samples", "samples")
        )
        expected_trace = read_json(expected_directory / "trace.json")
        assert expected_trace["version"] == 1
        # Version 2 derives different voxel values from the same noise key, which changes the measured statistics.
        assert_values_preserved(
            read_json(actual_directory / "trace.json"), expected_trace, PARAMETER_TOLERANCE, ("version", "measured")
        )
        for name in ("reference.nii.gz", "labels.nii.gz"):
            assert_volumes_close(actual_directory / name, expected_directory / name)


def test_every_transform_samples_stored_parameters(versioned_directory):
    lines = run_augment(versioned_directory, "all_transforms", "--dry-run").stdout.splitlines()
    expected_traces = read_json_lines(versioned_directory / "all_transforms.jsonl")
    assert_values_preserved([json.loads(line) for line in lines], expected_traces, PARAMETER_TOLERANCE, ("version",))


def test_released_presets_keep_their_hashes():
    directory = FIXTURES_DIRECTORY / RELEASE_COMMIT
    expected_hashes, names = zip(
        *map(str.split, (directory / "preset_hashes.txt").read_text().splitlines()), strict=True
    )
    lines = run_cli("hash", *(directory / f"presets/{name}.json" for name in names)).stdout.splitlines()
    assert tuple(line.split()[0] for line in lines) == expected_hashes


def test_stored_samples_are_replaced_only_with_overwrite(versioned_directory):
    output_directory = versioned_directory / "samples"
    snapshot = snapshot_directory(output_directory)
    process = run_augment(versioned_directory, "domain_transfer", "--out", output_directory, expected_status=1)
    assert "--overwrite" in process.stderr
    assert snapshot_directory(output_directory) == snapshot

    run_augment(versioned_directory, "domain_transfer", "--out", output_directory, "--overwrite")

    for sample_name in SAMPLE_NAMES:
        sample_directory = output_directory / sample_name
        # The stored stage volumes are removed, because this run has no --stages.
        assert {path.name for path in sample_directory.iterdir()} == {"image.nii.gz", "labels.nii.gz", "trace.json"}
        (transform,) = read_json(sample_directory / "trace.json")["transforms"]
        assert transform["name"] == "RandomDomainTransferGPU"
        assert_volumes_close(
            sample_directory / "image.nii.gz",
            FIXTURES_DIRECTORY / RELEASE_COMMIT / "domain_transfer" / sample_name / "image.nii.gz",
        )
