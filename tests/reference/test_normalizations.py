"""Tests the six normalizations and pipeline.retain_stats."""

import numpy as np
import pytest

from support.program import make_single_transform_config, run_augment
from support.samples import assert_close, make_test_volume

IMAGE, LABELS = make_test_volume()
IMAGE = (IMAGE + 1).astype(np.float32).astype(float)
IMAGE[:, :, -5:] = 0
STATISTICS_MASKS = {"all": IMAGE == IMAGE, "seg": LABELS > 0, "nonzero": np.abs(IMAGE) > 1e-6}
NORMALIZATION_SCHEMES = ["Zscore", "MinMax", "Percentile", "RobustZscore", "MaxScale", "MeanScale"]


def compute_clipped_z_score(volume, sample_values, clip_bounds):
    return (volume.clip(*clip_bounds) - sample_values.clip(*clip_bounds).mean()) / sample_values.clip(
        *clip_bounds
    ).std()


def compute_clipped_min_max(volume, sample_values):
    lower_bound, upper_bound = np.quantile(sample_values, [0.02, 0.9])
    return (volume.clip(lower_bound, upper_bound) - lower_bound) / (upper_bound - lower_bound) * 4 - 1


def compute_quantile_range(sample_values, lower_quantile, upper_quantile):
    return np.quantile(sample_values, upper_quantile) - np.quantile(sample_values, lower_quantile)


CASES = [
    ("Zscore", {}, lambda volume, sample_values: (volume - sample_values.mean()) / sample_values.std()),
    ("MinMax", {}, lambda volume, sample_values: (volume - sample_values.min()) / np.ptp(sample_values)),
    ("MinMax", {"out_range": [-1, 3], "clip_percentiles": [0.02, 0.9]}, compute_clipped_min_max),
    (
        "Percentile",
        {},
        lambda volume, sample_values: compute_clipped_z_score(
            volume, sample_values, np.quantile(sample_values, [0.005, 0.995])
        ),
    ),
    (
        "Percentile",
        {"clip_range": [0.5, 3]},
        lambda volume, sample_values: compute_clipped_z_score(volume, sample_values, (0.5, 3)),
    ),
    ("Percentile", {"clip_range": [0.5, 3], "mean": 1, "std": -2}, lambda volume, _: (volume.clip(0.5, 3) - 1) / -2),
    (
        "RobustZscore",
        {},
        lambda volume, sample_values: (
            (volume - np.median(sample_values)) / compute_quantile_range(sample_values, 0.25, 0.75) * 1.34898
        ),
    ),
    (
        "RobustZscore",
        {"percentiles": [0.1, 0.8], "unit_variance": False},
        lambda volume, sample_values: (
            (volume - np.median(sample_values)) / compute_quantile_range(sample_values, 0.1, 0.8)
        ),
    ),
    (
        "RobustZscore",
        {"spread": "mad"},
        lambda volume, sample_values: (
            (volume - np.median(sample_values)) / np.median(abs(sample_values - np.median(sample_values))) * 0.67449
        ),
    ),
    ("MaxScale", {}, lambda volume, sample_values: volume / abs(sample_values).max()),
    ("MaxScale", {"percentile": 0.9}, lambda volume, sample_values: volume / np.quantile(abs(sample_values), 0.9)),
    (
        "MaxScale",
        {"percentile": 0.7, "use_abs": False},
        lambda volume, sample_values: volume / np.quantile(sample_values, 0.7),
    ),
    ("MeanScale", {}, lambda volume, sample_values: volume / sample_values.mean()),
]


def run_normalization(scheme, image, labels=None, **block):
    return run_augment(make_single_transform_config(f"{scheme}NormalizationGPU", block), image, labels)[0]


@pytest.mark.parametrize("stats_from", STATISTICS_MASKS)
@pytest.mark.parametrize(("scheme", "block", "formula"), CASES)
def test_normalization_matches_formula(scheme, block, formula, stats_from):
    result = run_normalization(scheme, IMAGE, LABELS, stats_from=stats_from, **block)
    assert_close(result.image, formula(IMAGE, IMAGE[STATISTICS_MASKS[stats_from]]), 2e-6)
    assert result.trace["normalization"] == f"{scheme}NormalizationGPU"
    measurements = result.transform_trace["measured"]
    clipped_image = IMAGE.clip(*measurements["clip"] or (None, None))
    assert_close(
        result.image, (clipped_image - measurements["centre"]) / measurements["scale"] + measurements["offset"], 2e-6
    )


