"""Compares with SmaugLab at fixed parameters: voxels to 1e-4 of the range, labels exactly except at rounding ties."""

import numpy as np
import pytest
from nnunetv2.preprocessing.normalization import default_normalization_schemes as nnunet

from support import smauglab_runner
from support.program import load_volume, make_single_transform_config, run_augment
from support.samples import assert_close, get_data_path

SCANS = [("vertebrae-t2", "instances"), ("vertebrae-ct", "parts")]
POINTWISE_FUNCTIONS = ["Log1p", "Sqrt", "Sin", "Exp", "Sigmoid"]
RETAIN_STATS = {"retain_stats": True}
SYNCHRONIZED_CHANNELS = {"synchronize_channels": True}


def make_constant_ranges(*values):
    return [[value, value] for value in values]


AFFINE_PARAMS = {
    "degrees": make_constant_ranges(7, -12, 20),
    "scale": make_constant_ranges(0.9, 1.2, 1.05),
    "shears": make_constant_ranges(3, -5, 8, 2, -6, 4),
    "translate": None,
}
DETERMINISTIC_SYNTHSEG_PARAMS = {
    "generation_labels": [5, 6, 7, 105],
    "prior_means": [[20, 250, 90, 400]] * 2,
    "prior_stds": [0, 0],
}
DETERMINISTIC_SYNTHSEG_PARAMS |= {"apply_bias_field": False, "gamma_std": 0, "randomise_res": False, "blur_range": 1}
SPATIAL_PARAMS = {"random_crop": False, "patch_center_dist_from_border": 0, "p_scaling": 1, "scaling": [1.23, 1.23]}

CASES = [
    *[("RandomFlipTransformGPU", {"flip_axis": [axis]}) for axis in range(3)],
    ("RandomAffineGPU", AFFINE_PARAMS),
    ("RandomAffineGPU", AFFINE_PARAMS | {"resample": "nearest"}),
    ("RandomLowResTransformGPU", {"scale": make_constant_ranges(0.3, 0.55, 0.8)}),
    (
        "RandomCropTransformGPU",
        {"crop": make_constant_ranges(0.3, 0.55, 0.8), "pos": make_constant_ranges(0.1, 0.5, 0.7)},
    ),
    ("RandomCropTransformGPU", {"crop": [0.5, 0.5], "pos": [1, 1], "pad_value": 2}),
    *[
        (f"Random{name}GPU", block)
        for name in [*POINTWISE_FUNCTIONS, "Inverse", "HistogramEqualization", "Laplace"]
        for block in ({}, RETAIN_STATS)
    ],
    ("RandomScharrGPU", {}),
    ("RandomScharrGPU", {"absolute": False, "retain_stats": False}),
    ("RandomGaussianBlurGPU", {"sigma": 1e6}),
    ("RandomGaussianNoiseGPU", {"mean": 0.7, "std": 0}),
    ("RandomBrightnessGPU", {"brightness_range": [1.3, 1.3]}),
    ("RandomContrastGPU", {"contrast_range": [0.6, 0.6]}),
    ("RandomGammaGPU", {"gamma_range": [0.6, 0.6]}),
    ("RandomGammaGPU", {"gamma_range": [1.7, 1.7], "in_seg": 1} | RETAIN_STATS),
    ("RandomInvGammaGPU", {"gamma_range": [1.7, 1.7], "out_seg": 1} | RETAIN_STATS),
    ("RandomInvGammaGPU", {"gamma_range": [0.7, 0.7], "in_seg": 1, "out_seg": 1}),
    ("RandomBiasFieldGPU", {"coefficients": [0.1, 0.1]}),
    ("RandomBiasFieldGPU", {"coefficients": [-0.2, -0.2], "order": 2, "invert": True} | RETAIN_STATS),
    ("ZscoreNormalizationGPU", {}),
    ("RandomSynthSegGPU", DETERMINISTIC_SYNTHSEG_PARAMS),
    ("RandomSynthSegGPU", DETERMINISTIC_SYNTHSEG_PARAMS | {"data_res": [1, 2.5, 6], "thickness": [1, 2, 7]}),
    *[
        (f"{name}Transform", block)
        for name in [*POINTWISE_FUNCTIONS, "LaplaceConv", "ScharrConv", "HistogramEqual"]
        for block in ({}, RETAIN_STATS)
    ],
    ("ZscoreNormalization", {}),
    ("GaussianBlurTransform", {"blur_sigma": 1.7}),
    ("MultiplicativeBrightnessTransform", {"multiplier_range": [1.2, 1.2]} | SYNCHRONIZED_CHANNELS),
    ("ContrastTransform", {"contrast_range": [1.4, 1.4], "preserve_range": True} | SYNCHRONIZED_CHANNELS),
    ("InvertedGammaTransform", {"gamma": [1.4, 1.4]}),
    (
        "GammaTransform",
        {"gamma": [1.4, 1.4], "p_invert_image": 0, "p_retain_stats": 0, "p_per_channel": 1} | SYNCHRONIZED_CHANNELS,
    ),
    (
        "SimulateLowResolutionTransform",
        {"scale": 0.43, "synchronize_axes": True, "ignore_axes": [1]} | SYNCHRONIZED_CHANNELS,
    ),
    ("SpatialTransform", SPATIAL_PARAMS | {"p_scaling": 0}),
    ("SpatialTransform", SPATIAL_PARAMS | {"mode_seg": "nearest", "padding_mode_image": "reflection"}),
    ("SpatialTransform", SPATIAL_PARAMS | {"bg_style_seg_sampling": False, "padding_mode_image": "border"}),
    ("SpatialTransform", SPATIAL_PARAMS | {"align_corners": True}),
]


