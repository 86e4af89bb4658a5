"""Tests the spacing, orientation and label pairs of the Python package."""

import pickle

import numpy as np
import pytest
import torch

import augscope
from support.program import run_augment
from support.samples import assert_close, make_test_volume

FLIP_CONFIG = {"GPU": {"RandomFlipTransformGPU": {"p": 1, "flip_axis": ["LR"]}}}
AFFINE_CONFIG = {"GPU": {"RandomAffineGPU": {"p": 1, "degrees": 25, "space": "physical"}}}
IMAGE, LABELS = (torch.tensor(array, dtype=torch.float32)[None, None] for array in make_test_volume())
# Array axes 0, 1 and 2 point to P, L and S, with voxel sizes of 2, 3 and 4 mm.
AFFINE = np.array([[0, -3, 0, 10], [-2, 0, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1.0]])


def exchange_labels(labels, first_label, second_label):
    return torch.where(labels == first_label, second_label, torch.where(labels == second_label, first_label, labels))


def get_anatomy(image, **geometry):
    anatomy = augscope.Pipeline(FLIP_CONFIG).run(image, **geometry).traces[-1]["anatomy"]
    return anatomy["array_axes"], anatomy["spacing"]


def test_default_anatomy_matches_cli_on_ras_file():
    config = {"GPU": FLIP_CONFIG["GPU"] | AFFINE_CONFIG["GPU"], "pipeline": {"label_pairs": [[1, 7]]}}
    (expected,) = run_augment(config, *make_test_volume(), "--seed", 4)
    result = augscope.Pipeline(config, seed=4).run(IMAGE, LABELS)
    assert result.traces[0]["anatomy"] == expected.trace["anatomy"]
    assert_close(result.image[0, 0].numpy(), expected.image, 1e-4)
    assert np.array_equal(result.labels[0, 0], expected.labels)


def test_flip_uses_orientation_of_each_sample():
    pipeline = augscope.Pipeline(FLIP_CONFIG, label_pairs=[(1, 7)])
    image, labels = pipeline(
        *(torch.cat([tensor] * 3) for tensor in (IMAGE, LABELS)), orientation=["RAS", "ILP", "SAR"]
    )
    for axis in range(3):
        assert torch.equal(image[axis, 0], IMAGE[0, 0].flip(axis))
        assert torch.equal(labels[axis, 0], exchange_labels(LABELS[0, 0].flip(axis), 1, 7))


@pytest.mark.parametrize(("orientation", "exchanged_label"), [("RAS", 7), ("SAR", 1)])
def test_cpu_section_exchanges_labels_only_on_left_right_axis(orientation, exchanged_label):
    pipeline = augscope.Pipeline({"CPU": {"MirrorTransform": {"allowed_axes": [0]}}}, seed=0, label_pairs=[(1, 7)])
    outputs = [
        pipeline.run_cpu_section(IMAGE[0], LABELS[0], IMAGE.shape[2:], orientation=orientation) for _ in range(8)
    ]
    flipped_labels = [labels for image, labels in outputs if torch.equal(image, IMAGE[0].flip(1))]
    assert 0 < len(flipped_labels) < 8
    assert all(torch.equal(labels, exchange_labels(LABELS[0].flip(1), 1, exchanged_label)) for labels in flipped_labels)


def test_physical_affine_is_independent_of_storage_order():
    expected = augscope.Pipeline(AFFINE_CONFIG, seed=1)(IMAGE, spacing=(3, 1, 0.7))[0]
    stored_image = IMAGE.permute(0, 1, 4, 2, 3).flip(2)
    actual = augscope.Pipeline(AFFINE_CONFIG, seed=1)(stored_image, spacing=(0.7, 3, 1), orientation="LSA")[0]
    assert_close(actual.flip(2).permute(0, 1, 3, 4, 2).numpy(), expected.numpy(), 1e-4)
    assert not torch.allclose(augscope.Pipeline(AFFINE_CONFIG, seed=1)(IMAGE)[0], expected, atol=0.1)


