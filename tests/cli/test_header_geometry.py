"""Tests that header geometry is interpreted, matched between files, and preserved in outputs."""

import json
import shutil

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec

from support.datasets import make_dataset, run_preprocess
from support.identity_pipeline import run_identity_pipeline
from support.program import load_volume, run_cli, run_cli_json, write_json

LABELS = (np.random.default_rng(0).random((6, 7, 8)) < 0.3).astype(np.uint8)  # In file axis order.
IMAGE = (10 + 100 * LABELS).astype(np.float32)
IDENTITY = np.eye(4)
MIRROR = from_matvec(np.diag([-1, 1, 1]), [5, 0, 0])  # Reverses the first axis of LABELS.
SHIFT = from_matvec(np.eye(3), [10, 0, 0])
NRRD_DIRECTIONS = "space directions: (2,0,0) (0,3,0) (0,0,4)\nspace origin: (10,20,30)\n"


def save_with_forms(path, voxels, qform, sform, unit="mm"):
    """A form that is None gets code 0. Otherwise, the qform's code is 1 and the sform's is 2."""
    image = nibabel.Nifti1Image(voxels, None)
    image.header.set_qform(qform, int(qform is not None))
    image.header.set_sform(sform, 2 * int(sform is not None))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


def save_with_text_header(path, fields, voxels=LABELS):
    if path.suffix == ".nrrd":
        header = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 6 7 8\nencoding: raw\n{fields}\n"
    else:
        header = f"NDims = 3\nDimSize = 6 7 8\nElementType = MET_UCHAR\n{fields}ElementDataFile = LOCAL\n"
    path.write_bytes(header.encode() + voxels.tobytes(order="F"))
    return path


@pytest.mark.parametrize(
    ("image_forms", "label_forms", "is_flipped"),
    [
        ((IDENTITY, MIRROR), (IDENTITY, IDENTITY), False),
        ((IDENTITY, MIRROR), (None, MIRROR), False),
        ((IDENTITY, SHIFT), (IDENTITY, None), False),
        ((IDENTITY, IDENTITY), (IDENTITY, MIRROR), False),
        ((IDENTITY, SHIFT), (MIRROR, None), True),
        ((IDENTITY, MIRROR), (MIRROR, IDENTITY), True),  # Both forms were updated when the labels were flipped.
    ],
)
def test_labels_match_either_form(tmp_path, image_forms, label_forms, is_flipped):
    image_path = save_with_forms(tmp_path / "image.nii", IMAGE, *image_forms)
    label_path = save_with_forms(tmp_path / "labels.nii", LABELS[::-1] if is_flipped else LABELS, *label_forms)
    sample_directory = run_identity_pipeline(tmp_path, image_path, "--labels", label_path)
    assert np.array_equal(load_volume(sample_directory / "labels.nii.gz").T, LABELS)


def test_unoriented_labels_must_have_image_spacing(tmp_path):
    image_path = save_with_forms(tmp_path / "image.nii", IMAGE, IDENTITY, IDENTITY)
    label_path = save_with_text_header(tmp_path / "labels.mha", "ElementSpacing = 3 3 3\n")
    assert "3 x 3 x 3 mm" in run_identity_pipeline(tmp_path, image_path, "--labels", label_path, expected_status=1)


def test_labels_in_scanner_space_are_matched_by_position(tmp_path):
    image_path = save_with_text_header(tmp_path / "image.nrrd", "space: scanner-xyz\n" + NRRD_DIRECTIONS)
    flipped_fields = "space: scanner-xyz\nspace directions: (-2,0,0) (0,3,0) (0,0,4)\nspace origin: (20,20,30)\n"
    label_path = save_with_text_header(tmp_path / "labels.nrrd", flipped_fields, LABELS[::-1])
    sample_directory = run_identity_pipeline(tmp_path, image_path, "--labels", label_path)
    assert np.array_equal(load_volume(sample_directory / "labels.nii.gz").T, LABELS)


