"""Tests named flip axes and the physical space on anisotropic scans in several axis orders."""

import json

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from support.orientations import load_ras, save_oriented
from support.program import make_single_transform_config, run_augment, run_cli, sample_traces, write_json
from support.samples import assert_close, get_data_path, make_test_volume

SPACING = np.array([1, 1.5, 3])
IMAGE, LABELS = make_test_volume((30, 22, 12))
SPATIAL_PARAMS = {"random_crop": False, "patch_center_dist_from_border": 0, "p_rotation": 1, "space": "physical"}


@pytest.fixture
def augment_ras(tmp_path):
    def run_oriented(config, orientation, *arguments, image=IMAGE, labels=LABELS, spacing=SPACING):
        """Returns the image and labels in RAS order, and the trace, of three samples."""
        directory = tmp_path / orientation
        run_cli(
            *("augment", save_oriented(directory / "image.nii", image.astype(np.float32), orientation, spacing)),
            *("--labels", save_oriented(directory / "labels.nii", labels.astype(np.uint8), orientation, spacing)),
            *("--config", write_json(tmp_path / "c.json", config) if isinstance(config, dict) else config),
            *("--normalize", "none", "--count", 3, "--format", "nii", "--out", directory / "out", *arguments),
        )
        return [
            (load_ras(path / "image.nii"), load_ras(path / "labels.nii"), json.loads((path / "trace.json").read_text()))
            for path in (directory / f"out/{sample_index:03}" for sample_index in range(3))
        ]

    return run_oriented


def resample_in_millimeters(source_matrix, translation_mm=0):
    """Returns IMAGE at the positions source_matrix @ (x - translation_mm), in millimeters from its center."""
    center = (np.array(IMAGE.shape) - 1) / 2
    positions_mm = (np.moveaxis(np.indices(IMAGE.shape), 0, -1) - center) * SPACING
    source_indices = (positions_mm - translation_mm) @ source_matrix.T / SPACING + center
    return ndimage.map_coordinates(IMAGE, np.moveaxis(source_indices, -1, 0), order=1, mode="grid-constant")


@pytest.mark.parametrize(("axis_name", "ras_axis", "array_axis"), [("LR", 0, 0), ("AP", 1, 2), ("SI", 2, 1)])
def test_named_axis_is_flipped_in_sagittal_scan(augment_ras, axis_name, ras_axis, array_axis):
    config = make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": axis_name})
    image, labels, trace = augment_ras(config, "PIR")[0]
    assert np.array_equal(image, np.flip(IMAGE, ras_axis))
    assert np.array_equal(labels, np.flip(LABELS, ras_axis))
    assert trace["transforms"][0]["params"]["axes"] == [array_axis]
    assert (trace["anatomy"]["array_axes"], trace["anatomy"]["spacing"]) == ("RIP", [1, 3, 1.5])


def test_axis_listed_by_name_and_index_is_sampled_once():
    config = make_single_transform_config("MirrorTransform", {"allowed_axes": ["LR", "AP", "SI", 0, 1, 2]})
    flip_counts = [len(trace["transforms"][0]["params"]["axes"]) for trace in sample_traces(config, sample_count=300)]
    assert np.mean(flip_counts) == pytest.approx(1.5, abs=0.2)


def test_physical_affine_matches_reference(augment_ras):
    config = make_single_transform_config("RandomAffineGPU", {"degrees": 30, "shears": None, "space": "physical"})
    for image, _, trace in augment_ras(config, "ILP"):
        params = trace["transforms"][0]["params"]
        assert params["space"] == "physical"
        assert np.all(np.abs(params["translation"]) <= 0.1 * SPACING * IMAGE.shape)
        rotation = Rotation.from_rotvec(np.negative(params["degrees"]), degrees=True).as_matrix()
        assert_close(
            image, resample_in_millimeters(np.linalg.inv(rotation @ np.diag(params["scale"])), params["translation"])
        )


def test_physical_spatial_transform_matches_reference(augment_ras):
    for image, _, trace in augment_ras(make_single_transform_config("SpatialTransform", SPATIAL_PARAMS), "ILP"):
        # The angles and the rotation matrix refer to the axes S, A and R.
        rotation = Rotation.from_euler("xyz", trace["transforms"][0]["params"]["radians"]).as_matrix()
        assert_close(image, resample_in_millimeters(rotation[::-1, ::-1]))


