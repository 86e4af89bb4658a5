"""Tests the exchange of paired labels by left-right flips, and the labels that `augment --plans` writes."""

import json

import numpy as np
import pytest

from support.datasets import copy_directory, edit_json, run_preprocess
from support.orientations import load_ras, save_oriented
from support.program import make_single_transform_config, run_cli, sample_traces, write_json
from support.samples import make_test_volume

IMAGE = make_test_volume((14, 12, 10))[0].astype(np.float32)
LABELS = np.zeros(IMAGE.shape, np.uint8)
LABELS[1:5, 2:8, 2:8], LABELS[9:12, 3:6, 2:7], LABELS[6:8, 9:, :] = 1, 2, 3
EXCHANGED_LABELS = np.array([0, 2, 1, 3])[LABELS]
LABEL_NAMES = {"background": 0, "kidney_left": 1, "kidney_right": 2, "aorta": 3}
FLIP_CONFIG = make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": "LR"})


def write_case(directory, label_names=LABEL_NAMES, orientation="PIR", labels=LABELS, **overrides):
    """Writes a dataset of one case, and returns the arguments of `augment` that select that case."""
    image_path = save_oriented(directory / "imagesTr/a_0000.nii.gz", IMAGE, orientation)
    labels_path = save_oriented(directory / "labelsTr/a.nii.gz", labels, orientation)
    description = {"channel_names": {"0": "MRI"}, "labels": label_names, "numTraining": 1, "file_ending": ".nii.gz"}
    write_json(directory / "dataset.json", description | overrides)
    return image_path, "--labels", labels_path


def find_pairs(directory, label_names, **overrides):
    image_path, *label_arguments = write_case(directory, label_names, **overrides)
    (trace,) = sample_traces(FLIP_CONFIG, *label_arguments, sample_count=1, image=image_path)
    return trace["transforms"][0]["params"]["exchanged_labels"]


def assert_label_1_is_left(ras_labels):
    assert np.nonzero(ras_labels == 1)[0].mean() < np.nonzero(ras_labels == 2)[0].mean()


def test_pairs_are_found_from_names(tmp_path):
    paired_names = [
        ("left", "right"),
        ("left_kidney", "right_kidney"),
        ("Right-Hippocampus", "Left-Hippocampus"),
        ("lung_l", "lung_r"),
        ("L femur", "R femur"),
        ("rib_left_1", "rib_right_1"),
        ("rib_left_11", "rib_right_11"),
        ("ctx-lh-insula", "ctx-rh-insula"),
        ("adrenalGlandLeft", "adrenalGlandRight"),
        ("LParotid", "RParotid"),
        ("LEFTEYE", "RIGHTEYE"),
        ("Lens (L)", "right lens"),
        ("station 4L", "station 4R"),
        ("bright_spot_left", "bright_spot_right"),
        ("facet_L_left", "facet_L_right"),
    ]
    unpaired_names = ["L1", "R1", "LV", "RV", "liver", "river", "cleft", "bright", "middle_lobe_right", "lobe_left"]
    names = ["background", *(name for pair in paired_names for name in pair), *unpaired_names]
    assert find_pairs(tmp_path, {name: value for value, name in enumerate(names)}) == [
        [value, value + 1] for value in range(1, 2 * len(paired_names), 2)
    ]


@pytest.mark.parametrize(
    ("label_names", "expected_pairs"),
    [
        ({"background": 0, "kidney_l": [1, 4], "kidney_r": [2, 3], "tumor": [3, 4]}, [[1, 2], [3, 4]]),
        ({"background": 0, "left": [1, 2], "right": 3}, []),
        ({"background": 0, "left": [1, 2], "right": [3, 4]}, [[1, 3], [2, 4]]),
        ({"background": 0, "Left-Putamen": 12, "Right-Putamen": 51}, [[12, 51]]),
        ({"0": "air", "1": "right", "2": "left"}, [[1, 2]]),
    ],
    ids=["regions", "asymmetric_regions", "undivided_regions", "value_gap", "decathlon"],
)
def test_pairs_are_found_in_every_label_layout(tmp_path, label_names, expected_pairs):
    class_order = list(range(1, len(label_names)))
    assert find_pairs(tmp_path, label_names, regions_class_order=class_order) == expected_pairs


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("RandomFlipTransformGPU", {"flip_axis": [0, 1]}),
        ("MirrorTransform", {"allowed_axes": ["LR", "SI"]}),
        ("SpatialCustomTransform", {"flip": True}),
    ],
)
def test_only_left_right_flip_exchanges_labels(tmp_path, name, block):
    config_path = write_json(tmp_path / "c.json", make_single_transform_config(name, block))
    process = run_cli(
        "augment", *write_case(tmp_path), "--config", config_path, "--count", 12, "--out", tmp_path / "out"
    )
    assert "warning" not in process.stderr
    outcomes = set()
    for directory in (tmp_path / "out").iterdir():
        params = json.loads((directory / "trace.json").read_text())["transforms"][0]["params"]
        params = params.get("flip", params)
        is_mirrored = 0 in params["axes"]
        outcomes.add(is_mirrored)
        # Array axes 0 and 1 of a PIR file are the RAS axes 0 and 2.
        expected_labels = np.flip(EXCHANGED_LABELS if is_mirrored else LABELS, [2 * axis for axis in params["axes"]])
        assert np.array_equal(load_ras(directory / "labels.nii.gz"), expected_labels)
        assert params["exchanged_labels"] == ([[1, 2]] if is_mirrored else [])
    assert outcomes == {False, True}


