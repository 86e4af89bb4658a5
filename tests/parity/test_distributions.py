"""Compares the distributions of summary statistics with SmaugLab's, where a config cannot fix the parameters."""

import functools
import json

import numpy as np
import pytest
from scipy import stats

from support import smauglab_runner
from support.program import make_single_transform_config, run_augment
from support.samples import PAPER_CONFIG, get_data_path

SAMPLE_COUNT = 200
SIGNIFICANCE_LEVEL = 1e-3  # The family-wise error rate over all statistics of one test case.
UNSYNCHRONIZED_CHANNELS = {"synchronize_channels": False}
SPATIAL_PARAMS = {"random_crop": False, "patch_center_dist_from_border": 0, "mode_seg": "nearest"}


@functools.cache
def load_patch(use_full_scan):
    crop_slices = np.s_[:] if use_full_scan else np.s_[14:50, 8:42, 16:54]
    image, labels = (
        volume[crop_slices] for volume in smauglab_runner.load_normalized_scan("vertebrae-t2", "instances")
    )
    return np.ascontiguousarray(image), np.ascontiguousarray(labels)


def compute_statistics(image, labels, source_image, source_labels):
    foreground_mask = labels > 0
    center = [coordinates.sum() / max(coordinates.size, 1) for coordinates in np.nonzero(foreground_mask)]
    mean, stddev = image.mean(), image.std()
    # NumPy's sort is vectorized, and faster than the selection in np.quantile.
    sorted_values = np.sort(image, axis=None)
    ranks = np.array([0.02, 0.5, 0.98]) * (image.size - 1)
    lower_ranks = ranks.astype(int)
    quantiles = sorted_values[lower_ranks] + ranks % 1 * (sorted_values[lower_ranks + 1] - sorted_values[lower_ranks])
    values = {
        "mean": mean,
        "std": stddev,
        "mean absolute difference": np.abs(image - source_image).mean(),
        "correlation": np.mean((image - mean) * source_image) / (stddev + 1e-9),
        "contrast": image[source_labels > 0].mean() - mean,
        "foreground fraction": foreground_mask.mean(),
        "label agreement": np.mean(labels == source_labels),
        **dict(zip(["2nd percentile", "median", "98th percentile"], quantiles, strict=True)),
        **{f"mean absolute gradient {axis}": np.abs(np.diff(image, axis=axis)).mean() for axis in range(3)},
        **{f"center {axis}": coordinate for axis, coordinate in enumerate(center)},
    }
    # Rounding removes float32 noise from statistics that are otherwise constant.
    return {name: round(float(value) + 0.000371, 3) for name, value in values.items()}


@functools.cache
def compute_smauglab_statistics(config_json, use_full_scan):
    return [
        compute_statistics(*result, *load_patch(use_full_scan))
        for result in smauglab_runner.run_smauglab(json.loads(config_json), *load_patch(use_full_scan), SAMPLE_COUNT)
    ]


def find_differing_statistics(augscope_config, smauglab_config, use_full_scan=False):
    """Returns the p-values of the statistics that differ significantly in a two-sample Kolmogorov-Smirnov test."""
    image, labels = load_patch(use_full_scan)
    augscope_statistics = [
        compute_statistics(result.image, result.labels, image, labels)
        for result in run_augment(augscope_config, image, labels, sample_count=SAMPLE_COUNT)
    ]
    smauglab_statistics = compute_smauglab_statistics(json.dumps(smauglab_config), use_full_scan)
    p_values = {
        name: stats.ks_2samp(
            [statistics[name] for statistics in augscope_statistics],
            [statistics[name] for statistics in smauglab_statistics],
            method="asymp",
        ).pvalue
        for name in augscope_statistics[0]
    }
    return {name: p_value for name, p_value in p_values.items() if p_value < SIGNIFICANCE_LEVEL / len(p_values)}


