"""Compares the arrays and spacings under plans with those of nnU-Net's SimpleITK and nibabel readers."""

import json
import pickle

import nibabel
import numpy as np
import pytest
import SimpleITK
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from nibabel.quaternions import quat2mat
from nnunetv2.imageio.nibabel_reader_writer import NibabelIO, NibabelIOWithReorient
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO, SimpleITKIOWithReorient

from support.datasets import make_dataset, run_preprocess
from support.program import run_cli, write_json
from support.samples import get_data_path

READERS = [SimpleITKIO, SimpleITKIOWithReorient, NibabelIO, NibabelIOWithReorient]
# The spacings differ by so little that resampling to 1 mm keeps the shape.
SHAPE, SPACING = (3, 4, 5), np.array([1, 1.02, 1.04])
VOXELS = np.arange(1, 61, dtype=np.int16).reshape(SHAPE)
# test_volumes.py checks that these are rejected, although SimpleITK pads a truncated file with zeros.
CORRUPT_NAMES = {"cut-short.nii", "cut-short-gz.nii.gz", "complex-2d.nii"}


@pytest.fixture(scope="module")
def plans_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plans")
    raw_dataset = make_dataset(directory / "Dataset001_Template", case_count=2, channels=("noNorm",))
    return (run_preprocess(raw_dataset, directory / "preprocessed") / "nnUNetPlans.json").read_text()


def make_plans(plans_text, reader, spacing_mm):
    """Returns plans that keep the reader's axes and values, and resample with nearest-neighbor interpolation."""
    plans = json.loads(plans_text) | {"image_reader_writer": reader.__name__, "transpose_forward": [0, 1, 2]}
    configuration = plans["configurations"]["3d_fullres"]
    configuration["spacing"] = [spacing_mm] * 3
    for kind in ("data", "seg"):
        configuration[f"resampling_fn_{kind}_kwargs"] |= {"order": 0, "force_separate_z": False}
    return plans


def read_with_reader(reader, paths):
    """Returns the array and the spacing of each file that `reader` can read."""
    results = {}
    for path in paths:
        try:
            array, properties = reader().read_images([str(path)])
        except (RuntimeError, AssertionError, TypeError, nibabel.filebasedimages.ImageFileError):
            continue
        results[path] = np.nan_to_num(array), properties["spacing"]
    return results


def assert_preprocessing_matches(expected_results, plans, directory):
    """Preprocesses the files of `expected_results` as one dataset, and compares each case."""
    raw_dataset = directory / "Dataset002_Files"
    raw_dataset.mkdir()
    cases = {}
    for index, path in enumerate(expected_results):
        # A label map with only default geometry fields is aligned with an oriented image by voxel index.
        is_nifti = path.suffix not in (".nrrd", ".mha")
        header = nibabel.load(path).header if is_nifti else None
        labels = np.ones(header.get_data_shape()[:3] if is_nifti else SHAPE, np.uint8)
        label_path = raw_dataset / f"labels_{index}.nii"
        label_image = nibabel.Nifti1Image(labels, None)
        if is_nifti and header["qform_code"] == header["sform_code"] == 0:
            label_image.header.set_zooms(header.get_zooms())
        nibabel.save(label_image, label_path)
        cases[f"case_{index:03}"] = {"images": [str(path)], "label": str(label_path)}
    description = {"channel_names": {"0": "noNorm"}, "labels": {"background": 0, "all": 1}, "file_ending": ".nii"}
    write_json(raw_dataset / "dataset.json", description | {"dataset": cases})
    (directory / "preprocessed" / raw_dataset.name).mkdir(parents=True)
    write_json(directory / "preprocessed" / raw_dataset.name / "nnUNetPlans.json", plans)
    array_directory = (
        run_preprocess(raw_dataset, directory / "preprocessed", "--allow-degenerate", "--keep-plans")
        / "nnUNetPlans_3d_fullres"
    )
    target_spacing = plans["configurations"]["3d_fullres"]["spacing"]
    for case_id, (path, (array, spacing)) in zip(cases, expected_results.items(), strict=True):
        properties = pickle.loads((array_directory / f"{case_id}.pkl").read_bytes())
        assert properties["spacing"] == pytest.approx(spacing, rel=1e-6), path
        assert tuple(properties["shape_before_cropping"]) == array.shape[1:], path
        actual = np.load(array_directory / f"{case_id}.npz")["data"][0]
        expected = array[0][tuple(slice(*bounds) for bounds in properties["bbox_used_for_cropping"])]
        for axis, extent in enumerate(expected.shape):
            target_extent = max(1, round(spacing[axis] / target_spacing[axis] * extent))
            expected = expected.take(((np.arange(target_extent) + 0.5) * (extent / target_extent)).astype(int), axis)
        assert actual.shape == expected.shape, path
        assert np.allclose(actual, expected, rtol=1e-6), path


@pytest.mark.parametrize("reader", READERS)
def test_nifti_forms_match_reader(reader, plans_text, tmp_path):
    is_nibabel = reader in (NibabelIO, NibabelIOWithReorient)
    paths = [
        path
        for path in sorted(get_data_path("nifti-forms").glob("*/*"))
        if ".img" not in path.suffixes
        and path.name not in CORRUPT_NAMES
        and np.prod(nibabel.load(path).shape[3:]) == 1
        and "rgb" not in path.name
        and not (is_nibabel and "micron" in path.name)  # test_degenerate_input.py covers ignored units.
    ]
    expected_results = read_with_reader(reader, paths)
    assert len(expected_results) >= 28
    assert_preprocessing_matches(expected_results, make_plans(plans_text, reader, 3.1), tmp_path)