@pytest.mark.parametrize(("label_pairs", "label_table"), [([], [0, 1, 2, 3]), ([[3, 1]], [0, 3, 2, 1])])
def test_config_pairs_replace_dataset_pairs(tmp_path, label_pairs, label_table):
    config_path = write_json(tmp_path / "c.json", FLIP_CONFIG | {"pipeline": {"label_pairs": label_pairs}})
    run_cli("augment", *write_case(tmp_path), "--config", config_path, "--out", tmp_path / "out")
    assert np.array_equal(load_ras(tmp_path / "out/000/labels.nii.gz"), np.array(label_table)[LABELS][::-1])


@pytest.mark.parametrize(
    ("label_pairs", "expected_message"),
    [([[1, 2], [2, 3]], "label 2 more than once"), ([[0, 1]], "from 1 to 32767"), ([1, 2], "a list of 2 items")],
)
def test_invalid_pairs_are_rejected(tmp_path, label_pairs, expected_message):
    config_path = write_json(tmp_path / "c.json", FLIP_CONFIG | {"pipeline": {"label_pairs": label_pairs}})
    process = run_cli("validate", config_path, expected_status=1)
    assert expected_message in process.stdout + process.stderr


def test_exchanged_label_is_not_reported_as_removed(tmp_path):
    case_arguments = write_case(tmp_path, labels=np.where(LABELS == 2, 0, LABELS).astype(np.uint8))
    process = run_cli(
        "augment", *case_arguments, "--config", write_json(tmp_path / "c.json", FLIP_CONFIG), "--out", tmp_path
    )
    assert "removed" not in process.stderr
    label_voxels = json.loads((tmp_path / "000/trace.json").read_text())["label_voxels"]
    assert label_voxels == {"1": [144, 0], "2": [0, 144], "3": [60, 60]}


def test_default_preset_keeps_sides_of_unnamed_labels(tmp_path):
    case_arguments = write_case(tmp_path, {"background": 0, "a": 1, "b": 2, "c": 3})
    run_cli(
        *("augment", *case_arguments, "--config", "default", "--count", 4, "--out", tmp_path),
        *("--force", "RandomFlipTransformGPU", "--skip", "RandomCropTransformGPU"),
    )
    for sample_index in range(4):
        assert_label_1_is_left(load_ras(tmp_path / f"{sample_index:03}/labels.nii.gz"))


def test_side_without_counterpart_is_reported(tmp_path):
    case_arguments = write_case(tmp_path, {"background": 0, "lobe_left": 1, "lobe_right": 2, "middle_lobe_right": 3})
    config_path = write_json(tmp_path / "c.json", FLIP_CONFIG)
    stderr = run_cli("augment", *case_arguments, "--config", config_path, "--dry-run").stderr
    assert 'no label is the other side of "middle_lobe_right".' in stderr


def test_corrupt_dataset_json_is_reported(tmp_path):
    case_arguments = write_case(tmp_path)
    (tmp_path / "dataset.json").write_text("{")
    assert "label names are unknown" in run_cli("augment", *case_arguments, "--config", "default", "--dry-run").stderr


@pytest.fixture(scope="module")
def plans_path(tmp_path_factory):
    """The plans of a dataset stored as PIR, whose label 3 is the ignore label."""
    directory = tmp_path_factory.mktemp("plans")
    write_case(directory / "Dataset001_Sides", {"background": 0, "left": 1, "right": 2, "ignore": 3})
    return run_preprocess(directory / "Dataset001_Sides", directory / "preprocessed") / "nnUNetPlans.json"


@pytest.mark.parametrize("reader_name", ["SimpleITKIOWithReorient", "SimpleITKIO"])
def test_plans_output_is_readable_and_independent_of_axis_order(plans_path, tmp_path, reader_name):
    plans_path = copy_directory(plans_path.parent, tmp_path) / plans_path.name
    edit_json(plans_path, lambda plans: plans.update(image_reader_writer=reader_name))
    # The patch covers the entire scan in any axis order.
    edit_json(plans_path, lambda plans: plans["configurations"]["3d_fullres"].update(patch_size=[16, 16, 16]))
    noise_block = {"RandomGaussianNoiseGPU": {"p": 1}}
    config_path = write_json(tmp_path / "c.json", {"GPU": FLIP_CONFIG["GPU"] | noise_block})
    samples = []
    for orientation in ("PIR", "LAS"):
        # These label names have no pairs: the dataset.json beside the plans takes precedence.
        case_arguments = write_case(tmp_path / orientation, {"background": 0, "a": 1, "b": 2, "c": 3}, orientation)
        directory = tmp_path / orientation / "out/000"
        run_cli("augment", *case_arguments, "--plans", plans_path, "--config", config_path, "--out", directory.parent)
        samples.append([load_ras(directory / name) for name in ("image.nii.gz", "labels.nii.gz")])
    assert np.array_equal(samples[0][0], samples[1][0])
    assert np.array_equal(samples[0][1], samples[1][1])
    assert set(np.unique(samples[0][1])) == {0, 1, 2, 3}
    assert_label_1_is_left(samples[0][1])
    run_cli(
        *("augment", directory / "image.nii.gz", "--labels", directory / "labels.nii.gz"),
        *("--plans", plans_path, "--config", "light", "--out", tmp_path / "again"),
    )


def test_pair_outside_dataset_is_rejected(plans_path, tmp_path):
    config_path = write_json(tmp_path / "c.json", FLIP_CONFIG | {"pipeline": {"label_pairs": [[1, 3]]}})
    arguments = ("augment", *write_case(tmp_path), "--plans", plans_path, "--config", config_path, "--dry-run")
    assert "contains 3, but the dataset's classes are 1 to 2" in run_cli(*arguments, expected_status=1).stderr
