"""Compares the GPU section's spatial, resampling and cropping transforms with reference implementations."""

from collections import Counter

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from support import reference_ops
from support.program import make_single_transform_config, run_augment, sample_traces
from support.samples import SHAPE, assert_close, make_test_volume
from support.streams import RandomStream, generate_noise

IMAGE, LABELS = make_test_volume()
IDENTITY_AFFINE_PARAMS = {"degrees": 0, "translate": None, "scale": None, "shears": None}


def test_flip_matches_reference():
    for result in run_augment(
        make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": [0, 1, 2]}), IMAGE, LABELS, sample_count=12
    ):
        assert np.array_equal(result.image, np.flip(IMAGE, result.params["axes"]))
        assert np.array_equal(result.labels, np.flip(LABELS, result.params["axes"]))


def test_flip_axis_subsets_have_expected_frequencies():
    traces = sample_traces(
        make_single_transform_config("RandomFlipTransformGPU", {"flip_axis": [0, 1, 2]}), sample_count=2400
    )
    counts = Counter(tuple(trace["transforms"][0]["params"]["axes"]) for trace in traces)
    assert len(counts) == 7
    assert stats.chisquare(list(counts.values()), [400 if len(axes) == 1 else 300 for axes in counts]).pvalue > 1e-3


def make_shear_matrix(shear_tangents):
    element_11, element_21 = (
        1 + shear_tangents[0] * shear_tangents[2],
        shear_tangents[1] * shear_tangents[2] + shear_tangents[3],
    )
    return np.array(
        [
            [1, shear_tangents[2], shear_tangents[4] + shear_tangents[2] * shear_tangents[5]],
            [shear_tangents[0], element_11, shear_tangents[0] * shear_tangents[4] + shear_tangents[5] * element_11],
            [shear_tangents[1], element_21, 1 + shear_tangents[1] * shear_tangents[4] + shear_tangents[5] * element_21],
        ]
    )


def compute_affine_coordinates(params, align_corners):
    center = reference_ops.get_center(SHAPE)[::-1]
    grid_scale = 1 if align_corners else 1 - 1 / np.array(SHAPE[::-1])
    shear_tangents = np.tan(np.radians(params["shears"]))
    rotation_scale = Rotation.from_rotvec(np.negative(params["degrees"]), degrees=True).as_matrix() @ np.diag(
        params["scale"]
    )
    offset = center + params["translation"] + rotation_scale @ (make_shear_matrix(shear_tangents) @ center - 2 * center)
    output_coordinates = center + grid_scale * (reference_ops.make_index_grid(SHAPE)[..., ::-1] - center)
    source_coordinates = (output_coordinates - offset) @ np.linalg.inv(
        rotation_scale @ make_shear_matrix(-shear_tangents)
    ).T
    return (center + (source_coordinates - center) / grid_scale)[..., ::-1]


@pytest.mark.parametrize("block", [{}, {"degrees": 120}, {"resample": "nearest"}, {"align_corners": False}])
def test_affine_matches_reference(block):
    for result in run_augment(make_single_transform_config("RandomAffineGPU", block), IMAGE, LABELS, sample_count=3):
        source_coordinates = compute_affine_coordinates(result.params, block.get("align_corners", True))
        if "resample" in block:
            assert_close(
                result.image, reference_ops.interpolate_at(IMAGE, source_coordinates, 0), outlier_fraction=1e-3
            )
        else:
            assert_close(result.image, reference_ops.interpolate_at(IMAGE, source_coordinates))
        assert_close(result.labels, reference_ops.interpolate_at(LABELS, source_coordinates, 0), outlier_fraction=1e-4)
        assert set(np.unique(result.labels)) <= {0, 1, 2, 7}


def test_positive_z_rotation_maps_x_toward_negative_y():
    image = np.zeros((5, 41, 41))
    image[2, 20, 30] = 1
    (result,) = run_augment(
        make_single_transform_config(
            "RandomAffineGPU", IDENTITY_AFFINE_PARAMS | {"degrees": [[0, 0], [0, 0], [30, 30]]}
        ),
        image,
    )
    assert ndimage.center_of_mass(result.image) == pytest.approx((2, 20 - 5, 20 + 10 * np.cos(np.pi / 6)), abs=0.1)


def test_scale_is_sampled_independently_per_axis():
    (trace,) = sample_traces(make_single_transform_config("RandomAffineGPU", {"scale": [0.5, 2]}), sample_count=1)
    assert len(set(trace["transforms"][0]["params"]["scale"])) == 3


def test_affine_preserves_intensity_of_single_slice():
    (result,) = run_augment(make_single_transform_config("RandomAffineGPU"), np.ones((1, 40, 40)))
    assert result.image[0, 20, 20] == pytest.approx(1)


@pytest.mark.parametrize("name", ["RandomLowResTransformGPU", "RandomAcqTransformGPU"])
def test_low_resolution_matches_reference(name):
    axes = set()
    for result in run_augment(
        make_single_transform_config(name, {"scale": [0.1, 0.9]}), IMAGE, LABELS, sample_count=10
    ):
        expected = IMAGE
        for axis, (extent, scale) in enumerate(zip(SHAPE, result.params["scale"], strict=True)):
            expected = reference_ops.resize_linear(
                reference_ops.resize_linear(expected, axis, max(1, round(scale * extent))), axis, extent
            )
        assert_close(result.image, expected)
        assert np.array_equal(result.labels, LABELS)
        axes.add(tuple(np.flatnonzero(np.less(result.params["scale"], 1))))
    assert axes == ({(0,), (1,), (2,)} if "Acq" in name else {(0, 1, 2)})


