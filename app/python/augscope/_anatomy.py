"""Converts the caller's description of a batch's anatomy to one core Anatomy per sample."""

import itertools
import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from augscope import _core

LabelNames = Mapping[str, int | Sequence[int]]
LabelPairs = list[tuple[int, int]]
Spacing: TypeAlias = Sequence[float] | Sequence[Sequence[float]] | Tensor
Orientation = str | Sequence[str]

DEFAULT_ORIENTATION = "SAR"


def match_label_names(label_names: LabelNames) -> tuple[LabelPairs, list[str]]:
    """Returns the left/right pairs of `label_names`, and the names that have a side but no counterpart."""
    if not isinstance(label_names, Mapping) or not all(isinstance(name, str) for name in label_names):
        raise _core.InputError(f"label_names must map each name to a label or a list of labels, got {label_names!r}")
    labels = {"background": 0} | {name: _to_nested_lists(value) for name, value in label_names.items()}
    return _core.match_label_names(json.dumps(labels))


def convert_label_pairs(label_pairs: Sequence[Sequence[int]]) -> LabelPairs:
    try:
        pairs = [(operator.index(first), operator.index(second)) for first, second in label_pairs]
        _core.check_label_pairs(pairs)
    except _core.InputError:
        raise
    except (TypeError, ValueError) as error:
        raise _core.InputError(f"label_pairs must be a list of pairs of labels, got {label_pairs!r}") from error
    return pairs


def make_anatomies(
    image: Tensor,
    batch_size: int,
    label_pairs: LabelPairs,
    spacing: Spacing | None = None,
    orientation: Orientation | None = None,
    affine: Any = None,
) -> list[_core.Anatomy]:
    """Returns the anatomy of each sample. `spacing` and `orientation` take precedence over `affine`."""
    if affine is None and (spacing is None or orientation is None):
        affine = _find_monai_affine(image, batch_size)
    if affine is not None:
        matrices = _expand_array("affine", affine, (4, 4), batch_size)
        affine_anatomies = [_core.Anatomy.from_matrix([row[:3] for row in matrix[:3]]) for matrix in matrices]
        spacing = [anatomy.spacing for anatomy in affine_anatomies] if spacing is None else spacing
        orientation = [anatomy.get_axis_codes() for anatomy in affine_anatomies] if orientation is None else orientation
    spacings = _expand_array("spacing", (1, 1, 1) if spacing is None else spacing, (3,), batch_size)
    orientations = _expand_orientation(DEFAULT_ORIENTATION if orientation is None else orientation, batch_size)
    return [
        _core.Anatomy(axis_codes, sample_spacing, label_pairs)
        for axis_codes, sample_spacing in zip(orientations, spacings, strict=True)
    ]


def _find_monai_affine(image: Any, batch_size: int) -> Tensor | None:
    """Returns the affine of a MONAI MetaTensor, with its columns in the tensor's axis order."""
    if not hasattr(image, "applied_operations"):
        return None
    matrices = torch.tensor(_expand_array("image.affine", image.affine, (4, 4), batch_size), dtype=torch.float64)
    # A collated batch has one history per sample, in which the string "none" stands for an empty list.
    histories = image.applied_operations if image.is_batch else [image.applied_operations]
    for matrix, history in zip(matrices, itertools.cycle(histories)):
        # MONAI's Transposed records its permutation, but does not apply it to the affine.
        for operation in history:
            if isinstance(operation, dict) and operation["class"] == "Transposed":
                indices = operation["extra_info"]["indices"]
                matrix[:, :3] = matrix[:, [int(index) - 1 for index in indices[1:]]]
    return matrices


def _expand_array(name: str, value: Any, sample_shape: tuple[int, ...], batch_size: int) -> list[Any]:
    """Returns `value`, which has `sample_shape` or one such entry per sample, as nested lists with a batch axis."""
    expected_shapes = f"{name} must have shape {sample_shape} or {(batch_size, *sample_shape)}"
    try:
        array = torch.tensor(_to_nested_lists(value), dtype=torch.float64, device="cpu")
    except (TypeError, ValueError, RuntimeError) as error:
        raise _core.InputError(f"{expected_shapes}, got {value!r}") from error
    if array.shape not in (sample_shape, (1, *sample_shape), (batch_size, *sample_shape)):
        raise _core.InputError(f"{expected_shapes}, got {tuple(array.shape)}")
    return list(array.expand(batch_size, *sample_shape).tolist())


def _to_nested_lists(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_nested_lists(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _expand_orientation(orientation: Orientation, batch_size: int) -> list[str]:
    # nibabel.aff2axcodes() returns one orientation as a tuple of letters.
    if all(len(axis_codes) == 1 for axis_codes in orientation):
        return ["".join(orientation)] * batch_size
    if len(orientation) != batch_size:
        raise _core.InputError(
            f"orientation must be one code, such as 'SAR', or {batch_size} codes, got {len(orientation)} codes"
        )
    return ["".join(axis_codes) for axis_codes in orientation]