def test_both_forms_follow_permutation_cropping_and_resampling(tmp_path):
    raw_dataset = make_dataset(tmp_path / "Dataset001_Test", case_count=2, channels=("noNorm",))
    plans = json.loads((run_preprocess(raw_dataset, tmp_path / "preprocessed") / "nnUNetPlans.json").read_text())
    plans |= {"image_reader_writer": "SimpleITKIOWithReorient", "transpose_forward": [2, 0, 1]}
    plans["configurations"]["3d_fullres"]["resampling_fn_data_kwargs"]["order"] = 1
    qform = from_matvec([[0, 0, 1500], [-2000, 0, 0], [0, -1200, 0]], [5e3, 6e3, 7e3])
    sform = from_matvec(nibabel.eulerangles.euler2mat(0.1, 0.2), [9e3, 0, 0]) @ qform
    # Each voxel value is a linear function of the voxel index, which linear interpolation preserves.
    weights = np.array([1, 10, 100])
    ramp = np.einsum("a,aijk->ijk", weights, np.indices((24, 30, 26))).astype(np.float32)
    ramp[:2] = 0
    image_path = save_with_forms(tmp_path / "image.nii", ramp, qform, sform, "micron")
    config_path = write_json(tmp_path / "identity.json", {"GPU": {}})
    plans_path = write_json(tmp_path / "plans.json", plans)
    run_cli("augment", image_path, "--plans", plans_path, "--config", config_path, "--count", 1, "--out", tmp_path)

    output = nibabel.load(tmp_path / "000/image.nii.gz")
    header = output.header
    assert (header["qform_code"], header["sform_code"], header.get_xyzt_units()[0]) == (1, 2, "micron")
    assert header.get_zooms() == pytest.approx([1000] * 3, rel=0.01)
    for input_form, output_form in ((qform, header.get_qform()), (sform, header.get_sform())):
        for index in ((5, 6, 7), (9, 8, 4)):
            input_index = nibabel.affines.apply_affine(np.linalg.inv(input_form) @ output_form, index)
            assert output.dataobj[index] == pytest.approx(weights @ input_index, abs=0.02)


@pytest.mark.parametrize(
    ("file_name", "fields", "orientation", "millimeters_per_unit"),
    [
        ("a.nrrd", f'space: LPS\n{NRRD_DIRECTIONS}space units: "microns" "microns" "microns"\n', "LPS", 1e-3),
        (
            "a.nrrd",
            f'space: right-anterior-superior\n{NRRD_DIRECTIONS}space units: "cm" "mm" "m"\n',
            "RAS",
            [10, 1, 1e3],
        ),
        ("a.nrrd", f"space: scanner-xyz\n{NRRD_DIRECTIONS}", "unknown", 1),
        ("a.nrrd", f"space: 3D-right-handed\n{NRRD_DIRECTIONS}", "unknown", 1),
        ("a.nrrd", 'spacings: 2 3 4\nunits: "um" "um" "um"\n', "unknown", 1e-3),
        ("a.mha", "ElementSpacing = 2 3 4\nOffset = 10 20 30\n", "unknown", 1),
        ("a.mha", "ElementSpacing = 2 3 4\nTransformMatrix = 0 1 0 0 0 1 1 0 0\nDistanceUnits = um\n", "PSL", 1e-3),
    ],
    ids=["microns", "mixed-units", "scanner-xyz", "right-handed", "no-space", "no-direction", "distance-units"],
)
def test_orientation_and_units_survive_conversion(tmp_path, file_name, fields, orientation, millimeters_per_unit):
    path = save_with_text_header(tmp_path / file_name, fields)
    expected_info = run_cli_json("info", path, "--json")
    assert expected_info["orientation"] == orientation
    assert expected_info["spacing"] == pytest.approx(np.multiply([2, 3, 4], millimeters_per_unit))
    for extension in ("nrrd", "mha"):
        sample_directory = run_identity_pipeline(tmp_path, path, "--format", extension)
        path = shutil.move(sample_directory / f"image.{extension}", tmp_path)
    actual_info = run_cli_json("info", path, "--json")
    assert actual_info["orientation"] == orientation
    assert np.allclose(actual_info["affine"], expected_info["affine"])


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_unoriented_nifti_stays_unoriented_after_conversion(tmp_path, extension):
    image_path = save_with_forms(tmp_path / "image.nii", IMAGE, None, None)
    output_path = run_identity_pipeline(tmp_path, image_path, "--format", extension) / f"image.{extension}"
    assert run_cli_json("info", output_path, "--json")["orientation"] == "unknown"