@pytest.mark.parametrize("pad_value", ["min", 7.5])
def test_crop_matches_reference(pad_value):
    image = np.stack([IMAGE, IMAGE - 4]).astype(np.float32)
    block = {"crop": [[0.3, 0.3], [0.5, 0.5], [0.8, 0.8]], "pos": [[0.6, 0.6], [0.05, 0.05], [1, 1]]}
    (result,) = run_augment(
        make_single_transform_config("RandomCropTransformGPU", block | {"pad_value": pad_value}), image, LABELS
    )
    # The crop box spans 11 of 37 voxels in x, from index rint(22.2 - 5.5); 13 of 26 in y, clamped to index 0;
    # and 15 of 19 in z, clamped to the last index.
    crop_mask = np.zeros(SHAPE, bool)
    crop_mask[4:19, 0:13, 17:28] = True
    assert np.array_equal(result.image, np.where(crop_mask, image, image.min() if pad_value == "min" else pad_value))
    assert np.array_equal(result.labels, LABELS * crop_mask)


def shift_array(array, shift):
    return ndimage.shift(array, shift, order=0, mode="constant")


def compute_extension_classes(image, labels, params):
    """Returns the class map of the source voxels and its extension to the full patch; -1 marks unassigned voxels."""
    shape, gap_mask = image.shape, image == 0
    source_mask = ~ndimage.maximum_filter(labels > 0, 2 * 2 + 1) & ~ndimage.maximum_filter(gap_mask, 3)
    source_classes = np.full(shape, -1)
    source_classes[source_mask] = reference_ops.fit_gaussian_mixture(image[source_mask], params["classes"])
    neighbor_counts = [
        ndimage.correlate(1 * (source_classes == class_index), np.ones((3, 3, 3)), mode="constant")
        for class_index in range(source_classes.max() + 1)
    ]
    source_classes[source_mask] = np.argmax(neighbor_counts, 0)[source_mask]

    key_stream, grid = RandomStream(params["key"]).derive_child("velocity"), reference_ops.make_index_grid(shape)
    displacement_field = (
        np.stack([reference_ops.make_smooth_field(key_stream.sample_key(), shape, 0.04) for _ in range(3)], -1)
        * params["deformation"]
        / 128
    )
    for _ in range(7):
        displacement_field += np.stack(
            [
                reference_ops.interpolate_at(displacement_field[..., axis], grid + displacement_field, mode="nearest")
                for axis in range(3)
            ],
            -1,
        )
    class_map = np.where(
        gap_mask, -1, reference_ops.interpolate_at(source_classes, grid + displacement_field, 0, fill_value=-1)
    )
    for matrix in np.array(params["matrices"]):
        candidate_classes = reference_ops.interpolate_at(class_map, grid @ matrix[:, :3].T + matrix[:, 3], 0, "mirror")
        class_map = np.where(gap_mask & (class_map < 0), candidate_classes, class_map)
    for _ in range(8):
        class_map = np.where(
            gap_mask & (class_map < 0), ndimage.maximum_filter(class_map, 3, mode="nearest"), class_map
        )
    return source_classes, class_map


def test_field_of_view_extension_matches_reference():
    z, y, x = np.indices(SHAPE)
    image = np.where(LABELS > 0, 100, 2 + 3 * ((x // 9 + y // 7 + z // 8) % 3) + 0.2 * IMAGE).astype(np.float32)
    block = {"shift": 0.35, "regions": [3, 3], "margin": 2, "layers": 3}
    for result in run_augment(
        make_single_transform_config("RandomFOVExtensionGPU", block), image, LABELS, sample_count=4
    ):
        params = result.params
        shifted_image, labels = shift_array(image, params["shift"]).astype(float), shift_array(LABELS, params["shift"])
        gap_mask = shifted_image == 0
        assert np.array_equal(result.labels, labels)
        assert np.array_equal(result.image[~gap_mask], shifted_image[~gap_mask])
        assert result.image[gap_mask].max() < 12

        source_classes, class_map = compute_extension_classes(shifted_image, labels, params)
        means, stds = np.transpose(
            [
                (
                    shifted_image[source_classes == class_index].mean(),
                    shifted_image[source_classes == class_index].std(),
                )
                for class_index in range(3)
            ]
        )
        texture = reference_ops.apply_gaussian_blur(
            generate_noise(RandomStream(params["key"]).derive_child(0).sample_key(), SHAPE), params["texture_blur"]
        )
        synthetic_image = means[class_map.clip(0)] + stds[class_map.clip(0)] * texture / texture.std(ddof=1)
        assert_close(
            result.image[gap_mask],
            reference_ops.apply_gaussian_blur(synthetic_image, params["final_blur"])[gap_mask],
            1e-4,
            outlier_fraction=0.005,
        )


def test_extension_uses_pad_value_without_unlabeled_tissue():
    (result,) = run_augment(
        make_single_transform_config("RandomFOVExtensionGPU", {"pad_value": -9}), IMAGE, np.ones(SHAPE)
    )
    assert np.array_equal(result.image == -9, result.labels == 0)
    assert (result.labels == 0).any()
