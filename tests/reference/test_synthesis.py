"""Tests the transforms that synthesize an image from its labels: SynthSeg, PALETTE and Redistribute."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from support import reference_ops
from support.program import make_single_transform_config, run_augment
from support.samples import SHAPE, assert_close, make_test_volume
from support.streams import RandomStream, generate_noise, sample_indices

IMAGE, LABELS = make_test_volume()
NO_POSTPROCESSING = {"apply_bias_field": False, "apply_intensity_augmentation": False, "apply_resolution": False}


def render_synthseg(params):
    means, stds = np.zeros((2, 8))
    for label in (0, 1, 2, 7):
        stream = RandomStream(params["class_key"]).derive_child(label)
        upper_bounds = {"black": (0, 0), "dim": (15, 5), None: (250, 30)}[
            params.get("background") if label == 0 else None
        ]
        means[label], stds[label] = stream.sample_uniform(0, upper_bounds[0]), stream.sample_uniform(0, upper_bounds[1])
    expected = means[LABELS] + stds[LABELS] * generate_noise(params["noise_key"], SHAPE)
    expected *= np.exp(params["bias"] * reference_ops.make_smooth_field(params["bias_key"], SHAPE, 0.1))
    expected = reference_ops.apply_gaussian_blur(
        reference_ops.normalize_min_max(expected.clip(0, 300), 1e-7) ** params["gamma"], params["sigma"]
    )
    for axis, (extent, spacing) in enumerate(zip(SHAPE, params["spacing"], strict=True)):
        expected = reference_ops.resize_align_corners(
            reference_ops.resize_nearest(expected, axis, max(1, round(extent / spacing))), axis, extent
        )
    return expected


def test_synthseg_matches_reference():
    results = run_augment(
        make_single_transform_config("RandomSynthSegGPU", {"bias_scale": 0.1}), IMAGE, LABELS, sample_count=24
    )
    assert {result.params.get("background") for result in results} >= {None, "dim"}
    for result in results:
        assert_close(result.image, render_synthseg(result.params), 1e-4)


def test_synthseg_rescales_to_input_range_in_region():
    block = {"bias_scale": 0.1, "in_seg": 1, "mix_prob": 1, "mix_alpha": 0.1}
    (result,) = run_augment(make_single_transform_config("RandomSynthSegGPU", block), IMAGE, LABELS)
    expected = (
        reference_ops.normalize_min_max(
            reference_ops.mix_with_input(IMAGE, render_synthseg(result.params), result.params)
        )
        * np.ptp(IMAGE)
        + IMAGE.min()
    )
    assert_close(result.image, np.where(LABELS > 0, expected, IMAGE), 1e-4)


def test_synthseg_applies_classes_and_prior_tables():
    block = {"generation_labels": [1, 2, 5], "generation_classes": [1, 0, 0], "prior_stds": [0, 0]}
    block["prior_means"] = [[10, 20], [10, 20]]
    (result,) = run_augment(make_single_transform_config("RandomSynthSegGPU", NO_POSTPROCESSING | block), IMAGE, LABELS)
    # Label 0 is unlisted and uses the first entry; label 7 exceeds the maximum, 5, and uses that label's entry.
    assert np.array_equal(result.image, np.where(LABELS <= 1, 20, 10))


@pytest.mark.parametrize(
    "block",
    [
        {"prior_means": [[10, 20, 30, 40]] * 2},
        {"prior_means": [[40, 30, 20, 10]] * 2, "generation_classes": [3, 2, 1, 0]},
    ],
    ids=["columns", "classes"],
)
@pytest.mark.parametrize("present_labels", [(1, 2, 3), (2, 3), (2,), (3,)])
def test_synthseg_prior_is_indexed_by_label(block, present_labels):
    labels = np.resize(present_labels, (3, 4, 5))
    config = make_single_transform_config("RandomSynthSegGPU", NO_POSTPROCESSING | block | {"prior_stds": [0, 0]})
    assert np.array_equal(run_augment(config, labels, labels)[0].image, 10 + 10 * labels)


@pytest.mark.parametrize(
    "block", [{"prior_means": [[1, 2, 3, 4]] * 2}, {"prior_stds": [[1, 2, 3, 4]] * 2}, {"generation_classes": [0] * 4}]
)
def test_synthseg_rejects_label_without_table_entry(block):
    with pytest.raises(AssertionError, match=r"labels 0 to 3, but the labels include 7; .* generation_labels"):
        run_augment(make_single_transform_config("RandomSynthSegGPU", block), IMAGE, LABELS)


@pytest.mark.parametrize("use_completion", [False, True])
@pytest.mark.parametrize("removed_label", [0, 1])
def test_synthseg_rendering_of_label_is_independent_of_other_labels(use_completion, removed_label):
    config = make_single_transform_config(
        "RandomSynthSegGPU", NO_POSTPROCESSING | {"em_label_completion": use_completion, "em_merge_prob": 0}
    )
    # Label 2 is the largest region, and label -1 marks voxels outside the scan.
    labels = np.select([np.indices(SHAPE)[0] == 0, LABELS == 0, LABELS == 2], [-1, 2, 0], LABELS)
    expected, actual = (
        run_augment(config, IMAGE, label_map)[0].image
        for label_map in (labels, np.where(labels == removed_label, 7, labels))
    )
    assert np.array_equal(actual[np.isin(labels, (-1, 2))], expected[np.isin(labels, (-1, 2))])


def test_synthseg_resampling_preserves_edge_position():
    labels = (np.arange(96) >= np.arange(36, 60)[:, None, None]).astype(int).repeat(2, 1) + 1
    block = NO_POSTPROCESSING | {"generation_labels": [1, 2], "prior_means": [[0, 1], [0, 1]], "prior_stds": [0, 0]}
    results = run_augment(
        make_single_transform_config("RandomSynthSegGPU", block | {"apply_resolution": True}),
        labels,
        labels,
        sample_count=150,
    )
    edge_offsets = [
        (result.image - (labels - 1)).sum(2).mean() for result in results if result.params["spacing"][2] > 1
    ]
    assert len(edge_offsets) > 30
    assert abs(np.mean(edge_offsets)) < 0.25


@pytest.mark.parametrize("merge_probability", [0, 1])
def test_synthseg_label_completion_matches_reference(merge_probability):
    block = NO_POSTPROCESSING | {
        "em_label_completion": True,
        "em_background_clusters_range": [3, 3],
        "prior_stds": [0, 0],
    }
    (result,) = run_augment(
        make_single_transform_config("RandomSynthSegGPU", block | {"em_merge_prob": merge_probability}), IMAGE, LABELS
    )
    assert (len(np.unique(result.image)) == 4) == merge_probability
    expected = np.zeros(SHAPE)
    for label in (0, 1, 2, 7):
        cluster_indices = reference_ops.fit_gaussian_mixture(IMAGE[label == LABELS], 2 if label else 3) * (
            1 - merge_probability
        )
        means = [
            RandomStream(result.params["class_key"]).derive_child(label).derive_child(k).sample_uniform(0, 250)
            for k in range(3)
        ]
        expected[label == LABELS] = np.take(means, cluster_indices)
    assert_close(result.image, expected, outlier_fraction=0.003)


def test_cluster_merging_keeps_labels_distinct():
    block = NO_POSTPROCESSING | {"em_label_completion": True, "prior_stds": [0, 0]}
    for result in run_augment(make_single_transform_config("RandomSynthSegGPU", block), IMAGE, LABELS, sample_count=5):
        for first_label, second_label in itertools.combinations((0, 1, 2, 7), 2):
            assert not set(result.image[first_label == LABELS]) & set(result.image[second_label == LABELS])


def test_label_completion_handles_degenerate_regions():
    labels = np.where(np.indices(SHAPE)[0] < 3, -1, LABELS)
    labels[9, 0, 0] = 30
    config = make_single_transform_config(
        "RandomSynthSegGPU", NO_POSTPROCESSING | {"em_label_completion": True, "prior_stds": [0, 0], "em_merge_prob": 0}
    )
    (result,) = run_augment(config, np.where(LABELS == 1, 1e6, IMAGE + 1e3), labels)
    assert len(np.unique(result.image[labels == 1])) == 1
    assert set(result.image[labels == -1]) < set(result.image[labels == 0])
    assert len(np.unique(run_augment(config, IMAGE, np.full(SHAPE, -1))[0].image)) == 1


def test_synthseg_renders_noise_for_empty_labels_and_skips_missing_labels():
    (result,) = run_augment(
        make_single_transform_config("RandomSynthSegGPU", {"generation_labels": [1]}), IMAGE, 0 * LABELS
    )
    assert abs(np.corrcoef(result.image.ravel(), (LABELS == 1).ravel())[0, 1]) < 0.5
    assert 0 <= result.image.min() < result.image.max() <= 1
    assert np.array_equal(run_augment(make_single_transform_config("RandomSynthSegGPU"), IMAGE)[0].image, IMAGE)


def cluster_k_means(volume, params, dark_threshold):
    values = volume.ravel()[sample_indices(params["key"], np.arange(min(volume.size, 40000)), volume.size)]
    values = values[values > dark_threshold][:10000]
    centers = np.linspace(values.min(), values.max(), params["clusters"])
    for _ in range(10):
        assignments = np.abs(values[:, None] - centers).argmin(1)
        centers = np.array(
            [values[assignments == k].mean() if k in assignments else center for k, center in enumerate(centers)]
        )
    return np.abs(volume[..., None] - centers).argmin(-1)


def partition_voronoi(regions, foreground_mask, key):
    cell_indices, sample_counter, cell_count = np.zeros_like(regions), itertools.count(), 0
    for region in np.unique(regions[foreground_mask]):
        stream, candidate_voxels = (
            RandomStream(key).derive_child(region),
            np.argwhere(foreground_mask & (regions == region)),
        )
        seed_count, seed_indices = 1 if stream.sample_bernoulli(0.4) else stream.sample_choice(range(2, 11)), {}
        while len(seed_indices) < min(seed_count, len(candidate_voxels)):
            seed_indices[int(sample_indices(key, next(sample_counter), len(candidate_voxels)))] = None
        distances = np.square(np.argwhere(regions == region)[:, None] - candidate_voxels[list(seed_indices)]).sum(-1)
        cell_indices[regions == region] = cell_count + distances.argmin(1)
        cell_count += len(seed_indices)
    return cell_indices


def remap_intensities(values, stream):
    sign, target_mean = -1 if stream.sample_bernoulli(0.5) else 1, stream.sample_uniform()
    return (target_mean + sign * stream.sample_uniform(0.5, 2) * (values - values.mean())).clip(0, 1)


def render_palette(params, dark_threshold, blend_strength=1.0):
    volume = reference_ops.normalize_min_max(IMAGE, 1e-7)
    foreground_mask, regions = volume > dark_threshold, None
    for block in params["partitions"]:
        if block["type"] == "kmeans1d":
            regions = cluster_k_means(volume, block, dark_threshold)
        elif block["type"] == "voronoi":
            regions = partition_voronoi(regions, foreground_mask, block["key"])
        else:
            regions = np.zeros(SHAPE, int)
            regions[~foreground_mask] = reference_ops.fit_gaussian_mixture(
                volume[~foreground_mask], block["background_classes"]
            )
            regions[foreground_mask] = (
                reference_ops.fit_gaussian_mixture(volume[foreground_mask], 3) + regions.max() + 1
            )
    output = np.zeros(SHAPE)
    for region in np.unique(regions[foreground_mask]):
        region_mask = foreground_mask & (regions == region)
        output[region_mask] = remap_intensities(
            volume[region_mask], RandomStream(params["region_key"]).derive_child(region)
        )
    output = reference_ops.apply_gaussian_blur(output, params["blur"][0])
    for label in (1, 2, 7):
        stream, region_mask = RandomStream(params["label_key"]).derive_child(label), label == LABELS
        if stream.sample_bernoulli(0.5):
            output[region_mask] += stream.sample_uniform(blend_strength, blend_strength) * (
                remap_intensities(output[region_mask], stream) - output[region_mask]
            )
    output = reference_ops.mix_with_input(volume, reference_ops.apply_gaussian_blur(output, params["blur"][1]), params)
    return foreground_mask * (output - output[foreground_mask].mean()) / np.sqrt(output[foreground_mask].var() + 1e-7)


def test_palette_matches_reference():
    results = run_augment(
        make_single_transform_config("RandomPaletteGPU", {"dark_threshold": 0.2, "mix_prob": 0.3}),
        IMAGE,
        LABELS,
        sample_count=20,
    )
    assert {len(result.params["partitions"]) for result in results} == {1, 2}
    foreground_mask = reference_ops.normalize_min_max(IMAGE) > 0.2
    for result in results:
        assert_close(result.image, render_palette(result.params, 0.2), 1e-4)
        assert not result.image[~foreground_mask].any()
        assert (result.image[foreground_mask].mean(), result.image[foreground_mask].std()) == pytest.approx(
            (0, 1), abs=1e-4
        )


def test_composed_palette_refines_after_skipped_clustering():
    block = {"initial_partitioner": {"type": "kmeans1d", "skip_prob": 0.5}, "overlay": {"blend_strength": 0.4}}
    for result in run_augment(
        make_single_transform_config("PaletteSynthesisGPU", block), IMAGE, LABELS, sample_count=8
    ):
        assert [partition["type"] for partition in result.params["partitions"]] == ["kmeans1d", "voronoi"]
        assert_close(result.image, render_palette(result.params, 0.01, 0.4), 1e-4)


def test_composed_palette_with_mixture_matches_reference():
    block = {"initial_partitioner": {"type": "em_gmm"}, "refinement_partitioners": [{"type": "identity"}]}
    block |= {"blur_sigmas_pre": [], "blur_sigmas_post": [], "dark_threshold": 0.2}
    for result in run_augment(
        make_single_transform_config("PaletteSynthesisGPU", block), IMAGE, LABELS, sample_count=3
    ):
        assert_close(result.image, render_palette(result.params, 0.2), 5e-3, outlier_fraction=0.005)


@pytest.mark.parametrize("name", ["RandomPaletteGPU", "PaletteSynthesisGPU"])
def test_palette_maps_constant_patch_to_zero(name):
    assert not run_augment(make_single_transform_config(name), np.full(SHAPE, 5), LABELS)[0].image.any()


def sum_region_gaussians(volume, labels, params, is_gpu_section):
    gaussian_sum, ddof = np.zeros(volume.shape), 0 if is_gpu_section else 1
    structure = ndimage.generate_binary_structure(3, 3 if is_gpu_section else 1)
    for label in np.unique(labels) if is_gpu_section else np.unique(labels[labels != 0]):
        stream, region_mask = RandomStream(params["key"]).derive_child(label), labels == label
        ring_values = volume[ndimage.binary_dilation(region_mask, structure, params["ring"]) & ~region_mask]
        amplitude, center = stream.sample_uniform(-1, 1), volume[region_mask].mean()
        contrast = (
            0.4
            * abs(center - ring_values.mean())
            * volume[region_mask].std(ddof=ddof)
            / (ring_values.std(ddof=ddof) + 1e-6)
        )
        width = max(stream.sample_uniform(0, params["base_width"]) + contrast, 0.01) + is_gpu_section * 1e-6
        spatial_weight = (
            reference_ops.apply_gaussian_blur(1.0 * region_mask, params.get("feather", 0)) if params["confined"] else 1
        )
        gaussian_sum += (
            amplitude * spatial_weight * np.exp(-0.5 * ((volume - center) / width) ** 2) / (width * np.sqrt(2 * np.pi))
        )
    return gaussian_sum


GRID_LABELS = np.indices(SHAPE)[1] // 4 * 10 + np.indices(SHAPE)[2] // 5


@pytest.mark.parametrize(
    ("block", "labels"),
    [
        ({"confine_prob": 0.5}, LABELS),
        ({"confine_prob": 0.5}, GRID_LABELS),
        ({"in_seg": 0.5, "retain_stats": False, "mix_prob": 0.5}, LABELS),
        ({"confine_prob": 1, "seg_feather": [1, 2]}, LABELS),
    ],
)
def test_redistribute_matches_reference(block, labels):
    volume = reference_ops.normalize_min_max(IMAGE)
    for result in run_augment(
        make_single_transform_config("RandomRedistributeSegGPU", block), IMAGE, labels, sample_count=6
    ):
        expected = reference_ops.mix_with_input(
            IMAGE,
            volume
            + 2 * reference_ops.normalize_min_max(sum_region_gaussians(volume, labels, result.params, True), 1e-6),
            result.params,
        )
        assert_close(
            result.image,
            reference_ops.restore_statistics(expected, IMAGE) if block.get("retain_stats", True) else expected,
            1e-4,
        )


def test_redistribute_treats_each_of_many_components_as_region():
    image = make_test_volume((8, 9, 10))[0]
    labels = np.indices(image.shape).sum(0) % 2
    component_ids = labels * labels.cumsum().reshape(labels.shape)
    block = {"seg_unit": "component", "confine_prob": 1, "retain_stats": False}
    (result,) = run_augment(make_single_transform_config("RandomRedistributeSegGPU", block), image, labels)
    volume = reference_ops.normalize_min_max(image)
    gaussian_sum = sum_region_gaussians(volume, component_ids, result.params, True)
    assert component_ids.max() == 360
    assert_close(result.image, volume + 2 * reference_ops.normalize_min_max(gaussian_sum, 1e-6), 1e-4)


def test_redistribute_rejects_component_count_above_limit():
    labels = np.indices((40, 41, 42)).sum(0) % 2
    config = make_single_transform_config("RandomRedistributeSegGPU", {"seg_unit": "component"})
    with pytest.raises(AssertionError, match=r'34440 connected components, .* set seg_unit to "label"'):
        run_augment(config, labels, labels)


@pytest.mark.parametrize("retain_stats", [True, False])
def test_redistribute_skips_sample_without_foreground(retain_stats):
    (result,) = run_augment(
        make_single_transform_config("RandomRedistributeSegGPU", {"retain_stats": retain_stats}), IMAGE, 0 * LABELS
    )
    assert np.array_equal(result.image, IMAGE)


def test_redistribute_matches_reference_on_large_patch():
    image, labels = make_test_volume((128, 128, 128))
    (result,) = run_augment(
        make_single_transform_config("RandomRedistributeSegGPU", {"retain_stats": False}), image, labels
    )
    volume = reference_ops.normalize_min_max(image)
    assert_close(
        result.image,
        volume + 2 * reference_ops.normalize_min_max(sum_region_gaussians(volume, labels, result.params, True), 1e-6),
        1e-4,
    )


@pytest.mark.parametrize(
    ("classes", "regions"),
    [
        (None, np.where(GRID_LABELS == 0, -1, LABELS)),
        ([7, [1, 2]], np.select([LABELS == 7, LABELS > 0], [1, 2]) * (GRID_LABELS > 0)),
    ],
)
def test_cpu_redistribute_matches_reference(classes, regions):
    volume, config = (
        reference_ops.normalize_min_max(IMAGE),
        make_single_transform_config("RedistributeTransform", {"confine_prob": 0.5, "classes": classes}),
    )
    for result in run_augment(config, IMAGE, np.where(GRID_LABELS == 0, -1, LABELS), sample_count=6):
        gaussian_sum = sum_region_gaussians(volume, regions, result.params, False)
        assert_close(result.image, volume + 2 * gaussian_sum / (np.abs(gaussian_sum).max() + 1e-6), 1e-4)
        if result.params["confined"]:
            assert_close(result.image[regions == 0], volume[regions == 0], 1e-6)


@pytest.mark.parametrize("name", ["RandomSynthSegGPU", "RandomRedistributeSegGPU"])
def test_merging_labels_changes_output(name):
    separate_output, merged_output = (
        run_augment(make_single_transform_config(name), IMAGE, labels)[0].image
        for labels in (LABELS, LABELS.clip(0, 2))
    )
    assert np.abs(separate_output - merged_output).max() > 0.01


def test_blur_supports_kernel_longer_than_axis():
    image, labels = make_test_volume((4, 5, 30))
    (result,) = run_augment(make_single_transform_config("GaussianBlurTransform", {"blur_sigma": 6}), image, labels)
    assert_close(result.image, reference_ops.apply_gaussian_blur(image, 6), 1e-4)
