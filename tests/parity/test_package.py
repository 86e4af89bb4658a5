"""Tests compatibility with the configs and the transform registry of the smauglab package."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from support import smauglab_runner
from support.program import run_augment, run_cli, run_cli_json, write_json
from support.samples import get_data_path

CONFIG_DIRECTORY = Path(str(files("smauglab.configs")))
CONFIGS = sorted(CONFIG_DIRECTORY.glob("transform_params*.json"))
TEMPLATE_PATH = CONFIG_DIRECTORY / "all_augmentations.json"


def run_smauglab_cli(*arguments):
    return subprocess.check_output([Path(sys.executable).with_name("smauglab"), *arguments], text=True)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_packaged_config_validates_and_runs(path):
    run_cli("validate", path)
    image, labels = smauglab_runner.load_normalized_scan("vertebrae-t2", "parts")
    results = run_augment(json.loads(path.read_text()), image, labels, sample_count=12)
    assert all(np.isfinite(result.image).all() and result.image.shape == image.shape for result in results)
    assert not all(np.array_equal(result.image, image) for result in results)


def test_hashes_match_smauglab():
    assert len(CONFIGS) == 6
    assert run_cli("hash", TEMPLATE_PATH, *CONFIGS).stdout == run_smauglab_cli("hash", TEMPLATE_PATH, *CONFIGS)


def test_template_is_rejected_only_for_missing_required_keys():
    (report,) = run_cli_json("validate", "--json", TEMPLATE_PATH, expected_status=1)
    errors = [diagnostic["message"] for diagnostic in report["problems"] if diagnostic["severity"] == "error"]
    assert sum("must be the path of a valid bank" in message for message in errors) == 1
    assert [message for message in errors if "required" not in message and "bank" not in message] == []


def test_defaults_match_smauglab():
    expected = json.loads(TEMPLATE_PATH.read_text())
    for section in ("GPU", "CPU"):
        actual = run_cli_json("template", "--backend", section)[section]
        for name, block in expected[section].items():
            common_params = {key: value for key, value in block.items() if key in actual[name]}
            assert {key: actual[name][key] for key in common_params} == common_params, name
            assert set(block) - set(common_params) <= {"mix_in_out", "in_seg"}


def test_order_and_groups_match_smauglab():
    regrouped_transforms = {"RandomCropTransformGPU", "ZscoreNormalizationGPU", "ZscoreNormalization"}
    for backend in ("gpu", "cpu"):
        expected = {
            entry["name"]: entry for entry in json.loads(run_smauglab_cli("list", "--json", "--backend", backend))
        }
        actual = [entry for entry in run_cli_json("list", "--json", "--backend", backend) if entry["name"] in expected]
        assert [entry["name"] for entry in actual] == list(expected)
        for entry in actual:
            for key in ["backend", "aug_id"] + ([] if entry["name"] in regrouped_transforms else ["group"]):
                assert entry[key] == expected[entry["name"]][key]


def test_smauglab_reads_augscope_bank(tmp_path):
    directory = get_data_path("volumes")
    scans = [("T1", "spine-t1"), ("T2", "spine-t2")]
    arguments = [
        argument
        for domain, name in scans
        for argument in ("--scan", domain, directory / name / "image.nii.gz", directory / name / "cord.nii.gz")
    ]
    run_cli("bank", *arguments, "-o", tmp_path / "bank.npz")
    block = {"p": 1, "bank_path": str(tmp_path / "bank.npz"), "source_label": "T1", "targets": ["T2"]}
    config = {"GPU": {"RandomDomainTransferGPU": block}}
    run_cli("validate", write_json(tmp_path / "c.json", config))
    image, labels = smauglab_runner.load_normalized_scan("spine-t1", "cord")
    expected, _ = next(smauglab_runner.run_smauglab(config, image, labels))
    assert np.abs(run_augment(config, image, labels)[0].image - expected).max() < 1e-4 * np.ptp(expected)