def test_affine_supplies_omitted_spacing_and_orientation():
    assert get_anatomy(IMAGE, affine=AFFINE) == ("PLS", [2, 3, 4])
    assert get_anatomy(torch.cat([IMAGE] * 2), affine=[np.eye(4), AFFINE]) == ("PLS", [2, 3, 4])
    assert get_anatomy(IMAGE, affine=AFFINE, spacing=np.array([5, 6, 7])) == ("PLS", [5, 6, 7])
    assert get_anatomy(IMAGE, affine=AFFINE, orientation=("R", "A", "S")) == ("RAS", [2, 3, 4])


def test_monai_metatensor_supplies_affine():
    from monai import data, transforms

    sample = {"image": data.MetaTensor(IMAGE[0], affine=AFFINE)}
    transposed_sample = transforms.Transposed("image", (0, 2, 3, 1))(sample)
    assert get_anatomy(data.list_data_collate([sample] * 2)["image"]) == ("PLS", [2, 3, 4])
    assert get_anatomy(data.list_data_collate([transposed_sample] * 2)["image"]) == ("LSP", [3, 4, 2])
    assert get_anatomy(transposed_sample["image"][None]) == ("LSP", [3, 4, 2])


def test_label_pairs_come_from_config_then_pairs_then_names():
    label_names = {"kidney_left": 1, "liver": 2, "kidney_right": np.int64(7)}
    pipeline = pickle.loads(pickle.dumps(augscope.Pipeline(FLIP_CONFIG, label_names=label_names)))
    assert torch.equal(pipeline(IMAGE, LABELS)[1], exchange_labels(LABELS.flip(4), 1, 7))
    assert augscope.Pipeline(FLIP_CONFIG, label_names=label_names, label_pairs=[[1, 2]]).label_pairs == [(1, 2)]
    pipeline = augscope.Pipeline(FLIP_CONFIG | {"pipeline": {"label_pairs": []}}, label_pairs=[[1, 2]])
    assert torch.equal(pipeline(IMAGE, LABELS)[1], LABELS.flip(4))
    region_names = {"left lung": [1, 2], "right lung": [3, 4], "left tumor": 2, "right tumor": 4}
    assert augscope.Pipeline(FLIP_CONFIG, label_names=region_names).label_pairs == [(1, 3), (2, 4)]


def test_flip_of_unpaired_side_name_warns():
    with pytest.warns(UserWarning, match="no label is the other side of .*left_atrium"):
        augscope.Pipeline(FLIP_CONFIG, label_names={"left_atrium": 1})(IMAGE, LABELS)


@pytest.mark.parametrize(
    ("arguments", "geometry", "expected_message"),
    [
        ({}, {"orientation": "RLS"}, 'R/L, A/P and S/I, .* got "RLS"'),
        ({}, {"orientation": ["RAS", "RAS"]}, "got 2 codes"),
        ({}, {"spacing": (1, 0, 1)}, "positive and finite"),
        ({}, {"spacing": (1, 1)}, r"spacing must have shape \(3,\) or \(1, 3\)"),
        ({}, {"affine": np.zeros((4, 4))}, "invertible"),
        ({"label_pairs": [1, 2]}, {}, "list of pairs"),
        ({"label_pairs": [(1, 2), (2, 3)]}, {}, "more than once"),
        ({"label_pairs": [(1, 300)]}, {}, "torch.uint8 cannot hold"),
        ({"label_names": {1: "left"}}, {}, "must map each name"),
        ({"label_names": {"left": 1, "right": "two"}}, {}, "must be an integer"),
    ],
)
def test_invalid_anatomy_raises_input_error(arguments, geometry, expected_message):
    with pytest.raises(augscope.InputError, match=expected_message):
        augscope.Pipeline(FLIP_CONFIG, **arguments)(IMAGE, LABELS.byte(), **geometry)
