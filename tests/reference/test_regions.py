"""Tests region selection in both config dialects. Doubling an all-ones image gives the mask plus 1."""

import numpy as np
import pytest
from scipy import ndimage

from support import reference_ops
from support.program import (
    load_volume,
    make_single_transform_config,
    run_augment,
    run_cli,
    sample_traces,
    save_volume,
    write_json,
)
from support.samples import assert_close, make_test_volume
from support.streams import RandomStream

IMAGE, LABELS = make_test_volume()
ONES = np.ones_like(IMAGE)


def make_doubling_config(**overrides):
    return make_single_transform_config("RandomBrightnessGPU", {"brightness_range": [2, 2]} | overrides)


def select_regions(params, region_ids, probability):
    selected_regions = [
        region_id
        for region_id in region_ids
        if RandomStream(params["unit_key"]).derive_child(region_id).sample_bernoulli(probability)
    ]
    return selected_regions or list(region_ids)


@pytest.mark.parametrize(
    ("in_seg", "out_seg", "expected"), [(1, 0, LABELS > 0), (0, 1, LABELS == 0), (1, 1, True), (0, 0, True)]
)
def test_in_seg_and_out_seg_select_expected_region(in_seg, out_seg, expected):
    (result,) = run_augment(make_doubling_config(in_seg=in_seg, out_seg=out_seg), IMAGE, LABELS)
    assert np.array_equal(result.image, IMAGE * (ONES + expected))
    assert np.array_equal(result.labels, LABELS)


def test_region_selection_handles_missing_and_empty_labels():
    assert (run_augment(make_doubling_config(in_seg=1), ONES)[0].image == 2).all()
    assert (run_augment(make_doubling_config(in_seg=1), ONES, 0 * LABELS)[0].image == 1).all()
    assert (run_augment(make_doubling_config(out_seg=1), ONES, 0 * LABELS)[0].image == 2).all()


def test_statistics_are_restored_globally_before_blending():
    (result,) = run_augment(
        make_single_transform_config("RandomSqrtGPU", {"retain_stats": True, "in_seg": 1}), IMAGE, LABELS
    )
    assert_close(
        result.image,
        np.where(
            LABELS > 0,
            reference_ops.restore_statistics(np.sqrt(reference_ops.normalize_min_max(IMAGE, 1e-5)), IMAGE),
            IMAGE,
        ),
    )


def test_mix_in_out_drops_mask_with_probability_half():
    results = run_augment(make_doubling_config(in_seg=1, mix_in_out=True), ONES, LABELS, sample_count=100)
    dropped_flags = [result.params.get("labels_dropped", False) for result in results]
    assert 35 < sum(dropped_flags) < 65
    for result, is_dropped in zip(results, dropped_flags, strict=True):
        assert np.array_equal(result.image - 1, (LABELS > 0) & (not is_dropped))


@pytest.mark.parametrize(("overrides", "is_per_batch"), [({"mix_in_out": False}, True), ({"seg_unit": "whole"}, False)])
def test_region_is_sampled_per_batch_or_sample_by_dialect(overrides, is_per_batch):
    traces = sample_traces(make_doubling_config(in_seg=0.5, **overrides), "--batch", 8, sample_count=80)
    region_flags = np.reshape(
        ["region" in trace["transforms"][0]["params"]["channels"][0] for trace in traces], (10, 8)
    )
    assert 0 < region_flags.mean() < 1
    assert (region_flags == region_flags[:, :1]).all() == is_per_batch


def test_seg_unit_label_selects_subset_of_labels():
    for result in run_augment(
        make_doubling_config(in_seg=1, seg_unit="label", seg_unit_prob=0.3), ONES, LABELS, sample_count=12
    ):
        assert np.array_equal(result.image - 1, np.isin(LABELS, select_regions(result.params, [1, 2, 7], 0.3)))


def test_components_use_face_connectivity():
    labels = np.random.default_rng(3).choice(3, (7, 8, 9), p=[0.45, 0.35, 0.2])
    components = np.zeros_like(labels)
    for label in (1, 2):
        label_components = ndimage.label(labels == label)[0]
        components[label_components > 0] = label_components[label_components > 0] + components.max()
    ordered_components = list(dict.fromkeys(components[components > 0]))
    assert len(ordered_components) > ndimage.label(labels, np.ones((3, 3, 3)))[1]
    for result in run_augment(
        make_doubling_config(in_seg=1, seg_unit="component"), np.ones(labels.shape), labels, sample_count=4
    ):
        selected_regions = [
            ordered_components[region_id - 1]
            for region_id in select_regions(result.params, range(1, len(ordered_components) + 1), 0.5)
        ]
        assert np.array_equal(result.image - 1, np.isin(components, selected_regions))


@pytest.mark.parametrize("shape", [(9, 10, 12), (40, 41, 42)], ids=["540 components", "34440 components"])
def test_each_of_many_components_is_selected_independently(shape):
    labels = np.indices(shape).sum(0) % 2
    (result,) = run_augment(make_doubling_config(in_seg=1, seg_unit="component"), np.ones(shape), labels)
    selection_flags = result.image[labels == 1] - 1
    component_ids = [*range(250, 270), *range(labels.sum() - 40, labels.sum() + 1)]
    assert [index for index in component_ids if selection_flags[index - 1]] == select_regions(
        result.params, component_ids, 0.5
    )
    assert not (result.image[labels == 0] - 1).any()


def test_all_components_are_used_if_none_is_selected():
    block = {"in_seg": 1, "seg_unit": "component", "seg_unit_prob": 0, "bg_split": "em"}
    (result,) = run_augment(make_doubling_config(**block), IMAGE, LABELS)
    assert np.array_equal(result.image, IMAGE * (1 + (LABELS > 0)))


def test_background_split_selects_mixture_classes():
    for result in run_augment(
        make_doubling_config(out_seg=1, bg_split="em", bg_em_clusters=[2, 5]), IMAGE, LABELS, sample_count=6
    ):
        class_count = result.params["background_classes"]
        classes = reference_ops.fit_gaussian_mixture(IMAGE[LABELS == 0], class_count)
        mask = np.zeros_like(IMAGE)
        mask[LABELS == 0] = np.isin(
            classes - class_count, select_regions(result.params, np.unique(classes) - class_count, 0.5)
        )
        assert_close(result.image, IMAGE * (1 + mask), outlier_fraction=0.005)


def test_feather_blurs_region_mask():
    (result,) = run_augment(make_doubling_config(in_seg=1, seg_feather=[0.5, 2]), ONES, LABELS)
    assert_close(result.image - 1, reference_ops.apply_gaussian_blur(1.0 * (LABELS > 0), result.params["feather"]))


@pytest.mark.parametrize("first_label", [0, 1], ids=["with background", "without background"])
def test_one_hot_labels_select_same_region_as_index_map(tmp_path, first_label):
    one_hot = np.stack([label == LABELS for label in range(first_label, 8)]).astype(np.uint8)
    run_cli(
        *(
            "augment",
            save_volume(tmp_path / "image.nii", ONES),
            "--labels",
            save_volume(tmp_path / "labels.nii", one_hot),
        ),
        *(
            *("--config", write_json(tmp_path / "c.json", make_doubling_config(in_seg=1)), "--normalize", "none"),
            *("--out", tmp_path),
        ),
    )
    assert np.array_equal(load_volume(tmp_path / "000/image.nii.gz") - 1, LABELS > 0)
    assert np.array_equal(load_volume(tmp_path / "000/labels.nii.gz"), LABELS)