@pytest.mark.parametrize(
    ("name", "block"),
    [("RandomAffineGPU", {}), ("SpatialCustomTransform", {"affine": True}), ("ArtifactTransform", {"motion": True})],
)
def test_spaces_are_equal_for_isotropic_ras_scan(name, block):
    voxel_result, physical_result = (
        run_augment(make_single_transform_config(name, block | {"space": space}), IMAGE)[0]
        for space in ("voxel", "physical")
    )
    assert np.array_equal(voxel_result.image, physical_result.image)


@pytest.mark.parametrize(
    ("name", "block", "slice_count", "orientation"),
    [
        ("RandomFlipTransformGPU", {"flip_axis": ["SI", "LR", "AP"]}, 12, "PIR"),
        ("MirrorTransform", {"allowed_axes": ["LR", "AP"]}, 12, "PIR"),
        ("RandomAffineGPU", {"degrees": [5, 20, 40], "translate": [0.2, 0, 0.1], "space": "physical"}, 12, "PIR"),
        ("RandomAffineGPU", {"space": "physical", "max_tilt": 0.1, "align_corners": False}, 4, "SLA"),
        ("SpatialTransform", SPATIAL_PARAMS | {"p_scaling": 1, "random_crop": True}, 12, "PIR"),
        ("SpatialTransform", SPATIAL_PARAMS | {"p_scaling": 1}, 4, "ILP"),
        ("SpatialCustomTransform", {"flip": True, "flip_axis": "LR", "affine": True, "space": "physical"}, 12, "PIL"),
        # The phase-encoding axis of the motion artifact is the file's first axis.
        ("ArtifactTransform", {"motion": True, "space": "physical"}, 12, "RIP"),
    ],
)
def test_result_is_independent_of_axis_order(augment_ras, name, block, slice_count, orientation):
    config = make_single_transform_config(name, block)
    arrays = {"image": IMAGE[..., :slice_count], "labels": LABELS[..., :slice_count]}
    expected_samples, actual_samples = (augment_ras(config, code, **arrays) for code in ("RAS", orientation))
    assert any(not np.array_equal(image, arrays["image"]) for image, _, _ in expected_samples)
    for actual, expected in zip(actual_samples, expected_samples, strict=True):
        assert_close(actual[0], expected[0], 1e-4, outlier_fraction=1e-3)
        assert_close(actual[1].astype(int), expected[1].astype(int), outlier_fraction=1e-3)


def test_reorient_gives_equal_anatomy_in_input_geometry(augment_ras, tmp_path):
    expected_samples = augment_ras("heavy", "RAS", "--patch", "9,16,21")
    actual_samples = augment_ras("heavy", "PIL", "--patch", "9,16,21", "--reorient")
    for actual, expected in zip(actual_samples, expected_samples, strict=True):
        assert np.array_equal(actual[0], expected[0])
        assert np.array_equal(actual[1], expected[1])
    actual_file, expected_file = (nibabel.load(tmp_path / code / "out/000/image.nii") for code in ("PIL", "RAS"))
    assert nibabel.aff2axcodes(actual_file.affine) == tuple("PIL")
    assert np.allclose(nibabel.as_closest_canonical(actual_file).affine, expected_file.affine)


def test_max_tilt_limits_only_angles_out_of_the_slab(tmp_path):
    path = save_oriented(tmp_path / "slab.nii", np.ones((40, 40, 2), np.float32), "SLA", (2, 2, 4))
    block = {"degrees": 20, "shears": 20, "space": "physical", "max_tilt": 0.25}
    traces = sample_traces(make_single_transform_config("RandomAffineGPU", block), sample_count=150, image=path)
    degrees, shears = (
        np.abs([trace["transforms"][0]["params"][key] for trace in traces]).max(axis=0) for key in ("degrees", "shears")
    )
    limit = np.degrees(np.arctan(0.25 * 8 / 40))
    assert degrees == pytest.approx([limit, limit, 20], rel=0.05)
    assert shears == pytest.approx([20, limit, 20, limit, 20, 20], rel=0.05)


@pytest.mark.parametrize("slice_count", [11, 3])
def test_default_preset_keeps_most_of_thick_slice_scan(augment_ras, slice_count):
    scan = nibabel.load(get_data_path("volumes/spine-t2star/image.nii.gz")).slicer[::4, ::4, :slice_count]
    arrays = {"image": scan.get_fdata(), "labels": np.ones(scan.shape), "spacing": scan.header.get_zooms()}
    samples = augment_ras("default", "LAS", "--force", "RandomAffineGPU", "--skip", "RandomCropTransformGPU", **arrays)
    assert np.median([labels.mean() for _, labels, _ in samples]) > 0.7