@pytest.mark.parametrize("scheme", NORMALIZATION_SCHEMES)
def test_constant_volume_is_unchanged(scheme):
    result = run_normalization(scheme, np.full((9, 10, 11), -2.709))
    assert (result.image == np.float32(-2.709)).all()
    assert result.trace["normalization"] is None
    assert result.transform_trace["outcome"] == "declined: the patch is constant"


@pytest.mark.parametrize("scheme", NORMALIZATION_SCHEMES[:4])
def test_constant_statistics_region_skips_normalization(scheme):
    image = np.where(LABELS > 0, 3, IMAGE)
    result = run_normalization(scheme, image, LABELS, stats_from="seg")
    assert np.array_equal(result.image, image)
    assert result.trace["normalization"] is None


@pytest.mark.parametrize("labels", [None, 0 * LABELS])
def test_empty_statistics_region_uses_all_voxels(labels):
    assert_close(run_normalization("MeanScale", IMAGE, labels, stats_from="seg").image, IMAGE / IMAGE.mean())


def test_mean_scale_skips_zero_mean_and_divides_by_signed_mean():
    assert (
        run_normalization("MeanScale", IMAGE - IMAGE.mean())
        .transform_trace["outcome"]
        .startswith("declined: the scale is too small")
    )
    assert_close(run_normalization("MeanScale", -IMAGE).image, IMAGE / IMAGE[STATISTICS_MASKS["nonzero"]].mean())


def test_robust_z_score_tolerates_outlier():
    image = IMAGE.copy()
    image[3, 3, 3] = 1e4
    expected = (image - np.median(image)) / compute_quantile_range(image, 0.25, 0.75) * 1.34898
    assert np.allclose(run_normalization("RobustZscore", image).image, expected, atol=1e-5, rtol=1e-6)


def test_in_seg_restricts_normalization_to_foreground():
    expected = np.where(LABELS > 0, IMAGE / IMAGE.max(), IMAGE)
    assert_close(run_normalization("MaxScale", IMAGE, LABELS, in_seg=1).image, expected)


def compute_statistics(values):
    lower_percentile, upper_percentile = np.percentile(values, [5, 90])
    return {"mean": values.mean(), "std": values.std(), "p1": lower_percentile, "p99": upper_percentile}


@pytest.mark.parametrize("stats_from", STATISTICS_MASKS)
def test_retain_stats_matches_two_target_statistics(stats_from):
    retain_stats = {
        "percentiles": [5, 90],
        "std_scale": [0.5, 2],
        "percentile_scale": [0.8, 1.2],
        "stats_from": stats_from,
    }
    config = make_single_transform_config("RandomExpGPU") | {"pipeline": {"retain_stats": retain_stats}}
    input_statistics = compute_statistics(IMAGE[STATISTICS_MASKS[stats_from]])
    statistic_pairs = set()
    for result in run_augment(config, IMAGE, LABELS, sample_count=40):
        (params,) = result.trace["retain_stats"]["params"]["channels"]
        target_statistics = input_statistics | {"std": input_statistics["std"] * params["std_scale"]}
        for name, factor in zip(["p1", "p99"], params["percentile_scale"], strict=True):
            target_statistics[name] = input_statistics["mean"] + factor * (
                input_statistics[name] - input_statistics["mean"]
            )
        output_statistics = compute_statistics(result.image[STATISTICS_MASKS[stats_from]])
        for name in params["stats"]:
            assert output_statistics[name] == pytest.approx(target_statistics[name], abs=1e-4)
        assert np.corrcoef(result.image.ravel(), np.exp(IMAGE / np.ptp(IMAGE)).ravel())[0, 1] > 1 - 1e-9
        statistic_pairs.add(frozenset(params["stats"]))
    assert len(statistic_pairs) == 6


def test_retain_stats_skips_near_zero_percentile_range():
    image = np.zeros((12, 12, 12))
    image[0, 0, 0] = 1
    config = make_single_transform_config("RandomBrightnessGPU", {"brightness_range": [2, 2]})
    (result,) = run_augment(config | {"pipeline": {"retain_stats": {"stats": ["p1", "p99"]}}}, image)
    assert np.array_equal(result.image, 2 * image)
