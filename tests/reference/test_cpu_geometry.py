"""Compares the CPU section's spatial and shape transforms with reference implementations."""

import numpy as np
import pytest
from scipy import interpolate, ndimage

from support import reference_ops
from support.program import make_single_transform_config, run_augment
from support.samples import SHAPE, assert_close, make_test_volume
from support.streams import RandomStream, generate_noise

IMAGE, LABELS = make_test_volume()
PATCH = (14, 30, 21)
CENTER_CROP_PARAMS = {"random_crop": False, "patch_center_dist_from_border": 0}
ROTATION_PARAMS = CENTER_CROP_PARAMS | {"p_rotation": 1, "p_scaling": 1, "mode_seg": "nearest"}


def run_spatial_transform(block, patch=PATCH, sample_count=3, labels=LABELS):
    return run_augment(
        make_single_transform_config("SpatialTransform", block),
        IMAGE,
        labels,
        "--patch",
        ",".join(map(str, patch)),
        sample_count=sample_count,
    )


def crop_box(array, start, size, **padding):
    return np.pad(array, 40, **padding)[
        tuple(slice(40 + offset, 40 + offset + extent) for offset, extent in zip(start, size, strict=True))
    ]


def crop_center(array, size):
    return crop_box(array, np.array(array.shape) // 2 - np.array(size) // 2, size)


def compute_source_coordinates(params, patch=PATCH, displacement=0):
    rotation = np.linalg.multi_dot(
        [reference_ops.make_axis_rotation(axis, params["radians"][axis]) for axis in (2, 1, 0)]
    )
    return (reference_ops.make_index_grid(patch) - reference_ops.get_center(patch) + displacement) @ (
        rotation * params["scale"]
    ).T + reference_ops.get_center(SHAPE)


@pytest.mark.parametrize(
    ("mode", "padding"),
    [("constant", {"constant_values": 5}), ("border", {"mode": "edge"}), ("reflection", {"mode": "reflect"})],
)
def test_spatial_transform_only_crops_when_probabilities_are_zero(mode, padding):
    block = {"random_crop": True, "patch_center_dist_from_border": [3, 20, 5], "padding_mode_image": mode}
    for result in run_spatial_transform(block | ({"padding_value_image": 5} if mode == "constant" else {})):
        center = np.array([3, 13, 5]) + np.multiply(result.params["place"], [19 - 6, 0, 37 - 10])
        start = center.astype(int) - np.array(PATCH) // 2
        assert np.array_equal(result.image, crop_box(IMAGE, start, PATCH, **padding))
        assert np.array_equal(result.labels, crop_box(LABELS, start, PATCH))


@pytest.mark.parametrize(
    ("mode", "scipy_mode"), [("zeros", "grid-constant"), ("border", "nearest"), ("reflection", "reflect")]
)
def test_rotation_and_scaling_match_reference(mode, scipy_mode):
    for result in run_spatial_transform(ROTATION_PARAMS | {"padding_mode_image": mode}):
        assert np.abs(result.params["radians"]).max() <= np.pi / 6
        assert_close(
            result.image,
            reference_ops.interpolate_at(IMAGE, compute_source_coordinates(result.params), mode=scipy_mode),
        )
        assert_close(
            result.labels,
            reference_ops.interpolate_at(LABELS, compute_source_coordinates(result.params), 0),
            outlier_fraction=2e-4,
        )


def test_constant_padding_uses_separate_image_and_label_values():
    block = {"padding_mode_image": "constant", "padding_value_image": 9, "border_mode_seg": "constant"}
    for result in run_spatial_transform(ROTATION_PARAMS | block | {"padding_value_seg": -1, "align_corners": True}):
        coordinates = reference_ops.get_center(SHAPE) + (
            compute_source_coordinates(result.params) - reference_ops.get_center(SHAPE)
        ) * (1 - 1 / np.array(SHAPE))
        inside_mask = reference_ops.is_in_bounds(coordinates, SHAPE, 0)
        assert_close(
            result.image,
            np.where(inside_mask, reference_ops.interpolate_at(IMAGE, coordinates), 9),
            outlier_fraction=2e-4,
        )
        assert_close(
            result.labels,
            np.where(inside_mask, reference_ops.interpolate_at(LABELS, coordinates, 0), -1),
            outlier_fraction=2e-4,
        )


@pytest.mark.parametrize("require_majority", [True, False])
def test_bilinear_label_resampling_selects_highest_weight(require_majority):
    values = np.array([0, 3, 4, 9])
    labels = np.random.default_rng(0).choice(values, SHAPE)
    for result in run_spatial_transform(
        ROTATION_PARAMS | {"mode_seg": "bilinear", "bg_style_seg_sampling": require_majority}, labels=labels
    ):
        label_weights = np.array(
            [
                reference_ops.interpolate_at(1.0 * (labels == value), compute_source_coordinates(result.params))
                for value in values
            ]
        )
        expected = values[label_weights.argmax(0)] * (label_weights.max(0) >= 0.5 if require_majority else 1)
        assert_close(result.labels, expected, outlier_fraction=5e-4)


def test_anisotropic_patch_rotates_in_plane_by_any_angle():
    patch = (5, 24, 24)
    results = run_spatial_transform(ROTATION_PARAMS, patch, sample_count=8)
    assert max(abs(result.params["radians"][0]) for result in results) > np.pi / 2
    for result in results:
        assert (result.params["radians"][1:], result.params["scale"][0]) == ([0, 0], 1)
        assert_close(
            result.image, reference_ops.interpolate_at(IMAGE, compute_source_coordinates(result.params, patch))
        )


@pytest.mark.parametrize("is_centered", [True, False])
def test_elastic_deformation_matches_reference(is_centered):
    block = {"p_elastic_deform": 1, "elastic_deform_scale": [0.05, 0.2], "elastic_deform_magnitude": [1, 4]}
    for result in run_spatial_transform(ROTATION_PARAMS | block | {"center_deformation": is_centered}):
        params, components = result.params, []
        key_stream = RandomStream(params["elastic_key"])
        for extent, scale, magnitude in zip(PATCH, params["elastic_scale"], params["elastic_magnitude"], strict=True):
            displacement_field = np.fft.ifftn(
                ndimage.fourier_gaussian(np.fft.fftn(generate_noise(key_stream.sample_key(), PATCH)), scale * extent)
            ).real
            components.append(
                (displacement_field - is_centered * displacement_field.mean())
                * magnitude
                / np.abs(displacement_field).max()
            )
        assert_close(
            result.image,
            reference_ops.interpolate_at(IMAGE, compute_source_coordinates(params, PATCH, np.stack(components, -1))),
            5e-5,
        )


def test_mirror_samples_every_axis_subset():
    results = run_augment(
        make_single_transform_config("MirrorTransform", {"allowed_axes": [0, 2]}), IMAGE, LABELS, sample_count=24
    )
    assert {tuple(result.params["axes"]) for result in results} == {(), (0,), (2,), (0, 2)}
    for result in results:
        assert np.array_equal(result.image, np.flip(IMAGE, result.params["axes"]))
        assert np.array_equal(result.labels, np.flip(LABELS, result.params["axes"]))


def test_shape_crop_is_padded_to_patch_size():
    config = make_single_transform_config("ShapeTransform", {"shape_min": 22, "ignore_axes": [1]})
    widths = set()
    for result in run_augment(config, IMAGE, LABELS, "--patch", "20,26,40", sample_count=120):
        size = (19, 26, int(result.image.any((0, 1)).sum()))
        widths.add(size[2])
        assert np.array_equal(result.image, crop_center(crop_center(IMAGE, size), (20, 26, 40)))
        assert np.array_equal(result.labels, crop_center(crop_center(LABELS, size), (20, 26, 40)))
    assert widths == set(range(22, 38))


def run_custom_transform(name):
    return [
        (result, result.params[name])
        for result in run_augment(
            make_single_transform_config("SpatialCustomTransform", {name: True}), IMAGE, LABELS, sample_count=6
        )
    ]


def assert_resampled_at(result, coordinates):
    assert_close(result.image, reference_ops.interpolate_with_min_fill(IMAGE, coordinates), 5e-5, outlier_fraction=2e-4)
    assert_close(result.labels, reference_ops.interpolate_at(LABELS, coordinates, 0), outlier_fraction=2e-4)


def test_custom_flip_matches_reference():
    for result, params in run_custom_transform("flip"):
        assert params["axes"] in ([], [0])
        assert np.array_equal(result.image, np.flip(IMAGE, params["axes"]))


def test_custom_affine_matches_reference():
    for result, params in run_custom_transform("affine"):
        unscaled_coordinates = (reference_ops.make_index_grid(SHAPE) - reference_ops.get_center(SHAPE)) / params[
            "scale"
        ] - params["translation"]
        assert_resampled_at(
            result,
            unscaled_coordinates @ reference_ops.make_euler_rotation(params["degrees"])
            + reference_ops.get_center(SHAPE),
        )


def test_custom_elastic_matches_reference():
    spline_bases = [
        interpolate.BSpline.design_matrix(4 * (np.arange(extent) + 0.5) / extent, np.arange(-3, 8), 3).toarray()
        for extent in SHAPE
    ]
    for result, params in run_custom_transform("elastic"):
        stream, control_points = RandomStream(params["key"]), np.zeros((3, 7, 7, 7))
        control_points[:, 2:5, 2:5] = np.reshape(
            [stream.sample_uniform(-40, 40) for _ in range(3 * 3 * 3 * 7)], (3, 3, 3, 7)
        )
        assert_resampled_at(
            result,
            reference_ops.make_index_grid(SHAPE)
            + np.einsum("aijk,zi,yj,xk->zyxa", control_points, *spline_bases, optimize=True),
        )


def test_custom_anisotropy_matches_reference():
    for result, params in run_custom_transform("anisotropy"):
        axis, factor = params["axis"], params["factor"]
        extent = SHAPE[axis]
        slice_count = int(extent / factor)
        centers = (extent - 1) / 2 + factor * (np.arange(slice_count) - (slice_count - 1) / 2)
        coordinates = (np.arange(extent) - centers[0]) / factor
        expected = reference_ops.interpolate_axis(
            IMAGE.take(np.floor(centers + 0.5).astype(int), axis), axis, coordinates
        )
        np.moveaxis(expected, axis, 0)[(coordinates < -0.5) | (coordinates > slice_count - 0.5)] = 0
        assert_close(result.image, expected)
        assert np.array_equal(result.labels, LABELS)
