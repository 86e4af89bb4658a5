"""Tests `augment` and `bench` on real scans with SmaugLab's configs."""

import json
import os

import nibabel
import numpy as np
import pytest

from support.program import (
    REPOSITORY_ROOT,
    load_volume,
    make_single_transform_config,
    run_cli,
    run_cli_json,
    sample_traces,
    save_volume,
    write_json,
)
from support.samples import DATA_DIRECTORY, PAPER_CONFIG, assert_close, get_data_path, make_test_volume

SCANS = sorted(DATA_DIRECTORY.glob("volumes/*/image.nii.gz"))
CONFIGS = sorted(DATA_DIRECTORY.glob("smauglab-configs/**/*.json")) + sorted(REPOSITORY_ROOT.glob("configs/*.json"))


def get_spine_arguments():
    return (
        get_data_path("volumes/vertebrae-t2/image.nii.gz"),
        "--labels",
        get_data_path("volumes/vertebrae-t2/parts.nii.gz"),
    )


def make_force_arguments(names):
    return [argument for name in names for argument in ("--force", name)]


def assert_valid_sample(directory, source_path, labels_path):
    image = nibabel.load(directory / "image.nii")
    assert image.shape == nibabel.load(source_path).shape
    assert np.isfinite(image.get_fdata()).all()
    assert image.get_fdata().std() > 0
    assert np.allclose(image.affine, nibabel.load(source_path).affine, atol=1e-4)
    if labels_path:
        assert set(np.unique(load_volume(directory / "labels.nii"))) <= set(np.unique(load_volume(labels_path))) | {0}


@pytest.mark.parametrize("scan_path", SCANS, ids=lambda path: path.parent.name)
def test_paper_config_runs_on_every_scan(tmp_path, scan_path):
    labels_path = max((path for path in scan_path.parent.iterdir() if path != scan_path), default=None)
    arguments = (
        *(
            "augment",
            scan_path,
            *(["--labels", labels_path] if labels_path else []),
            "--config",
            get_data_path(PAPER_CONFIG),
        ),
        *("--format", "nii"),
    )
    run_cli(*arguments, "--count", 3, "--out", tmp_path / "sampled")
    run_cli(
        *arguments,
        *make_force_arguments(json.loads(get_data_path(PAPER_CONFIG).read_text())["GPU"]),
        "--out",
        tmp_path / "forced",
    )
    sample_directories = list(tmp_path.glob("*/*"))
    assert len(sample_directories) == 4
    for directory in sample_directories:
        assert_valid_sample(directory, scan_path, labels_path)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_config_validates_and_runs(tmp_path, config):
    if config.parent.name == "legacy":
        run_cli("migrate", config, "-o", tmp_path / "new.json")
        config = tmp_path / "new.json"
    run_cli("validate", config)
    arguments = ("augment", *get_spine_arguments(), "--config", config, "--format", "nii")
    run_cli(*arguments, "--count", 8, "--out", tmp_path / "sampled")
    entries = json.loads((tmp_path / "sampled/000/trace.json").read_text())["transforms"]
    run_cli(
        *arguments,
        *make_force_arguments(entry["name"] for entry in entries if entry["group"] != "NORM"),
        "--out",
        tmp_path / "forced",
    )
    sample_directories = list(tmp_path.glob("*/00*"))
    assert len(sample_directories) == 9
    for directory in sample_directories:
        assert np.isfinite(load_volume(directory / "image.nii")).all()
        assert load_volume(directory / "labels.nii").shape == (67, 52, 68)


def test_stage_files_match_trace(tmp_path):
    forced_names = ["RandomAffineGPU", "RandomCropTransformGPU", "MinMaxNormalizationGPU"]
    run_cli(
        *("augment", *get_spine_arguments(), "--config", "default", "--out", tmp_path, "--stages", "--seed", 5),
        *("--step", 7, *make_force_arguments(forced_names)),
    )
    trace = json.loads((tmp_path / "000/trace.json").read_text())
    assert [trace[key] for key in ("version", "seed", "step", "sample")] == [2, 5, 7, 0]
    assert trace["config_hash"] == run_cli("hash", "default").stdout[:8]
    assert trace["normalization"] == forced_names[-1]
    assert [entry["name"] for entry in trace["transforms"]] == list(
        json.loads((REPOSITORY_ROOT / "configs/default.json").read_text())["GPU"]
    )

    applied_names = [entry["name"] for entry in trace["transforms"] if entry["fired"]]
    stage_paths = sorted(tmp_path.glob("000/[0-9]*"))
    assert [path.name for path in stage_paths] == [
        f"{index:02}_{name}.nii.gz" for index, name in enumerate(applied_names, 1)
    ]
    assert np.array_equal(
        load_volume(tmp_path / "000/reference.nii.gz"), load_volume(stage_paths[applied_names.index("RandomAffineGPU")])
    )
    unnormalized_image = load_volume(stage_paths[-2])
    assert_close(
        load_volume(tmp_path / "000/image.nii.gz"),
        (unnormalized_image - unnormalized_image.min()) / np.ptp(unnormalized_image),
    )

    (dry_run_trace,) = sample_traces(
        *("default", "--seed", 5, "--step", 7, *make_force_arguments(forced_names)),
        sample_count=1,
        image=get_spine_arguments()[0],
    )
    assert [entry["params"] for entry in dry_run_trace["transforms"]] == [
        entry["params"] for entry in trace["transforms"]
    ]
    assert not any("outcome" in entry or "measured" in entry for entry in dry_run_trace["transforms"])


