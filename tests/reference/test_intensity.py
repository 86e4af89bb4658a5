"""Compares the GPU section's intensity transforms with their formulas, using the parameters in the trace."""

import numpy as np
import pytest
from scipy import ndimage, stats

from support import reference_ops
from support.program import make_single_transform_config, run_augment
from support.samples import assert_close, make_test_volume
from support.streams import generate_noise

IMAGE, LABELS = make_test_volume()
TWO_CHANNEL_IMAGE = np.stack([IMAGE, 40 * make_test_volume(seed=1)[0][::-1] + 100])


def apply_three_tap_blur(volume, params):
    return reference_ops.apply_gaussian_blur(volume, params["sigma"], radius=lambda _: 1)


def apply_random_convolution(volume, params):
    return ndimage.correlate(volume, np.reshape(params["weights"], [params["size"]] * 3), mode="mirror")


def equalize_histogram(volume, _):
    float32_volume = volume.astype(np.float32)
    return reference_ops.equalize_histogram(
        volume, np.clip((float32_volume - float32_volume.min()) / (np.ptp(float32_volume) / 256), 0, 255).astype(int)
    )


def make_bias_field_formula(order, power):
    return lambda volume, params: (
        volume * reference_ops.make_polynomial_field(volume.shape, params["coefficients"], order) ** power
    )


MIX_CASES = [
    ("Inverse", {}, lambda volume, _: volume.max() - volume),
    ("HistogramEqualization", {}, equalize_histogram),
    *[
        (name, {}, lambda volume, _, function=function: function(reference_ops.normalize_min_max(volume, 1e-5)))
        for name, function in reference_ops.POINTWISE_FUNCTIONS.items()
    ],
    ("Laplace", {}, lambda volume, _: reference_ops.apply_laplace(volume, "mirror")),
    ("Laplace", {"absolute": True}, lambda volume, _: reference_ops.apply_laplace(volume, "mirror")),
    ("Scharr", {"retain_stats": False}, lambda volume, _: reference_ops.apply_scharr(volume, "mirror", True)),
    (
        "Scharr",
        {"retain_stats": False, "absolute": False},
        lambda volume, _: reference_ops.apply_scharr(volume, "mirror", False),
    ),
    ("GaussianBlur", {"sigma": 3}, apply_three_tap_blur),
    ("GaussianBlur", {"sigma": 1e6}, lambda volume, _: ndimage.uniform_filter(volume, 3, mode="mirror")),
    (
        "UnsharpMask",
        {},
        lambda volume, params: volume + params["amount"] * (volume - apply_three_tap_blur(volume, params)),
    ),
    *[("RandConv", {"kernel_sizes": [size]}, apply_random_convolution) for size in (1, 3, 5, 7, 9)],
    ("BiasField", {}, make_bias_field_formula(3, 1)),
    ("BiasField", {"order": 5, "coefficients": [-0.1, 0.2], "invert": True}, make_bias_field_formula(5, -1)),
]
RETAIN_STATS_CASES = [
    ("Contrast", {}, lambda volume, params: volume.mean() + params["factor"] * (volume - volume.mean())),
    ("Gamma", {"gamma_range": [0.3, 3]}, lambda volume, params: reference_ops.apply_gamma(volume, params["gamma"])),
    ("InvGamma", {}, lambda volume, params: -reference_ops.apply_gamma(-volume, params["gamma"])),
    ("Clamp", {"max_clamp_amount": 0.3}, lambda volume, params: volume.clip(*np.quantile(volume, params["quantiles"]))),
]
BASIC_CASES = [
    ("Brightness", {}, lambda volume, params: params["factor"] * volume),
    (
        "GaussianNoise",
        {"mean": 0.5},
        lambda volume, params: volume + 0.5 + params["std"] * generate_noise(params["key"], volume.shape),
    ),
]


def assert_matches_formula(name, block, formula):
    results = run_augment(
        make_single_transform_config(f"Random{name}GPU", block | {"apply_to_channel": [0, 1]}),
        TWO_CHANNEL_IMAGE,
        LABELS,
        sample_count=3,
    )
    for result in results:
        assert np.array_equal(result.labels, LABELS)
        for volume, actual, params in zip(
            TWO_CHANNEL_IMAGE.astype(np.float32), result.image, result.params["channels"], strict=True
        ):
            volume = volume.astype(float)
            output = reference_ops.mix_with_input(volume, formula(volume, params), params)
            assert ("mix" in params) == ("mix_prob" in block)
            assert_close(
                actual, reference_ops.restore_statistics(output, volume) if block.get("retain_stats") else output, 2e-5
            )


@pytest.mark.parametrize(("name", "block", "formula"), MIX_CASES + RETAIN_STATS_CASES + BASIC_CASES)
def test_transform_matches_formula(name, block, formula):
    assert_matches_formula(name, block, formula)


@pytest.mark.parametrize(("name", "block", "formula"), MIX_CASES)
def test_mix_precedes_statistics_restoration(name, block, formula):
    assert_matches_formula(name, block | {"mix_prob": 1, "mix_alpha": [0.1, 0.4], "retain_stats": True}, formula)


@pytest.mark.parametrize(("name", "block", "formula"), RETAIN_STATS_CASES)
def test_retain_stats_restores_mean_and_std(name, block, formula):
    assert_matches_formula(name, block | {"retain_stats": True}, formula)


def test_transform_applies_once_per_listed_channel():
    (result,) = run_augment(
        make_single_transform_config("RandomBrightnessGPU", {"brightness_range": [2, 2], "apply_to_channel": [0, 0]}),
        TWO_CHANNEL_IMAGE,
    )
    assert np.array_equal(result.image, [4 * IMAGE, TWO_CHANNEL_IMAGE[1].astype(np.float32)])


