"""Tests the warnings about transforms that distort a scan's anatomy."""

import json

import nibabel
import numpy as np
import pytest

from support.program import load_volume, make_single_transform_config, run_cli, write_json
from support.samples import get_data_path


@pytest.fixture
def warning_collector(tmp_path):
    def collect_warnings(scan_name, labels_name, config, *arguments):
        directory = get_data_path("volumes") / scan_name
        arguments = ("--config", write_json(tmp_path / "c.json", config), *(arguments or ["--dry-run"]))
        return run_cli(
            "augment", directory / "image.nii.gz", "--labels", directory / f"{labels_name}.nii.gz", *arguments
        ).stderr

    return collect_warnings


@pytest.mark.parametrize("scan_name", ["vertebrae-ct", "vertebrae-t2"])
def test_flip_warns_about_left_right_labels(warning_collector, scan_name):
    stderr = warning_collector(
        scan_name, "parts", make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": [0]})
    )
    assert "axis 0 (L–R), but labels 43/44, 45/46, 47/48 appear to be left/right pairs" in stderr
    assert (
        warning_collector(scan_name, "parts", make_single_transform_config("MirrorTransform", {"allowed_axes": [1, 2]}))
        == ""
    )
    assert (
        warning_collector(
            scan_name, "instances", make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": [0]})
        )
        == ""
    )


def test_rotation_warns_about_anisotropic_spacing(warning_collector):
    assert "0.5 and 7.5 mm" in warning_collector(
        "spine-t2star", "grey-matter", make_single_transform_config("RandomAffineGPU")
    )
    assert (
        warning_collector(
            "spine-t2star", "grey-matter", make_single_transform_config("RandomAffineGPU", {"degrees": [0, 0, 30]})
        )
        == ""
    )
    assert warning_collector("spine-t2", "cord", make_single_transform_config("RandomAffineGPU")) == ""


def test_quick_fixes_remove_their_warnings(warning_collector):
    flip_config = make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": ["LR"]})
    stderr = warning_collector("vertebrae-t2", "parts", flip_config)
    label_pairs = json.loads(stderr.partition("Set pipeline.label_pairs to ")[2])
    assert label_pairs == [[43, 44], [45, 46], [47, 48]]
    assert warning_collector("vertebrae-t2", "parts", flip_config | {"pipeline": {"label_pairs": label_pairs}}) == ""

    for name, block in [("RandomAffineGPU", {}), ("ArtifactTransform", {"motion": True})]:
        voxel_config, physical_config = (
            make_single_transform_config(name, block | {"space": space}) for space in ("voxel", "physical")
        )
        assert 'Set "space": "physical"' in warning_collector("spine-t2star", "grey-matter", voxel_config)
        assert warning_collector("spine-t2star", "grey-matter", physical_config) == ""


def test_scan_without_orientation_counts_as_ras(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 5, 6), np.float32), None), tmp_path / "image.nii")
    process = run_cli("augment", tmp_path / "image.nii", "--config", "default", "--dry-run")
    assert "no orientation and counts as RAS" in process.stderr
    anatomy = json.loads(process.stdout)["anatomy"]
    assert (anatomy["array_axes"], anatomy["orientation_assumed"]) == ("SAR", True)


def test_augment_reports_label_counts_and_lost_classes(warning_collector, tmp_path):
    config = make_single_transform_config("RandomAffineGPU", {"scale": [0.02, 0.5]})
    stderr = warning_collector("spine-t2star", "grey-matter", config, "--count", 20, "--out", tmp_path)
    remaining_counts = [np.count_nonzero(load_volume(path)) for path in sorted(tmp_path.glob("*/labels.nii.gz"))]
    traced_counts = [json.loads(path.read_text())["label_voxels"] for path in sorted(tmp_path.glob("*/trace.json"))]
    assert traced_counts == [{"1": [697, voxel_count]} for voxel_count in remaining_counts]
    assert f"labels removed by augmentation: 1 (in {remaining_counts.count(0)} of 20 samples)" in stderr
