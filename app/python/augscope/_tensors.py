"""Converts tensors to and from the core's formats: contiguous float32 images, and int16 or float32 labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from augscope import _core

IGNORE_LABEL = -2
MAX_LABEL = 32767
INT16_COMPATIBLE_DTYPES = (torch.bool, torch.uint8, torch.int8, torch.int16)


def import_dlpack(capsule: Any) -> Tensor:
    tensor = from_dlpack(capsule)
    # record_stream() ignores memory imported through DLPack, so copy a GPU result into PyTorch's caching allocator.
    return tensor.clone() if tensor.is_cuda else tensor


def clamp_labels(labels: Tensor, class_count: int) -> Tensor:
    """Returns `labels` as int16 in [IGNORE_LABEL, class_count - 1], without synchronizing. NaN becomes IGNORE_LABEL."""
    if labels.dtype not in INT16_COMPATIBLE_DTYPES:
        # A cast to int16 wraps around, so clamp first, in float32, which represents both bounds exactly.
        return labels.float().nan_to_num(IGNORE_LABEL).clamp(IGNORE_LABEL, class_count - 1).to(torch.int16)
    return labels.to(torch.int16).clamp(IGNORE_LABEL, class_count - 1)


def check_label_dtype(dtype: torch.dtype, label_pairs: Sequence[tuple[int, int]]) -> None:
    """Raises InputError if exchanging a pair could turn a label of `dtype` into a value that `dtype` cannot hold."""
    if dtype.is_floating_point:
        max_label = int(2 / torch.finfo(dtype).eps)
    else:
        max_label = 1 if dtype == torch.bool else torch.iinfo(dtype).max
    for pair in label_pairs:
        if min(pair) <= max_label < max(pair):
            raise _core.InputError(f"labels of dtype {dtype} cannot hold the label pair {pair}; convert them to int16")


class BorrowedBatch:
    """Keeps a batch's tensors alive while the core reads them. Copies a tensor only to change its dtype or layout."""

    def __init__(self, image: Tensor, labels: Tensor | None, class_count: int | None) -> None:
        if image.ndim != 5:
            raise _core.InputError(f"image must have shape batch x channels x D x H x W, got {tuple(image.shape)}")
        self._original_labels = labels
        self.image = image.detach().to(torch.float32).contiguous()
        self._labels: Tensor | None = None
        self._label_values: list[int] = []
        if labels is not None:
            self._convert_input_labels(labels.detach(), class_count)

    def _convert_input_labels(self, labels: Tensor, class_count: int | None) -> None:
        batch_size, _, *spatial_shape = self.image.shape
        if (
            list(labels.shape) not in ([batch_size, 1, *spatial_shape], [batch_size, *spatial_shape])
            or labels.device != self.image.device
        ):
            raise _core.InputError(
                f"labels must be an index map of shape {(batch_size, 1, *spatial_shape)} on {self.image.device}, "
                f"got {tuple(labels.shape)} on {labels.device}"
            )
        if labels.dtype == torch.float32 and not labels.is_cuda:
            self._labels = labels.contiguous()  # The core converts float32 labels while collecting their values.
            return
        if labels.is_floating_point():
            labels = labels.round()
        elif labels.dtype in (torch.uint16, torch.uint32, torch.uint64):
            labels = labels.double()  # PyTorch implements neither comparison nor clamp for these dtypes.
        if class_count is not None and labels.is_cuda:
            self._labels = clamp_labels(labels, class_count).contiguous()
            self._label_values = [IGNORE_LABEL, -1, *range(class_count)]
            return
        if labels.numel() > 0 and labels.dtype not in INT16_COMPATIBLE_DTYPES:
            min_label, max_label = (bound.item() for bound in labels.aminmax())
            if not IGNORE_LABEL <= min_label <= max_label <= MAX_LABEL:
                raise _core.InputError(
                    f"labels must be in the range [{IGNORE_LABEL}, {MAX_LABEL}], got [{min_label}, {max_label}]"
                )
        self._labels = labels.to(torch.int16).contiguous()
        if labels.is_cuda:
            self._label_values = torch.unique(self._labels).tolist()

    def to_batch_view(self) -> _core.BatchView:
        labels_address = 0 if self._labels is None else self._labels.data_ptr()
        device, thread_count = str(self.image.device), torch.get_num_threads()
        has_float_labels = self._labels is not None and self._labels.is_floating_point()
        return _core.BatchView(
            self.image.data_ptr(),
            labels_address,
            has_float_labels,
            self.image.shape,
            self._label_values,
            device,
            thread_count,
        )

    def convert_output_labels(self, capsule: object) -> Tensor | None:
        """Converts `capsule` to the input labels' dtype and rank. Returns the input labels if `capsule` is None."""
        if self._original_labels is None or capsule is None:
            return self._original_labels
        labels = import_dlpack(capsule).to(self._original_labels.dtype)
        return labels if self._original_labels.ndim == 5 else labels[:, 0]
