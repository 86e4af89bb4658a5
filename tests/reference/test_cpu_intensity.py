"""Compares the CPU section's intensity and artifact transforms with reference implementations."""

import numpy as np
import pytest
from scipy import stats

from support import reference_ops
from support.program import make_single_transform_config, run_augment, sample_traces
from support.samples import SHAPE, assert_close, make_test_volume
from support.streams import RandomStream, generate_noise

IMAGE, LABELS = make_test_volume()
TWO_CHANNEL_IMAGE = np.stack([IMAGE, 4 * make_test_volume(seed=1)[0][::-1]])
UNSYNCHRONIZED_CHANNELS = {"synchronize_channels": False}
GAMMA_PARAMS = UNSYNCHRONIZED_CHANNELS | {
    "gamma": [0.5, 2],
    "p_invert_image": 0.5,
    "p_retain_stats": 0.5,
    "p_per_channel": 1,
}


@pytest.mark.parametrize("retain_stats", [False, True])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("LaplaceConv", lambda volume: reference_ops.apply_laplace(volume, "constant")),
        ("ScharrConv", lambda volume: reference_ops.apply_scharr(volume, "constant", True)),
        (
            "HistogramEqual",
            lambda volume: reference_ops.equalize_histogram(
                volume, (np.ceil(256 * reference_ops.normalize_min_max(volume)) - 1).clip(0).astype(int)
            ),
        ),
        *[
            (name, lambda volume, function=function: function(reference_ops.normalize_min_max(volume, 1e-5)))
            for name, function in reference_ops.POINTWISE_FUNCTIONS.items()
        ],
    ],
)
def test_filter_changes_only_first_channel(name, formula, retain_stats):
    (result,) = run_augment(
        make_single_transform_config(f"{name}Transform", {"retain_stats": retain_stats}), TWO_CHANNEL_IMAGE
    )
    assert_close(
        result.image[0],
        reference_ops.restore_statistics(formula(IMAGE), IMAGE) if retain_stats else formula(IMAGE),
        1e-4,
        2e-4,
    )
    assert np.array_equal(result.image[1], TWO_CHANNEL_IMAGE[1])


def test_equalization_preserves_linear_ramp():
    ramp = np.arange(256.0).reshape(4, 8, 8)
    assert_close(run_augment(make_single_transform_config("HistogramEqualTransform"), ramp)[0].image, ramp)


def test_z_score_matches_reference():
    assert_close(
        run_augment(make_single_transform_config("ZscoreNormalization"), IMAGE)[0].image,
        stats.zscore(IMAGE, None, ddof=1),
        1e-6,
    )
    assert (run_augment(make_single_transform_config("ZscoreNormalization"), np.full(SHAPE, 3))[0].image == 3).all()


def apply_gamma(volume, params):
    sign = -1 if params["inverted"] else 1
    output = sign * reference_ops.apply_gamma(sign * volume, params["gamma"])
    return reference_ops.restore_statistics(output, volume) if params["retain_stats"] else output


def apply_contrast(volume, params):
    return volume.mean() + params["factor"] * (volume - volume.mean())


def simulate_low_resolution(volume, params):
    assert params["scale"][1] == 1
    for axis, (extent, scale) in enumerate(zip(SHAPE, params["scale"], strict=True)):
        volume = reference_ops.resize_linear(
            reference_ops.resize_nearest(volume, axis, max(1, round(extent * scale))), axis, extent
        )
    return volume


@pytest.mark.parametrize(
    ("name", "block", "formula"),
    [
        ("GaussianNoise", {}, lambda volume, params: volume + params["std"] * generate_noise(params["key"], SHAPE)),
        (
            "GaussianBlur",
            {},
            lambda volume, params: reference_ops.apply_gaussian_blur(
                volume, params["sigma"], lambda sigma: int(3 * sigma + 0.25)
            ),
        ),
        (
            "MultiplicativeBrightness",
            UNSYNCHRONIZED_CHANNELS | {"multiplier_range": [0.5, 2]},
            lambda volume, params: volume * params["factor"],
        ),
        ("Contrast", UNSYNCHRONIZED_CHANNELS | {"contrast_range": [0.5, 2], "preserve_range": False}, apply_contrast),
        (
            "Contrast",
            UNSYNCHRONIZED_CHANNELS | {"contrast_range": [1.5, 2], "preserve_range": True},
            lambda volume, params: apply_contrast(volume, params).clip(volume.min(), volume.max()),
        ),
        ("Gamma", GAMMA_PARAMS, apply_gamma),
        ("InvertedGamma", {}, apply_gamma),
        (
            "SimulateLowResolution",
            UNSYNCHRONIZED_CHANNELS | {"scale": [0.01, 1], "synchronize_axes": False, "ignore_axes": [1]},
            simulate_low_resolution,
        ),
    ],
)
def test_transform_matches_reference_on_every_channel(name, block, formula):
    for result in run_augment(
        make_single_transform_config(f"{name}Transform", block), TWO_CHANNEL_IMAGE, LABELS, sample_count=4
    ):
        assert np.array_equal(result.labels, LABELS)
        for volume, actual, params in zip(TWO_CHANNEL_IMAGE, result.image, result.params["channels"], strict=True):
            assert_close(actual, formula(volume, params), 2e-5)