def test_noise_is_gaussian_and_uncorrelated():
    (result,) = run_augment(make_single_transform_config("RandomGaussianNoiseGPU"), np.zeros((40, 40, 40)))
    z_scores = result.image / result.params["std"]
    assert stats.kstest(z_scores.ravel(), "norm").pvalue > 1e-3
    for axis in range(3):
        assert abs(np.mean(z_scores * np.roll(z_scores, 1, axis))) < 4 / np.sqrt(z_scores.size)


@pytest.mark.parametrize("kernel_size", [1, 3, 7])
def test_random_convolution_has_unit_expected_gain(kernel_size):
    results = run_augment(
        make_single_transform_config("RandomRandConvGPU", {"kernel_sizes": [kernel_size]}),
        np.eye(8)[None].repeat(8, 0),
        sample_count=300,
    )
    gains = [np.sum(np.square(result.params["weights"])) for result in results]
    assert abs(np.mean(gains) - 1) < 4 * np.sqrt(2 / kernel_size**3 / len(gains))


def test_filters_match_impulse_constant_and_ramp_responses():
    impulse = np.zeros((9, 9, 9))
    impulse[4, 4, 4] = 1
    constant_volume = np.full((5, 6, 7), -2.75)
    for name in ("RandomGaussianBlurGPU", "RandomUnsharpMaskGPU", "GaussianBlurTransform"):
        assert ndimage.center_of_mass(
            run_augment(make_single_transform_config(name), impulse)[0].image
        ) == pytest.approx((4, 4, 4), abs=1e-5)
        assert np.array_equal(
            run_augment(make_single_transform_config(name), constant_volume)[0].image, constant_volume
        )
    for name in ("RandomScharrGPU", "RandomLaplaceGPU"):
        assert not run_augment(make_single_transform_config(name, {"retain_stats": False}), constant_volume)[
            0
        ].image.any()
    signed_scharr_config = make_single_transform_config("RandomScharrGPU", {"retain_stats": False, "absolute": False})
    for ramp in np.indices((5, 6, 7)):
        assert (run_augment(signed_scharr_config, ramp)[0].image[1:-1, 1:-1, 1:-1] == 2 * 16 * 16).all()


def test_legacy_inverse_restores_statistics_before_mixing():
    (result,) = run_augment(
        make_single_transform_config("RandomInverseGPU", {"mix_prob": 1, "retain_stats": True}), IMAGE
    )
    assert_close(
        result.image,
        reference_ops.mix_with_input(
            IMAGE, reference_ops.restore_statistics(IMAGE.max() - IMAGE, IMAGE), result.params
        ),
    )


def test_retain_stats_skips_constant_result():
    (result,) = run_augment(
        make_single_transform_config("RandomInverseGPU", {"mix_prob": 1, "mix_alpha": 0.5, "retain_stats": True}), IMAGE
    )
    assert np.array_equal(result.image, IMAGE)
    assert result.transform_trace["outcome"].startswith("declined: the result was flat")


def test_non_finite_result_is_discarded_per_channel():
    image = np.stack([IMAGE, 1e37 * IMAGE]).astype(np.float32)
    block = {"brightness_range": [1024, 1024], "apply_to_channel": [0, 1]}
    (result,) = run_augment(make_single_transform_config("RandomBrightnessGPU", block), image)
    assert np.array_equal(result.image, [1024 * image[0], image[1]])
    assert [channel["outcome"] for channel in result.transform_trace["by_channel"]] == [
        "applied",
        "declined: the result was not finite",
    ]


@pytest.mark.parametrize(
    "block",
    [
        {},
        {"apply_to_channel": [0, 1], "n_layers": 2, "interm_channels": 3, "kernel_sizes": [5]},
        {"out_norm": "none", "padding_mode": "zeros", "negative_slope": 0.3, "n_layers": 3},
    ],
)
def test_gin_matches_reference(block):
    channel_count = len(block.get("apply_to_channel", [0]))
    mode = "constant" if "padding_mode" in block else "mirror"
    for result in run_augment(make_single_transform_config("RandomGINGPU", block), TWO_CHANNEL_IMAGE, sample_count=3):
        layers, alpha = result.params["layers"], result.params["alpha"]
        assert len(layers) == block.get("n_layers", 4)
        activations = TWO_CHANNEL_IMAGE[:channel_count]
        for layer in layers:
            kernels = np.reshape(layer["weights"], [-1, len(activations)] + [layer["size"]] * 3)
            activations = np.array(
                [
                    sum(
                        ndimage.correlate(channel, kernel, mode=mode)
                        for channel, kernel in zip(activations, output_kernels, strict=True)
                    )
                    + bias
                    for output_kernels, bias in zip(kernels, layer["biases"], strict=True)
                ]
            )
            if layer is not layers[-1]:
                activations = np.where(activations > 0, activations, block.get("negative_slope", 0.01) * activations)
        expected = alpha * activations + (1 - alpha) * TWO_CHANNEL_IMAGE[:channel_count]
        if "out_norm" not in block:
            expected *= np.linalg.norm(TWO_CHANNEL_IMAGE[:channel_count]) / (np.linalg.norm(expected) + 1e-5)
        assert_close(result.image[:channel_count], expected)


def test_gin_preserves_norm_when_squares_overflow_float16():
    (result,) = run_augment(make_single_transform_config("RandomGINGPU"), 3000 * IMAGE)
    assert np.linalg.norm(result.image) == pytest.approx(np.linalg.norm(3000 * IMAGE), rel=1e-5)
