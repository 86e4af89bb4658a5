"""Finds the orientation of nnU-Net's preprocessed arrays."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from augscope import _core
from augscope._anatomy import DEFAULT_ORIENTATION


def compute_orientation(properties: Mapping[str, Any], transpose_forward: Sequence[int]) -> str:
    """Returns the axis codes of a preprocessed case. A case whose reader records no orientation counts as RAS."""
    if "sitk_stuff" in properties:
        direction = np.asarray(properties["sitk_stuff"]["direction"])
        lps_matrix = direction.reshape(round(direction.size**0.5), -1)[:3, :3]
        ras_matrix = np.diag([-1, -1, 1]) @ lps_matrix
    elif "nibabel_stuff" in properties:
        affines = properties["nibabel_stuff"]
        ras_matrix = np.asarray(affines.get("reoriented_affine", affines["original_affine"]))[:3, :3]
    else:
        return "".join(DEFAULT_ORIENTATION[axis] for axis in transpose_forward)
    # nnU-Net's readers reverse the file's axes.
    axis_codes = _core.Anatomy.from_matrix(ras_matrix[:, ::-1].tolist()).get_axis_codes()
    return "".join(axis_codes[axis] for axis in transpose_forward)


class OrientedDataset:
    """Wraps an nnU-Net dataset and records the name of the last loaded case.

    nnU-Net's loader transforms each case directly after loading it, but passes no case name to the transform.
    """

    def __init__(self, dataset: Any, transpose_forward: Sequence[int]) -> None:
        self.current_case_name = ""
        self._dataset = dataset
        self._transpose_forward = transpose_forward
        self._orientations: dict[str, str] = {}

    def __getattr__(self, name: str) -> Any:
        # Unpickling looks up attributes before _dataset is set, so self._dataset would recurse.
        return getattr(object.__getattribute__(self, "_dataset"), name)

    def load_case(self, case_name: str) -> Any:
        self.current_case_name = case_name
        return self._dataset.load_case(case_name)

    def get_orientation(self, case_name: str) -> str:
        if case_name not in self._orientations:
            self._orientations[case_name] = compute_orientation(
                self._read_properties(case_name), self._transpose_forward
            )
        return self._orientations[case_name]

    def _read_properties(self, case_name: str) -> Any:
        if hasattr(self._dataset, "get_properties"):  # nnU-Net 2.9 and later.
            return self._dataset.get_properties(case_name)
        return pickle.loads(Path(self._dataset.source_folder, f"{case_name}.pkl").read_bytes())