def test_split_range_samples_below_one_with_probability_half():
    config = make_single_transform_config(
        "MultiplicativeBrightnessTransform", UNSYNCHRONIZED_CHANNELS | {"multiplier_range": [0.9, 3]}
    )
    factors = [
        trace["transforms"][0]["params"]["channels"][0]["factor"] for trace in sample_traces(config, sample_count=1000)
    ]
    assert stats.kstest(factors, lambda x: np.interp(x, [0.9, 1, 3], [0, 0.5, 1])).pvalue > 1e-3


def test_synchronized_channels_and_axes_share_sigma():
    (result,) = run_augment(
        make_single_transform_config("GaussianBlurTransform", {"synchronize_channels": True, "synchronize_axes": True}),
        TWO_CHANNEL_IMAGE,
    )
    assert len({sigma for channel in result.params["channels"] for sigma in channel["sigma"]}) == 1


def compute_spectrum(volume):
    return np.fft.fftshift(np.fft.fftn(volume))


def invert_spectrum(k_space):
    return np.fft.ifftn(np.fft.ifftshift(k_space)).real


def apply_motion(volume, params):
    k_space, extent = compute_spectrum(volume), SHAPE[2]
    for movement, k_space_lines in zip(
        params, [slice(int(extent * params[0]["time"])), slice(int(extent * params[1]["time"]), extent)], strict=True
    ):
        coordinates = (
            reference_ops.make_index_grid(SHAPE) @ reference_ops.make_euler_rotation(movement["degrees"]).T
            + movement["translation"]
        )
        k_space[..., k_space_lines] = compute_spectrum(reference_ops.interpolate_with_min_fill(volume, coordinates))[
            ..., k_space_lines
        ]
    return invert_spectrum(k_space)


def apply_ghosting(volume, params):
    k_space = np.moveaxis(compute_spectrum(volume), params["axis"], 0)
    center_plane = k_space[len(k_space) // 2].copy()
    k_space[:: params["ghosts"]] *= 1 - params["intensity"]
    k_space[len(k_space) // 2] = center_plane
    return invert_spectrum(np.moveaxis(k_space, 0, params["axis"]))


def apply_spike(volume, params):
    k_space = compute_spectrum(volume)
    k_space[tuple(np.multiply(params["position"], SHAPE).astype(int))] += params["intensity"] * np.abs(k_space).max()
    return invert_spectrum(k_space)


def apply_swap(volume, params):
    stream, output = RandomStream(params["key"]), volume.copy()

    def sample_cube():
        return tuple(slice(start, start + 15) for start in [stream.sample_integer(0, extent - 16) for extent in SHAPE])

    for _ in range(100):
        first_cube, second_cube = sample_cube(), sample_cube()
        while second_cube == first_cube:
            second_cube = sample_cube()
        output[second_cube], output[first_cube] = output[first_cube].copy(), output[second_cube].copy()
    return output


ARTIFACTS = {
    "motion": apply_motion,
    "ghosting": apply_ghosting,
    "spike": apply_spike,
    "bias_field": lambda volume, params: volume * reference_ops.make_polynomial_field(SHAPE, params["coefficients"], 3),
    "blur": lambda volume, params: reference_ops.apply_gaussian_blur(
        volume, params["sigma"], lambda sigma: int(4 * sigma + 0.5), "reflect"
    ),
    "noise": lambda volume, params: (
        volume + params["channels"][0]["std"] * generate_noise(params["channels"][0]["key"], SHAPE)
    ),
    "swap": apply_swap,
}


@pytest.mark.parametrize("name", ARTIFACTS)
def test_artifact_matches_reference(name):
    for result in run_augment(
        make_single_transform_config("ArtifactTransform", {name: True}), IMAGE, LABELS, sample_count=5
    ):
        assert_close(result.image, ARTIFACTS[name](IMAGE, result.params[name]), 5e-5)
        assert np.array_equal(result.labels, LABELS)


def test_random_pick_applies_one_enabled_artifact():
    traces = sample_traces(
        make_single_transform_config("ArtifactTransform", {"spike": True, "blur": True, "random_pick": True}),
        sample_count=20,
    )
    assert {tuple(trace["transforms"][0]["params"]) for trace in traces} == {("spike",), ("blur",)}


@pytest.mark.parametrize("is_label_channel", [True, False])
def test_second_channel_is_skipped_when_it_holds_labels(is_label_channel):
    (result,) = run_augment(
        make_single_transform_config(
            "ArtifactTransform", {"ghosting": True, "second_channel_is_labels": is_label_channel}
        ),
        TWO_CHANNEL_IMAGE,
    )
    assert_close(
        result.image[1],
        TWO_CHANNEL_IMAGE[1] if is_label_channel else apply_ghosting(TWO_CHANNEL_IMAGE[1], result.params["ghosting"]),
    )


@pytest.mark.parametrize("shape", [(14, 40, 40), (16, 15, 16)])
def test_swap_skips_volume_smaller_than_two_cubes(shape):
    image, _ = make_test_volume(shape)
    assert np.array_equal(
        run_augment(make_single_transform_config("ArtifactTransform", {"swap": True}), image)[0].image, image
    )
