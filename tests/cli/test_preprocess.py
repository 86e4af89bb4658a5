"""Tests dataset validation and planning. tests/parity compares the results with nnU-Net's."""

import json
import pickle

import nibabel
import numpy as np
import pytest

from support.datasets import make_dataset, reorient_files, run_preprocess
from support.program import load_volume, run_cli, save_volume


@pytest.fixture
def raw_dataset(tmp_path):
    return make_dataset(tmp_path / "Dataset007_Blobs")


def test_all_dataset_errors_are_reported_before_writing(tmp_path):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=8, channels=("T1", "T2"))
    (raw_dataset / "imagesTr/case_00_0001.nii.gz").unlink()
    (raw_dataset / "labelsTr/case_01.nii.gz").unlink()
    save_volume(raw_dataset / "labelsTr/case_02.nii.gz", load_volume(raw_dataset / "labelsTr/case_02.nii.gz") * 3)
    save_volume(raw_dataset / "labelsTr/case_03.nii.gz", load_volume(raw_dataset / "labelsTr/case_03.nii.gz")[1:])
    save_volume(
        raw_dataset / "labelsTr/case_04.nii.gz",
        load_volume(raw_dataset / "labelsTr/case_04.nii.gz"),
        np.diag([2, 1, 1, 1]),
    )
    truncated_file = raw_dataset / "imagesTr/case_05_0000.nii.gz"
    truncated_file.write_bytes(truncated_file.read_bytes()[:3000])
    shifted_affine = np.eye(4)
    shifted_affine[0, 3] = 5
    save_volume(
        raw_dataset / "imagesTr/case_06_0001.nii.gz",
        load_volume(raw_dataset / "imagesTr/case_06_0001.nii.gz"),
        shifted_affine,
    )
    error_lines = run_cli("preprocess", raw_dataset, "--out", tmp_path / "out", expected_status=1).stderr.splitlines()
    expected_messages = [
        "files for channels 0;",
        "is missing",
        "not declare: 6, 9",
        "Resample",
        " mm ",
        "incomplete",
        "5 mm",
    ]
    for index, expected_message in enumerate(expected_messages):
        assert any(f"case_0{index}" in line and expected_message in line for line in error_lines), (index, error_lines)
    assert not any("case_07" in line for line in error_lines)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"labels": {"background": 0, "a": 1, "b": 3}}, "missing: 2"),
        ({"labels": {"0": "background", "1": "a"}}, '"background": 0'),
        ({"labels": {"background": 0, "a": [1, 2, 3], "b": 2}}, "regions_class_order"),
        ({"labels": {"background": 0, "a": 1, "b": 2, "c": 3, "ignore": 9}}, "must be 4"),
        ({"labels": {"background": 0, "core": 3, "whole": [1, 2, 3]}, "regions_class_order": [3, 1]}, "label 3 (in"),
        ({"labels": {"background": 0, "whole": [1, 2, 3], "core": 3}, "regions_class_order": [3, 1]}, "as label 3"),
        ({"overwrite_image_reader_writer": "Tiff3DIO"}, "Tiff3DIO"),
        ({"channel_names": {"1": "T1"}}, "channel_names"),
        ({"file_ending": ".png"}, "file_ending"),
    ],
)
def test_invalid_dataset_json_reports_cause(tmp_path, overrides, expected_message):
    raw_dataset = make_dataset(tmp_path / "raw", case_count=2, **overrides)
    assert expected_message in run_cli("preprocess", raw_dataset, "--out", tmp_path / "out", expected_status=1).stderr


def test_case_is_cropped_normalized_and_masked(tmp_path):
    def zero_regions(_, images, labels):
        for region in (np.s_[:2], np.s_[:, :, -3:], np.s_[2:4, :3, :3], np.s_[8:10, 2:4, 12:14]):
            images[0][region] = labels[region] = 0

    raw_dataset = make_dataset(tmp_path / "raw", case_count=1, edit_case=zero_regions)
    array_directory = run_preprocess(raw_dataset, tmp_path / "out") / "nnUNetPlans_3d_fullres"
    image = load_volume(raw_dataset / "imagesTr/case_00_0000.nii.gz")[2:, :, :-3].astype(float)
    labels = load_volume(raw_dataset / "labelsTr/case_00.nii.gz")[2:, :, :-3].astype(int)
    labels[:2, :3, :3] = -1
    stored_arrays = np.load(array_directory / "case_00.npz")
    np.testing.assert_allclose(stored_arrays["data"][0], (image - image.mean()) / image.std(), atol=1e-5)
    np.testing.assert_array_equal(stored_arrays["seg"][0], labels)
    class_locations = pickle.loads((array_directory / "case_00.pkl").read_bytes())["class_locations"]
    np.testing.assert_array_equal(class_locations[1], np.argwhere(labels[None] == 1))