def test_output_is_independent_of_thread_count_and_stages(tmp_path):
    argument_sets = [("--threads", 1), ("--threads", 3), ("--threads", 2, "--stages")]
    for index, arguments in enumerate(argument_sets):
        run_cli(
            *("augment", *get_spine_arguments(), "--config", "heavy", "--count", 4, "--out", tmp_path / str(index)),
            *arguments,
        )
    for name in ("image.nii.gz", "labels.nii.gz", "trace.json"):
        assert len({path.read_bytes() for path in tmp_path.glob(f"*/003/{name}")}) == 1
    assert len({path.read_bytes() for path in tmp_path.glob("0/*/image.nii.gz")}) == 4


@pytest.mark.parametrize("instruction_set", ["baseline", "avx2"])
def test_instruction_sets_give_matching_output(tmp_path, instruction_set):
    arguments = ("augment", *get_spine_arguments(), "--config", "default", "--count", 12, "--format", "nii", "--out")
    run_cli(*arguments, tmp_path / "expected")
    run_cli(*arguments, tmp_path / "actual", env=os.environ | {"AUGSCOPE_ISA": instruction_set})
    expected_paths = list(tmp_path.glob("expected/*/image.nii"))
    assert len(expected_paths) == 12
    for path in expected_paths:
        assert_close(
            load_volume(tmp_path / "actual" / path.parent.name / path.name),
            load_volume(path),
            5e-3,
            outlier_fraction=1e-3,
        )


@pytest.mark.parametrize("scheme", ["zscore", "ct"])
def test_input_is_normalized(tmp_path, scheme):
    image, labels = make_test_volume()
    arguments = (
        *("--labels", save_volume(tmp_path / "labels.nii", labels.astype(np.uint8)), "--normalize", scheme),
        *("--out", tmp_path),
    )
    run_cli(
        "augment",
        save_volume(tmp_path / "image.nii", image),
        "--config",
        write_json(tmp_path / "c.json", {"GPU": {}}),
        *arguments,
    )
    reference_voxels = image[labels > 0] if scheme == "ct" else image
    clipped_image = image.clip(*np.percentile(reference_voxels, [0.5, 99.5])) if scheme == "ct" else image
    assert_close(
        load_volume(tmp_path / "000/image.nii.gz"), (clipped_image - reference_voxels.mean()) / reference_voxels.std()
    )


def test_existing_output_requires_overwrite(tmp_path):
    arguments = ("augment", "phantom", "--config", "light", "--patch", "8,8,8", "--out", tmp_path)
    run_cli(*arguments, "--stages")
    original_bytes = (tmp_path / "000/image.nii.gz").read_bytes()
    (tmp_path / "000/notes.txt").write_text("existing content")
    assert "--overwrite" in run_cli(*arguments, "--seed", 1, expected_status=1).stderr
    assert (tmp_path / "000/image.nii.gz").read_bytes() == original_bytes
    run_cli(*arguments, "--overwrite")
    assert {path.name for path in tmp_path.glob("000/*")} == {
        "image.nii.gz",
        "labels.nii.gz",
        "trace.json",
        "notes.txt",
    }
    in_place_arguments = (
        *("augment", tmp_path / "000/image.nii.gz", "--config", "light"),
        *("--out", tmp_path, "--overwrite"),
    )
    assert "is an input" in run_cli(*in_place_arguments, expected_status=1).stderr


def test_channel_mismatch_is_reported(tmp_path):
    image = save_volume(tmp_path / "two_channels.nii", np.ones((2, 4, 4, 4)))
    assert "channel 1" in run_cli("augment", image, "--config", "light", "--dry-run").stderr
    config = write_json(tmp_path / "c.json", make_single_transform_config("RandomGammaGPU", {"apply_to_channel": [2]}))
    message = run_cli("augment", image, "--config", config, "--out", tmp_path / "out", expected_status=1).stderr
    assert "RandomGammaGPU.apply_to_channel contains channel index 2" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_message"),
    [
        (("--skip", "RandomGama"), 1, "RandomGammaGPU"),
        (make_force_arguments(["ZscoreNormalizationGPU", "MinMaxNormalizationGPU"]), 1, "at most one"),
        (("--device", "cuda:99"), 1, "cuda:99"),
        (("--patch", "5000,5000,5000"), 1, "limit"),
        (("--patch", "8,8"), 2, "expected 3 comma-separated integers, got 2"),
        (("--reorient", "--plans", "plans.json"), 2, "--reorient"),
        (("--seed", "-1"), 2, "--seed"),
        (("--out", "output"), 2, "--dry-run"),
        (("--skip", "RandomGammaGPU", "--force", "RandomGammaGPU"), 2, "both"),
    ],
)
def test_augment_rejects_invalid_options(arguments, expected_status, expected_message):
    process = run_cli(
        "augment", "phantom", "--config", "default", "--dry-run", *arguments, expected_status=expected_status
    )
    assert expected_message in process.stderr
    assert process.stdout == ""


def test_bench_reports_shape_and_timings():
    report = run_cli_json("bench", "--config", "light", "--shape", "3,2,20,24,28", "--batches", 4, "--json")
    assert (report["shape"], report["batches"]) == ([3, 2, 20, 24, 28], 4)
    assert report["mean_ms"] > 0
    assert list(report["transforms"]) == list(json.loads((REPOSITORY_ROOT / "configs/light.json").read_text())["GPU"])
