"""Tests the pipeline layout of every shipped config in every mode.

Names omit Random, Transform, Normalization and GPU. `|` ends the shared geometric stage. A bucket is ta(...), ge(...)
or norm(...), with a `~` if it is shuffled. < and > are the snapshot and restore steps of pipeline.retain_stats.
"""

import json
import re

import pytest

from support.program import REPOSITORY_ROOT, run_cli, write_json
from support.samples import get_data_path

MODES = ["sequential", "random_order", "random_order_ta"]

TA_NAMES = "Inverse HistogramEqualization RedistributeSeg Scharr UnsharpMask RandConv"
GE_NAMES = "Clamp GaussianNoise GaussianBlur Brightness Gamma InvGamma Contrast"
POINTWISE_NAMES = "Log1p Sqrt Sin Exp Sigmoid"
HYBRID_CPU_NAMES = (
    "ScharrConv Log1p Sqrt Sin Exp Sigmoid HistogramEqual Redistribute Shape Artifact SpatialCustom Spatial "
    "GaussianNoise GaussianBlur MultiplicativeBrightness Contrast SimulateLowResolution InvertedGamma Gamma"
)


def make_smauglab_layouts(cpu_names="Spatial", synthesis_name="", crop_name=""):
    return [
        f"{cpu_names} Flip Affine | {synthesis_name} {TA_NAMES} {GE_NAMES} {POINTWISE_NAMES} "
        f"LowRes Acq {crop_name} BiasField Zscore",
        f"{cpu_names} Flip Affine | LowRes ta~({synthesis_name} {TA_NAMES} {POINTWISE_NAMES} BiasField) "
        f"ge~({GE_NAMES} Acq) {crop_name} Zscore",
        f"{cpu_names} Flip Affine | ta({synthesis_name} {TA_NAMES} {POINTWISE_NAMES} BiasField) "
        f"{GE_NAMES} LowRes Acq {crop_name} Zscore",
    ]


SMAUGLAB_LAYOUTS = {
    "transform_params_one-sequence-to-segment-them-all": make_smauglab_layouts(),
    "derived_random-order": make_smauglab_layouts(),
    "transform_params_paper-palette-ours": make_smauglab_layouts(synthesis_name="Palette"),
    "transform_params_paper-synthseg": make_smauglab_layouts(synthesis_name="SynthSeg"),
    "variants/paper-synthseg_before-em-merge": make_smauglab_layouts(synthesis_name="SynthSeg"),
    "variants/paper-synthseg_seg-unit": make_smauglab_layouts(synthesis_name="SynthSeg"),
    "transform_params_gpu": make_smauglab_layouts(synthesis_name="Palette", crop_name="Crop"),
    "variants/gpu_mix-in-out": make_smauglab_layouts(synthesis_name="Palette", crop_name="Crop"),
    "transform_params_hybrid": make_smauglab_layouts(HYBRID_CPU_NAMES),
    "variants/hybrid_mix-in-out": make_smauglab_layouts(HYBRID_CPU_NAMES),
    "transform_params_gpu_stats-restore": [
        f"Spatial Flip Affine | < {TA_NAMES} {GE_NAMES} {POINTWISE_NAMES} LowRes Acq BiasField > Zscore",
        f"Spatial Flip Affine | < LowRes ta~({TA_NAMES} {POINTWISE_NAMES} BiasField) ge~({GE_NAMES} Acq) > Zscore",
        f"Spatial Flip Affine | < ta({TA_NAMES} {POINTWISE_NAMES} BiasField) {GE_NAMES} LowRes Acq > Zscore",
    ],
}

BASE_NORMALIZATIONS = "Zscore MinMax Percentile RobustZscore MaxScale"
NORMALIZATION_BUCKET = f"norm({BASE_NORMALIZATIONS} MeanScale)"
BASIC_GE_NAMES = "GaussianNoise GaussianBlur Brightness Gamma"