def assert_matches_smauglab(config, scan, patch=None, outlier_fraction=0):
    image, labels = smauglab_runner.load_normalized_scan(*scan)
    (actual,) = run_augment(config, image, labels, *(["--patch", ",".join(map(str, patch))] if patch else []))
    ((expected, expected_labels),) = smauglab_runner.run_smauglab(config, image, labels, patch=patch)
    # A coordinate halfway between two voxels, within float32 precision, may round to either voxel.
    assert_close(actual.labels, expected_labels, 0, outlier_fraction=1e-4 if "degrees" in str(config) or patch else 0)
    assert_close(
        actual.image,
        expected,
        1e-4,
        outlier_fraction=1e-4 if "'resample': 'nearest'" in str(config) else outlier_fraction,
    )


@pytest.mark.parametrize("scan", SCANS, ids=lambda scan: scan[0])
@pytest.mark.parametrize(("name", "block"), CASES)
def test_transform_matches_smauglab(name, block, scan):
    assert_matches_smauglab(
        make_single_transform_config(name, block), scan, (48, 60, 41) if name == "SpatialTransform" else None
    )


@pytest.mark.parametrize("order", ["registry", "config"])
def test_transform_chain_matches_smauglab(order):
    names = ["RandomBiasFieldGPU", "RandomGammaGPU", "RandomScharrGPU", "RandomLowResTransformGPU", "RandomSqrtGPU"]
    blocks = {name: {"p": 1} | dict(CASES)[name] for name in [*names, "RandomFlipTransformGPU"]}
    # After resampling, two voxels have the minimum value; the square root amplifies their 1-ulp difference to 1e-4.
    assert_matches_smauglab({"GPU": blocks, "pipeline": {"order": order}}, SCANS[0], outlier_fraction=5e-6)


def test_acquisition_transform_matches_smauglab_on_each_axis():
    image, labels = smauglab_runner.load_normalized_scan(*SCANS[0])
    config = make_single_transform_config("RandomAcqTransformGPU", {"scale": [0.4, 0.4]})
    images_by_scale = {
        tuple(result.params["scale"]): result.image for result in run_augment(config, image, labels, sample_count=16)
    }
    matches = [
        [np.abs(actual - expected).max() < 1e-4 * np.ptp(expected) for actual in images_by_scale.values()]
        for expected, _ in smauglab_runner.run_smauglab(config, image, labels, 16)
    ]
    assert np.any(matches, 0).tolist() == [True] * 3
    assert np.any(matches, 1).all()


@pytest.mark.parametrize("block", [{}, {"zscore_io": "never", "sigma": 0.8}])
def test_domain_transfer_matches_smauglab(tmp_path, block):
    image, labels = smauglab_runner.load_normalized_scan(*SCANS[0])
    labels = np.searchsorted([0, 100, 200], labels)
    curves = np.random.default_rng(0).random((4, 64))
    np.savez(tmp_path / "bank.npz", labels=["A", "B"], L=64, num_classes=4, A__B=curves)
    config = make_single_transform_config(
        "RandomDomainTransferGPU",
        {"bank_path": str(tmp_path / "bank.npz"), "source_label": "A", "targets": ["B"]} | block,
    )
    assert_close(
        run_augment(config, image, labels)[0].image, next(smauglab_runner.run_smauglab(config, image, labels))[0], 1e-4
    )


CT_INTENSITY_PROPERTIES = {"mean": 80.0, "std": 140.0, "percentile_00_5": -200.0, "percentile_99_5": 900.0}


@pytest.mark.parametrize(
    ("scheme", "block", "normalization_class"),
    [
        ("Zscore", {}, nnunet.ZScoreNormalization),
        ("MinMax", {}, nnunet.RescaleTo01Normalization),
        ("Percentile", {"clip_range": [-200, 900], "mean": 80, "std": 140}, nnunet.CTNormalization),
    ],
)
def test_normalizations_match_nnunet(scheme, block, normalization_class):
    image = load_volume(get_data_path("volumes/abdomen-ct/image.nii.gz")).astype(np.float32)
    expected = normalization_class(use_mask_for_norm=False, intensityproperties=CT_INTENSITY_PROPERTIES).run(
        image.copy()
    )
    assert_close(
        run_augment(make_single_transform_config(f"{scheme}NormalizationGPU", block), image)[0].image, expected, 1e-6
    )
