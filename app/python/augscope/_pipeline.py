import hashlib
import json
import os
import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack, overload

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from augscope import _core
from augscope._anatomy import (
    LabelNames,
    LabelPairs,
    Orientation,
    Spacing,
    convert_label_pairs,
    make_anatomies,
    match_label_names,
)
from augscope._tensors import BorrowedBatch, check_label_dtype, import_dlpack

Box = tuple[slice, ...]

# Maps attribute names to keys in the pickled state. The keys must not change, or existing pickles fail to load.
_PICKLE_KEYS = {"_config_directory": "_folder", "_owner_pid": "_home"}

_STEP_LOCK = threading.Lock()
os.register_at_fork(before=_STEP_LOCK.acquire, after_in_parent=_STEP_LOCK.release, after_in_child=_STEP_LOCK.release)


class Geometry(TypedDict, total=False):
    """The keyword arguments that place the D, H and W axes in the patient, for the whole batch or per sample.

    Without them, a MONAI MetaTensor's affine is used, and any other tensor counts as isotropic with orientation "SAR".
    """

    spacing: Spacing | None
    """The voxel size along D, H and W, in millimeters."""
    orientation: Orientation | None
    """The direction of increasing index along D, H and W, such as "SAR": superior, anterior, right."""
    affine: Any
    """The 4 x 4 matrix from an index (d, h, w) to RAS millimeters, from which the other two are derived if omitted."""


@dataclass(frozen=True)
class Result:
    image: Tensor
    labels: Tensor | None
    reference: Tensor | None
    """The output of the shared geometric stage; None unless `run` was called with `reference=True`."""
    kept: list[Box | None]
    """Per sample, the D, H and W slices of a box in `image` that contains what the crop kept; None if not cropped."""
    seconds: float
    """The wall time of the transforms in seconds. On a GPU, it includes only the kernel launches."""
    _pipeline: _core.Pipeline = field(repr=False)
    _seed_and_step: tuple[int, int] = field(repr=False)
    _anatomies: list[_core.Anatomy] = field(repr=False)
    _kept_masks: list[Tensor | None] = field(repr=False)
    """Per sample, the D x H x W mask of the kept voxels; None if they fill the box in `kept`."""

    @property
    def traces(self) -> list[dict[str, Any]]:
        """The sampled parameters of each sample, in the format of `augscope augment --dry-run`."""
        _, channel_count, *shape = self.image.shape
        return [
            json.loads(
                self._pipeline.sample_trace(
                    _core.SampleKey(*self._seed_and_step, sample_index), shape, channel_count, anatomy
                )
            )
            for sample_index, anatomy in enumerate(self._anatomies)
        ]

    def kept_mask(self) -> Tensor:
        """Returns a batch x 1 x D x H x W mask that is 1 where `image` has a voxel that the crop kept, else 0."""
        mask = torch.zeros_like(self.image[:, :1])
        for sample_mask, crop_box, warped_mask in zip(mask, self.kept, self._kept_masks, strict=True):
            if warped_mask is None:
                sample_mask[0][crop_box or ...] = 1
            else:
                sample_mask[0] = warped_mask
        return mask


