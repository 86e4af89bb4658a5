"""Test inputs and comparison helpers."""

import os
from pathlib import Path

import numpy as np
import pytest

from support.program import REPOSITORY_ROOT

DATA_DIRECTORY = Path(os.environ.get("AUGSCOPE_TEST_DATA", REPOSITORY_ROOT.parent / "shared/data"))
IS_DATA_REQUIRED = bool(os.environ.get("CI")) and str(DATA_DIRECTORY) != "none"
PAPER_CONFIG = "smauglab-configs/transform_params_one-sequence-to-segment-them-all.json"

# The extents differ and are not multiples of the SIMD width, to detect swapped axes and skipped loop remainders.
SHAPE = (19, 26, 37)


def get_data_path(name):
    if not DATA_DIRECTORY.is_dir():
        (pytest.fail if IS_DATA_REQUIRED else pytest.skip)(f"no test data in {DATA_DIRECTORY}: set AUGSCOPE_TEST_DATA")
    return DATA_DIRECTORY / name


def make_test_volume(shape=SHAPE, seed=0):
    """Returns noisy blobs on a ramp, and labels 1, 2 and 7. Label 2 has two components; label 7 touches the border."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in shape), indexing="ij")
    labels = np.zeros(shape, int)
    for label, (center_z, center_y, center_x), radius in [
        (1, (0, -0.2, -0.4), 0.45),
        (2, (0.4, 0.5, 0.4), 0.3),
        (2, (-0.5, -0.6, 0.5), 0.3),
        (7, (-0.9, 0.8, -0.9), 0.5),
    ]:
        labels[(z - center_z) ** 2 + (y - center_y) ** 2 + (x - center_x) ** 2 < radius**2] = label
    image = 0.4 * x + 0.2 * y * z + np.select([labels == 1, labels == 2, labels == 7], [2.5, -1.2, 1.0]) + 0.3
    image += np.random.default_rng(seed).normal(0, 0.15, shape)
    return image.astype(np.float32).astype(np.float64), labels


def assert_close(actual, expected, tolerance=1e-5, outlier_fraction=0.0):
    """Asserts an error of at most `tolerance` times the expected range, except on `outlier_fraction` of the voxels."""
    assert actual.shape == expected.shape
    errors = np.abs(actual - expected) / (np.ptp(expected) or 1)
    assert np.mean(~(errors <= tolerance)) <= outlier_fraction, f"the largest error is {errors.max():.3g} of the range"