@pytest.fixture(scope="module")
def oblique_paths(tmp_path_factory):
    """Files with uniformly random rotations and reflections, and every combination of forms, shear and pixdim."""
    directory = tmp_path_factory.mktemp("oblique")
    rng = np.random.default_rng(0)

    def sample_affine(shear=0.0, spacing=SPACING):
        directions = quat2mat(rng.normal(size=4)) * rng.choice([-1, 1], 3) + shear * rng.normal(size=(3, 3))
        return from_matvec(directions / np.linalg.norm(directions, axis=0) * spacing, rng.uniform(-99, 99, 3))

    paths = []
    while len(paths) < 300:
        kind = ["equal", "different", "sheared", "scaled", "nrrd", "mha"][len(paths) % 6]
        qform = sample_affine()
        if np.abs(qform[:3, :3] / SPACING).max(axis=0).min() > np.cos(np.radians(40)):
            continue
        path = directory / f"{len(paths)}.{kind if kind in ('nrrd', 'mha') else 'nii'}"
        paths.append(path)
        if path.suffix != ".nii":
            image = SimpleITK.GetImageFromArray(VOXELS.T)
            image.SetSpacing(SPACING)
            image.SetDirection((qform[:3, :3] / SPACING).ravel())
            SimpleITK.WriteImage(image, path)
            continue
        sforms = {
            "equal": qform,
            "different": sample_affine(),
            "sheared": sample_affine(shear=0.2),
            "scaled": sample_affine(spacing=SPACING[::-1]),
        }
        image = nibabel.Nifti1Image(VOXELS, None)
        image.header.set_qform(qform, int(rng.integers(2)))
        image.header.set_sform(sforms[kind], int(rng.integers(3)))
        if kind == "equal":
            image.header["pixdim"][1:4] *= rng.choice([-1, 1], 3, p=[0.1, 0.9])
        nibabel.save(image, path)
    return paths


@pytest.mark.parametrize("reader", READERS)
def test_oblique_scans_match_reader(reader, oblique_paths, plans_text, tmp_path):
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    is_reorienting = reader in (SimpleITKIOWithReorient, NibabelIOWithReorient)
    paths = oblique_paths if is_reorienting else oblique_paths[:60]
    expected_results = read_with_reader(reader, paths)
    assert len(expected_results) >= 2 * len(paths) / 3
    assert_preprocessing_matches(expected_results, make_plans(plans_text, reader, 1), tmp_path)


@pytest.mark.parametrize(
    ("reader", "sform", "pixdim", "expected_cause"),
    [
        (SimpleITKIOWithReorient, np.diag([-1, 1, 1]), 1, "the qform (RAS) and the sform (LAS)"),
        (SimpleITKIOWithReorient, np.eye(3), -1, "negative"),
        (NibabelIOWithReorient, euler2mat(np.pi / 4), 1, "halfway"),
    ],
)
def test_unreliable_reorientation_is_rejected(reader, sform, pixdim, expected_cause, plans_text, tmp_path):
    image = nibabel.Nifti1Image(VOXELS, None)
    image.header.set_qform(np.eye(4), 1)
    image.header.set_sform(from_matvec(sform), 2)
    image.header["pixdim"][1] = pixdim
    nibabel.save(image, tmp_path / "scan.nii")
    plans_path = write_json(tmp_path / "plans.json", make_plans(plans_text, reader, 1))
    arguments = ("--plans", plans_path, "--config", "light", "--dry-run")
    assert expected_cause in run_cli("augment", tmp_path / "scan.nii", *arguments, expected_status=1).stderr


@pytest.mark.parametrize("extension", ["nii.gz", "nrrd", "mha"])
def test_simpleitk_positions_output_as_input(extension, tmp_path):
    """augscope and SimpleITK interpret the geometry of each input differently."""
    source_path = get_data_path("nifti-forms/derived/sform-mirrored-code2.nii.gz")
    if extension != "nii.gz":
        source_path = tmp_path / f"scan.{extension}"
        header = {
            "nrrd": "NRRD0004\ntype: short\ndimension: 3\nspace: scanner-xyz\nsizes: 3 4 5\nendian: little\n"
            'space directions: (0,380,0) (-400,0,0) (0,0,500)\nspace units: "um" "um" "um"\n'
            "space origin: (10,20,30)\nencoding: raw\n\n",
            "mha": "NDims = 3\nDimSize = 3 4 5\nElementSpacing = 2 3 4\nOffset = 10 20 30\nDistanceUnits = cm\n"
            "ElementType = MET_SHORT\nElementDataFile = LOCAL\n",
        }[extension]
        source_path.write_bytes(header.encode() + VOXELS.tobytes(order="F"))
    config = write_json(tmp_path / "identity.json", {"GPU": {}})
    arguments = ("--config", config, "--normalize", "none", "--format", extension, "--out", tmp_path / "out")
    run_cli("augment", source_path, *arguments)
    expected, actual = (SimpleITK.ReadImage(path) for path in (source_path, tmp_path / f"out/000/image.{extension}"))
    assert np.array_equal(SimpleITK.GetArrayFromImage(actual), SimpleITK.GetArrayFromImage(expected))
    assert actual.GetSpacing() == pytest.approx(expected.GetSpacing())
    assert actual.GetOrigin() == pytest.approx(expected.GetOrigin())
    assert actual.GetDirection() == pytest.approx(expected.GetDirection())
