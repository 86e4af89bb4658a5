"""Tests that preprocessing rejects scans that it would collapse, enlarge excessively or leave without contrast."""

import json

import nibabel
import numpy as np
import pytest

from support.datasets import make_blob_volume, make_dataset, run_preprocess
from support.program import run_cli, write_json

IMAGE = make_blob_volume((16, 18, 20))[0]
# Air, and tissue in Hounsfield units around the clipping range of the plans.
CT_IMAGE = np.pad(IMAGE / 2 - 150, 2, constant_values=-1000)
CT_STATISTICS = {"percentile_00_5": -40, "percentile_99_5": 175, "mean": 90, "std": 40}
Z_SCORE, CT = "ZScoreNormalization", "CTNormalization"


@pytest.fixture(scope="module")
def plans_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plans")
    raw_dataset = make_dataset(directory / "Dataset001_Test", case_count=2)
    return (run_preprocess(raw_dataset, directory / "preprocessed") / "nnUNetPlans.json").read_text()


@pytest.fixture
def preprocess_scan(plans_text, tmp_path):
    """A function that runs `augment` under plans with a spacing of 1 mm, and returns stderr."""

    def run_augment_with_plans(
        channels, schemes, *arguments, spacing=(1, 1, 1), unit="mm", reader="SimpleITKIO", expected_status=0
    ):
        plans = json.loads(plans_text) | {"image_reader_writer": reader}
        plans["foreground_intensity_properties_per_channel"] = dict.fromkeys(range(len(schemes)), CT_STATISTICS)
        plans["configurations"]["3d_fullres"] |= {
            "normalization_schemes": schemes,
            "use_mask_for_norm": [False] * len(schemes),
        }
        image = nibabel.Nifti1Image(np.stack(channels, axis=-1).astype(np.float32), np.diag([*spacing, 1]))
        image.header.set_xyzt_units(unit)
        nibabel.save(image, tmp_path / "scan.nii")
        return run_cli(
            *("augment", tmp_path / "scan.nii", "--plans", write_json(tmp_path / "plans.json", plans), *arguments),
            *("--config", write_json(tmp_path / "identity.json", {"GPU": {}}), "--count", 1, "--out", tmp_path / "out"),
            expected_status=expected_status,
        ).stderr

    return run_augment_with_plans


@pytest.mark.parametrize("spacing", [(0.001,) * 3, (0.16,) * 3, (1, 1, 0.01), (10,) * 3, (1, 1, 200)], ids=str)
def test_degenerate_size_is_rejected(preprocess_scan, spacing):
    message = preprocess_scan([IMAGE], [Z_SCORE], spacing=spacing, expected_status=1)
    assert "spacing" in message
    assert "--allow-degenerate" in message


def make_image_with_outlier():
    image = IMAGE.copy()
    image[3, 4, 5] = 1e12
    return image


DEGENERATE_INTENSITIES = {
    "zero": ([0 * IMAGE], [Z_SCORE], "all voxels are 0"),
    "constant": ([0 * IMAGE + 7], ["NoNormalization"], "constant (7)"),
    "outlier": ([make_image_with_outlier()], [Z_SCORE], "nearly constant"),
    "above clip range": ([IMAGE + 1024], [CT], "clips to [-40, 175]"),
    "unit range as CT": ([IMAGE / IMAGE.max()], [CT], "nearly constant"),
    "missing intercept": ([CT_IMAGE + 1024], [CT], "saturates"),
    "one clipped channel": ([IMAGE, IMAGE + 1024], [Z_SCORE, CT], "channel 1"),
}


@pytest.mark.parametrize("name", DEGENERATE_INTENSITIES)
def test_degenerate_intensities_are_rejected(preprocess_scan, name):
    channels, schemes, expected_cause = DEGENERATE_INTENSITIES[name]
    message = preprocess_scan(channels, schemes, expected_status=1)
    assert expected_cause in message
    assert "--allow-degenerate" in message


def test_option_accepts_degenerate_scan_with_warning(preprocess_scan):
    assert "constant (7)" in preprocess_scan([0 * IMAGE + 7], [Z_SCORE], "--allow-degenerate")


@pytest.mark.parametrize(
    ("channels", "schemes", "spacing"),
    [
        ([CT_IMAGE], [CT], (0.4, 0.4, 8)),
        ([CT_IMAGE, 0 * CT_IMAGE], [Z_SCORE, CT], (1, 1, 1)),
        ([IMAGE[:, :, :1]], [Z_SCORE], (1, 1, 0.2)),
    ],
    ids=["thick slices", "empty channel", "single slice"],
)
def test_ordinary_scan_is_accepted(preprocess_scan, channels, schemes, spacing):
    assert "warning" not in preprocess_scan(channels, schemes, spacing=spacing)


def test_unit_that_reader_ignores_is_rejected_or_converted(preprocess_scan, tmp_path):
    options = {"spacing": (1000, 1000, 1000), "unit": "micron", "reader": "NibabelIO"}
    assert "NibabelIO ignores the file's unit" in preprocess_scan([IMAGE], [Z_SCORE], expected_status=1, **options)
    preprocess_scan([IMAGE], [Z_SCORE], "--allow-degenerate", **options)
    assert nibabel.load(tmp_path / "out/000/image.nii.gz").header.get_zooms() == pytest.approx([1000] * 3)