def test_case_file_name_collision_is_rejected(raw_dataset, tmp_path):
    (raw_dataset / "imagesTr/case_01_0000.nii.gz").rename(raw_dataset / "imagesTr/case_00_seg_0000.nii.gz")
    (raw_dataset / "labelsTr/case_01.nii.gz").rename(raw_dataset / "labelsTr/case_00_seg.nii.gz")
    assert (
        "case_00_seg and the labels of case case_00 have the same file name"
        in run_cli("preprocess", raw_dataset, "--out", tmp_path / "out", expected_status=1).stderr
    )


def test_plans_and_arrays_do_not_depend_on_axis_order(tmp_path):
    directories = []
    for name in ("ras", "reoriented"):
        raw_dataset = make_dataset(tmp_path / name / "raw", case_count=3, spacings=((3, 1, 0.8),), channels=("CT",))
        if name == "reoriented":
            reorient_files(raw_dataset.glob("*Tr/*"), "PIR")
            reorient_files(raw_dataset.glob("*Tr/case_00*"), "LPS")
            reorient_files([raw_dataset / "labelsTr/case_01.nii.gz"], "SLA")
        directories.append(run_preprocess(raw_dataset, tmp_path / name / "out"))
    plans, reoriented_plans = (json.loads((directory / "nnUNetPlans.json").read_text()) for directory in directories)
    assert plans == reoriented_plans
    assert plans["image_reader_writer"] == "SimpleITKIOWithReorient"
    for case_index in range(3):
        case_path = f"nnUNetPlans_3d_fullres/case_0{case_index}.npz"
        assert (directories[0] / case_path).read_bytes() == (directories[1] / case_path).read_bytes()
    reference = nibabel.load(directories[1] / "gt_segmentations/case_01.nii.gz")
    assert nibabel.aff2axcodes(reference.affine) == tuple("PIR")
    np.testing.assert_array_equal(
        nibabel.as_closest_canonical(reference).get_fdata().T,
        load_volume(directories[0] / "gt_segmentations/case_01.nii.gz"),
    )


def test_ignored_voxels_are_excluded_from_fingerprint(tmp_path):
    def ignore_slices(_, images, labels):
        images[0][:6], labels[:6] = -1000, 4

    # Labels 1 and 2 belong to the same regions, so writing both as label 2 is a valid round trip.
    raw_dataset = make_dataset(
        tmp_path / "raw",
        case_count=1,
        channels=("CT",),
        edit_case=ignore_slices,
        labels={"background": 0, "whole": [1, 2, 3], "rim": 3, "ignore": 4},
        regions_class_order=[2, 3],
    )
    fingerprint = json.loads((run_preprocess(raw_dataset, tmp_path / "out") / "dataset_fingerprint.json").read_text())
    image = load_volume(raw_dataset / "imagesTr/case_00_0000.nii.gz")
    foreground = image[np.isin(load_volume(raw_dataset / "labelsTr/case_00.nii.gz"), [1, 2, 3])]
    statistics = fingerprint["foreground_intensity_properties_per_channel"]["0"]
    assert statistics["min"] == foreground.min()
    assert statistics["mean"] == pytest.approx(foreground.mean(), abs=0.1)


@pytest.mark.parametrize("file_name", ["imagesTr/case_01_0000.nii", "labelsTr/case_01.nii"])
def test_two_files_for_one_case_are_rejected(raw_dataset, tmp_path, file_name):
    save_volume(raw_dataset / file_name, load_volume(raw_dataset / f"{file_name}.gz"))
    message = run_cli("preprocess", raw_dataset, "--out", tmp_path / "out", expected_status=1).stderr
    assert f"{file_name}.gz and" in message
    assert "same case ID" in message


def test_constant_image_requires_allow_degenerate(raw_dataset, tmp_path):
    image_path = raw_dataset / "imagesTr/case_01_0000.nii.gz"
    save_volume(image_path, np.ones_like(load_volume(image_path)))
    arguments = ("preprocess", raw_dataset, "--out", tmp_path / "out")
    assert "--allow-degenerate" in run_cli(*arguments, expected_status=1).stderr
    assert "warning: case_01" in run_cli(*arguments, "--allow-degenerate").stderr