def make_contrast_agnostic_layouts(normalization="", ta_names="Inverse HistogramEqualization", acquisition_name=""):
    ge_names = "GaussianNoise GaussianBlur Gamma InvGamma"
    return [
        f"Spatial | {ta_names} {ge_names} LowRes {acquisition_name} BiasField {normalization}",
        f"Spatial | LowRes ta~({ta_names} BiasField) ge~({ge_names} {acquisition_name}) {normalization}",
        f"Spatial | ta({ta_names} BiasField) {ge_names} LowRes {acquisition_name} {normalization}",
    ]


PRESET_LAYOUTS = {
    "default": [
        f"Flip Affine | {TA_NAMES} {BASIC_GE_NAMES} Contrast LowRes Crop BiasField {NORMALIZATION_BUCKET}",
        f"Flip Affine | LowRes ta~({TA_NAMES} BiasField) ge~({BASIC_GE_NAMES} Contrast) Crop {NORMALIZATION_BUCKET}",
        f"Flip Affine | ta({TA_NAMES} BiasField) {BASIC_GE_NAMES} Contrast LowRes Crop {NORMALIZATION_BUCKET}",
    ],
    "light": [
        f"Spatial | {BASIC_GE_NAMES} InvGamma Contrast LowRes",
        f"Spatial | LowRes ta~() ge~({BASIC_GE_NAMES} InvGamma Contrast)",
        f"Spatial | ta() {BASIC_GE_NAMES} InvGamma Contrast LowRes",
    ],
    "contrast-agnostic": make_contrast_agnostic_layouts(),
    "random-normalization": make_contrast_agnostic_layouts(normalization=f"norm({BASE_NORMALIZATIONS})"),
    "consistency": make_contrast_agnostic_layouts(normalization=f"norm({BASE_NORMALIZATIONS})"),
    "heavy": make_contrast_agnostic_layouts(
        ta_names="Palette Inverse HistogramEqualization RedistributeSeg Scharr GIN", acquisition_name="Acq"
    ),
    "geometry": ["Spatial |", "Spatial | ta~() ge~()", "Spatial | ta()"],
}


def tokenize_layout(text):
    return re.findall(r"[\w~]+|\S", text)


def get_layout_tokens(directory, config, mode):
    config.setdefault("pipeline", {})["mode"] = mode
    text = run_cli("layout", write_json(directory / "c.json", config)).stdout.split("\n\n")[0]
    for pattern, replacement in [
        (r"bucket (\w+), p 1, shuffled:(.*)", r"\1~(\2)"),
        (r"bucket (\w+), p 1, (?:in order|one of):(.*)", r"\1(\2)"),
        ("-- shared geometric output --", "|"),
        ("snapshot statistics", "<"),
        ("restore statistics", ">"),
        (r"\bRandom|Transform|Normalization|GPU|CPU", ""),
    ]:
        text = re.sub(pattern, replacement, text)
    return tokenize_layout(text)


@pytest.mark.parametrize("name", SMAUGLAB_LAYOUTS | PRESET_LAYOUTS)
def test_shipped_config_has_expected_layout(tmp_path, name):
    directory = REPOSITORY_ROOT / "configs" if name in PRESET_LAYOUTS else get_data_path("smauglab-configs")
    config = json.loads((directory / f"{name}.json").read_text())
    assert [get_layout_tokens(tmp_path, config, mode) for mode in MODES] == [
        tokenize_layout(text) for text in (SMAUGLAB_LAYOUTS | PRESET_LAYOUTS)[name]
    ]


def test_every_preset_has_expected_layout():
    assert {path.stem for path in REPOSITORY_ROOT.glob("configs/*.json")} == set(PRESET_LAYOUTS)


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ({}, "| Zscore Crop Gamma Flip Sin"),
        ({"retain_stats": {}}, "| Gamma Flip < Sin > Crop Zscore"),
    ],
)
def test_config_order_follows_file_order(tmp_path, pipeline, expected):
    names = "ZscoreNormalizationGPU RandomCropTransformGPU RandomGammaGPU RandomFlipTransformGPU RandomSinGPU"
    config = {"GPU": {name: {} for name in names.split()}, "pipeline": {"order": "config"} | pipeline}
    assert get_layout_tokens(tmp_path, config, "sequential") == tokenize_layout(expected)