class Pipeline:
    """Applies a config's GPU section to batches on the CPU or on a GPU.

    `config` is a path, a preset name or a dict. An invalid config raises InputError with the diagnostics of
    `augscope validate`. Each call increments `step`. Copies in other processes and on other ranks use different
    random streams. On a GPU, `classes` is an exclusive upper bound on the label values, which avoids a device
    synchronization.

    A left-right flip exchanges paired labels. The pairs are the config's pipeline.label_pairs, or else `label_pairs`,
    or else those of `label_names`, which has the format of `labels` in nnU-Net's dataset.json.
    """

    # The pickled state of an earlier release lacks these attributes.
    _label_pairs: Sequence[tuple[int, int]] = ()
    _unpaired_names: Sequence[str] = ()

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        seed: int | None = None,
        classes: int | None = None,
        *,
        label_names: LabelNames | None = None,
        label_pairs: Sequence[Sequence[int]] | None = None,
    ) -> None:
        if isinstance(config, Mapping):
            self._source = "config"
            self.text, self._config_directory = json.dumps(config, indent=1).encode(), os.getcwd()
        else:
            self._source = os.fspath(config)
            self.text, self._config_directory = _core.find_config(self._source)
        self._core = _core.Pipeline(self._source, self.text, self._config_directory)
        self.seed = int(torch.randint(2**62, ()).item()) if seed is None else seed
        if not 0 <= self.seed < 2**64:
            raise _core.InputError(f"seed={self.seed} is outside the range [0, 2**64 - 1]")
        if classes is not None and not 1 <= classes <= 4094:
            raise _core.InputError(f"classes={classes} is outside the range [1, 4094]")
        self.classes = classes
        if label_pairs is not None:
            self._label_pairs = convert_label_pairs(label_pairs)
        elif label_names is not None and self._core.get_label_pairs() is None:
            self._label_pairs, self._unpaired_names = match_label_names(label_names)
        self.step = 0
        self._owner_pid = os.getpid()
        self._salts: dict[int, int] = {}
        for message in self._core.collect_warnings():
            warnings.warn(message, stacklevel=2)

    @property
    def hash(self) -> str:
        return self._core.get_hash()

    @property
    def config(self) -> dict[str, Any]:
        """The config, with defaults substituted for all omitted keys."""
        return dict(json.loads(self._core.get_resolved_config()))

    @property
    def label_pairs(self) -> LabelPairs:
        """The pairs of labels that a left-right flip exchanges."""
        config_pairs = self._core.get_label_pairs()
        return list(self._label_pairs) if config_pairs is None else config_pairs

    @overload
    def __call__(self, image: Tensor, labels: Tensor, **geometry: Unpack[Geometry]) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(self, image: Tensor, labels: None = None, **geometry: Unpack[Geometry]) -> tuple[Tensor, None]: ...
    def __call__(
        self, image: Tensor, labels: Tensor | None = None, **geometry: Unpack[Geometry]
    ) -> tuple[Tensor, Tensor | None]:
        result = self.run(image, labels, **geometry)
        return result.image, result.labels

    def run(
        self, image: Tensor, labels: Tensor | None = None, *, reference: bool = False, **geometry: Unpack[Geometry]
    ) -> Result:
        """Augments `image` (batch x channels x D x H x W) into float32. The input tensors are not modified."""
        borrowed_batch = BorrowedBatch(image, labels, self.classes)
        anatomies = make_anatomies(image, len(image), self.label_pairs, **geometry)
        self._check_paired_labels(labels, anatomies)
        seed_and_step = self._reserve_seed_and_step()
        with torch.cuda.device(image.get_device()):
            image_capsule, labels_capsule, reference_capsule, crop_boxes, mask_capsules, seconds = (
                self._core.run_gpu_section(
                    borrowed_batch.to_batch_view(), anatomies, _core.SampleKey(*seed_and_step, 0), reference
                )
            )
        crop_slices = [
            crop_box and tuple(slice(start, start + size) for start, size in zip(*crop_box, strict=True))
            for crop_box in crop_boxes
        ]
        return Result(
            import_dlpack(image_capsule),
            borrowed_batch.convert_output_labels(labels_capsule),
            import_dlpack(reference_capsule) if reference else None,
            crop_slices,
            seconds,
            self._core,
            seed_and_step,
            anatomies,
            [None if capsule is None else import_dlpack(capsule)[0, 0] for capsule in mask_capsules],
        )

    def run_cpu_section(
        self,
        image: Tensor,
        labels: Tensor,
        patch: Sequence[int],
        masked_channels: Sequence[int] = (),
        **geometry: Unpack[Geometry],
    ) -> tuple[Tensor, Tensor]:
        """Applies the CPU section to one sample (channels x D x H x W) and crops it to the size `patch`.

        In the output, voxels with label -1 are set to 0 in the labels and in `masked_channels`.
        """
        borrowed_batch = BorrowedBatch(image[None], labels[None], self.classes)
        (anatomy,) = make_anatomies(image, 1, self.label_pairs, **geometry)
        self._check_paired_labels(labels, [anatomy])
        sample_key = _core.SampleKey(*self._reserve_seed_and_step(), 0)
        with torch.cuda.device(image.get_device()):
            image_capsule, labels_capsule = self._core.run_cpu_section(
                borrowed_batch.to_batch_view(), anatomy, sample_key, list(map(int, patch)), masked_channels
            )
        output_labels = borrowed_batch.convert_output_labels(labels_capsule)
        assert output_labels is not None
        return import_dlpack(image_capsule)[0], output_labels[0]

    def _check_paired_labels(self, labels: Tensor | None, anatomies: Sequence[_core.Anatomy]) -> None:
        if labels is None or not any(map(self._core.can_flip_left_right, anatomies)):
            return
        check_label_dtype(labels.dtype, self.label_pairs)
        if self._unpaired_names:
            warnings.warn(
                f"{self._source} flips left and right, but no label is the other side of {self._unpaired_names}. "
                "List the pairs in pipeline.label_pairs, or do not flip this axis",
                stacklevel=3,
            )

    def _reserve_seed_and_step(self) -> tuple[int, int]:
        with _STEP_LOCK:
            step, self.step = self.step, self.step + 1
        salts = []
        if torch.distributed.is_available() and torch.distributed.is_initialized() and torch.distributed.get_rank() > 0:
            salts.append(torch.distributed.get_rank())
        if worker_info := get_worker_info():
            # worker_info.seed differs per worker and per epoch, and is derived from PyTorch's seed.
            salts.append(worker_info.seed)
        elif os.getpid() != self._owner_pid:
            salts.append(self._salts.setdefault(os.getpid(), secrets.randbits(64)))
        digest = hashlib.blake2b(repr([self.seed, *salts]).encode(), digest_size=6).digest()
        return int.from_bytes(digest, "little") if salts else self.seed, step

    def __getstate__(self) -> dict[str, Any]:
        state = {_PICKLE_KEYS.get(name, name): value for name, value in vars(self).items() if name != "_core"}
        return state | {"_salts": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attribute_names = {key: name for name, key in _PICKLE_KEYS.items()}
        vars(self).update({attribute_names.get(key, key): value for key, value in state.items()})
        self._core = _core.Pipeline(self._source, self.text, self._config_directory)