# Each case is (transform name, config block, perturbation that the test must detect).
CASES = [
    ("RandomFlipTransformGPU", {"flip_axis": [0, 1, 2]}, {"flip_axis": [0, 1]}),
    ("RandomAffineGPU", {}, {"translate": [0.2, 0.2, 0.2]}),
    ("RandomLowResTransformGPU", {}, {"scale": [0.5, 1]}),
    ("RandomCropTransformGPU", {"crop": [0.4, 0.9]}, {"crop": [0.5, 0.95]}),
    ("RandomUnsharpMaskGPU", {}, {"sigma": 2}),
    ("RandomGaussianBlurGPU", {}, {"sigma": 1.5}),
    ("RandomRandConvGPU", {}, {"kernel_sizes": [1]}),
    ("RandomClampGPU", {"max_clamp_amount": 0.2}, {"max_clamp_amount": 0.12}),
    ("RandomGaussianNoiseGPU", {}, {"std": 0.6}),
    ("RandomBiasFieldGPU", {}, {"coefficients": 0.25}),
    ("RandomScharrGPU", {"mix_prob": 0.6, "retain_stats": False}, {"mix_prob": 0.2}),
    ("RandomInverseGPU", {"mix_prob": 0.6, "retain_stats": True}, {"mix_prob": 0}),
    ("RandomGammaGPU", {"in_seg": 0.7, "out_seg": 0.3, "mix_in_out": True}, {"mix_in_out": False}),
    ("RandomRedistributeSegGPU", {"in_seg": 0.3}, {"in_seg": 0.8}),
    ("RandomSynthSegGPU", {}, {"gamma_std": 1.5}),
    ("RandomSynthSegGPU", {"em_label_completion": True, "em_max_fit_voxels": 4000}, {"em_merge_prob": 1}),
    ("RandomPaletteGPU", {}, {"blur_sigmas": [0]}),
    ("PaletteSynthesisGPU", {}, {"refinement_partitioners": [], "blur_sigmas_post": [0.8]}),
    (
        "PaletteSynthesisGPU",
        {
            "initial_partitioner": {"type": "em_gmm", "max_fit_voxels": 4000},
            "refinement_partitioners": [{"type": "em_gmm", "max_fit_voxels": 4000}],
        },
        {"blur_sigmas_pre": [0.8]},
    ),
    ("RedistributeTransform", {"in_seg": 0.3}, {"in_seg": 0.8}),
    ("GaussianNoiseTransform", {"noise_variance": [0, 0.5]}, {"noise_variance": [0, 0.25]}),
    ("GaussianBlurTransform", {"blur_sigma": [0.5, 1.5]}, {"blur_sigma": [0.5, 1]}),
    (
        "ContrastTransform",
        UNSYNCHRONIZED_CHANNELS | {"contrast_range": [0.8, 2], "preserve_range": True},
        {"contrast_range": [1, 2]},
    ),
    ("InvertedGammaTransform", {}, {"gamma": [0.9, 1.1]}),
    ("MirrorTransform", {"allowed_axes": [0, 2]}, {"allowed_axes": [0, 1]}),
    ("SpatialTransform", SPATIAL_PARAMS | {"p_rotation": 0.8, "p_scaling": 0.8}, {"p_rot_per_axis": 0.4}),
    (
        "SpatialTransform",
        SPATIAL_PARAMS | {"random_crop": True, "patch_center_dist_from_border": 8},
        {"patch_center_dist_from_border": 12},
    ),
    (
        "SpatialTransform",
        SPATIAL_PARAMS | {"p_elastic_deform": 1, "elastic_deform_magnitude": [2, 6]},
        {"elastic_deform_magnitude": [1, 4]},
    ),
    *[
        ("ArtifactTransform", {name: True}, {"p": 0.6})
        for name in ("motion", "ghosting", "spike", "bias_field", "blur", "noise")
    ],
    *[("SpatialCustomTransform", {name: True}, {"p": 0.4}) for name in ("flip", "affine", "elastic", "anisotropy")],
]


@pytest.mark.parametrize(("name", "block", "perturbation"), CASES)
def test_transform_distribution_matches_smauglab(name, block, perturbation):
    assert (
        find_differing_statistics(make_single_transform_config(name, block), make_single_transform_config(name, block))
        == {}
    )
    assert (
        find_differing_statistics(
            make_single_transform_config(name, block | perturbation), make_single_transform_config(name, block)
        )
        != {}
    )


def test_swap_distribution_matches_smauglab():
    """Uses the full scan, where few cubes overlap: TorchIO corrupts a cube whose source and destination overlap."""
    config = make_single_transform_config("ArtifactTransform", {"swap": True})
    assert find_differing_statistics(config, config, use_full_scan=True) == {}
    assert (
        find_differing_statistics(
            make_single_transform_config("ArtifactTransform", {"swap": True, "p": 0.6}), config, use_full_scan=True
        )
        != {}
    )


def test_shape_crop_distribution_matches_smauglab():
    spatial_block = {"SpatialTransform": SPATIAL_PARAMS}
    config, perturbed_config = (
        {"CPU": {"ShapeTransform": {"shape_min": min_extent}} | spatial_block} for min_extent in (10, 20)
    )
    assert find_differing_statistics(config, config) == {}
    assert find_differing_statistics(perturbed_config, config) != {}


@pytest.mark.parametrize("mode", smauglab_runner.PIPELINES)
def test_paper_config_distribution_matches_smauglab(mode):
    config = {"GPU": json.loads(get_data_path(PAPER_CONFIG).read_text())["GPU"], "pipeline": {"mode": mode}}
    assert find_differing_statistics(config, config) == {}
    assert (
        find_differing_statistics(
            config | {"GPU": config["GPU"] | {"RandomInverseGPU": {"p": 0.75, "retain_stats": True}}}, config
        )
        != {}
    )
