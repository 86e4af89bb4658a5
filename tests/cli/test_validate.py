"""Tests `validate` and `hash`."""

import hashlib
import json

import pytest

from support.program import make_single_transform_config, run_cli, write_json
from support.samples import PAPER_CONFIG, get_data_path

# The expected hash of each config file, including the hashes that SmaugLab publishes.
HASHES = {
    "transform_params_one-sequence-to-segment-them-all.json": "c69b9872",
    "transform_params_paper-synthseg.json": "580beb13",
    "transform_params_paper-palette-ours.json": "3a4eb987",
    "transform_params_gpu.json": "c80bd868",
    "transform_params_gpu_stats-restore.json": "0c1d0548",
    "transform_params_hybrid.json": "c482b7d3",
    "derived_random-order.json": "520c67b7",
    "variants/paper-synthseg_before-em-merge.json": "0d5d802f",
    "variants/paper-synthseg_seg-unit.json": "5b0c6e1b",
    "variants/gpu_mix-in-out.json": "49138fe4",
    "variants/hybrid_mix-in-out.json": "c95704cd",
    "legacy/transform_params.json": "f08f10c9",
    "legacy/transform_params_gpu.json": "fb241a37",
    "legacy/transform_params_hybrid.json": "736ef018",
    "legacy/transform_params_hybrid_TAGE.json": "181aeca5",
}


@pytest.fixture
def config_validator(tmp_path):
    def validate_config(config, expected_status=1):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "c.json").write_bytes(text.encode())
        return run_cli("validate", "c.json", cwd=tmp_path, expected_status=expected_status).stdout

    return validate_config


def test_hashes_match_published_values():
    assert run_cli("hash", *HASHES, cwd=get_data_path("smauglab-configs")).stdout == "".join(
        f"{digest}  {file_name}\n" for file_name, digest in HASHES.items()
    )


@pytest.mark.parametrize(
    "text",
    [
        r'{"a":[0,0.0,-0,0.50,1E2,1e-4,1e-5,1e16],"_c":"\u00e9\n/","GPU":{}}',
        r'{"b":1,"b":2,"a":{"z":null,"Z":true,"é":"\ud83d\ude00\u0001\"\\"}}',
        "[-0.0,123456789012345678901234567890,1.5e16,9999999999999998.0,5e-324,0.1e-3,NaN,-Infinity]",
    ],
)
def test_hash_matches_python_canonical_json(tmp_path, text):
    (tmp_path / "c.json").write_text(text)
    canonical_text = json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert run_cli("hash", tmp_path / "c.json").stdout[:8] == hashlib.sha256(canonical_text.encode()).hexdigest()[:8]


def test_diagnostics_include_line_and_column(config_validator):
    text = """{
  "_é": "é", "GPU": {
    "RandomGamaGPU": {},
    "RandomGammaGPU": {"gama_range": [1, 2], "p": 1.5, "retain_stats": null},
    "RandomClampGPU": {"p": "0.5", "p": 1}
  },
  "pipline": {}
}"""
    expected = [
        ("3:5", 'did you mean "RandomGammaGPU"'),
        ("4:24", 'did you mean "gamma_range"'),
        ("4:51", "from 0 to 1"),
        ("4:72", "null"),
        ("5:36", '"p"'),
        ("7:3", "pipeline"),
    ]
    lines = [line for line in config_validator(text).splitlines() if ": error: " in line]
    assert len(lines) == len(expected)
    for line, (location, expected_message) in zip(lines, expected, strict=True):
        assert line.startswith(f"c.json:{location}: error: ")
        assert expected_message in line


def make_gpu_config(pipeline=None, **blocks):
    return {"GPU": blocks} | ({} if pipeline is None else {"pipeline": pipeline})


def make_palette_config(**block):
    return make_gpu_config(PaletteSynthesisGPU=block)


CONSISTENCY_CONFIG = {"loss": {"consistency": {"enabled": True}}}
LATE_FLIP_CONFIG = make_gpu_config({"order": "config"}, RandomGammaGPU={}, RandomFlipTransformGPU={})


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ({}, '"GPU" or a "CPU"'),
        ([], "object"),
        ({"GPU": None}, "null"),
        ({"GPU": {}, "pipeline": None}, "null"),
        (make_gpu_config(RandomGammaGPU=None), "object"),
        (make_gpu_config(GammaTransform={}), "belongs in the CPU section"),
        (make_gpu_config(RandomGammaGPU={"probability": 1}), '"p"'),
        (make_gpu_config(RandomGammaGPU={"_comment": ""}), "_comment"),
        (make_gpu_config(RandomGammaGPU={"gamma_range": [2, 1]}), "gamma_range"),
        (make_gpu_config(RandomGammaGPU={"apply_to_channel": [-1]}), "apply_to_channel"),
        (make_gpu_config(RandomGammaGPU={"mix_in_out": True, "seg_unit": "label"}), "dialect"),
        (make_gpu_config(RandomRandConvGPU={"kernel_sizes": [2]}), "odd"),
        (make_gpu_config(RandomCropTransformGPU={"pad_value": True}), "pad_value"),
        (make_gpu_config(RandomGINGPU={"apply_to_channel": [0, 0]}), "lists channel 0 twice"),
        (make_gpu_config(RandomSynthSegGPU={"apply_affine": True}), "does not modify the geometry"),
        (make_gpu_config(PercentileNormalizationGPU={"percentiles": [1, 99]}), "from 0 to 1"),
        (make_gpu_config({"mode": "random"}), "random_order"),
        (make_gpu_config({"random_choose": {"ta_probabilty": 1}}), 'did you mean "ta_probability"'),
        (make_gpu_config({"random_choose": {"ta_probability": 2}}), "from 0 to 1"),
        (make_gpu_config({"mode": "random_order", "shuffle": ["TA"]}), "sequential"),
        (make_gpu_config({"retain_stats": {"stats": ["std", "std"]}}), "two different"),
        (make_palette_config(initial_partitioner={"type": "voronoi"}), "refinement_partitioners"),
        (make_palette_config(refinement_partitioners=[{"type": "identity"}, {}]), "[1]"),
        (make_palette_config(overlay={"blend_strength": [0.9, 0.1]}), "blend_strength"),
        ({"CPU": {"MirrorTransform": {"allowed_axes": None}}}, "allowed_axes"),
        ({"CPU": {"MirrorTransform": {"allowed_axes": [0], "p": 1}}}, "is always applied"),
        (make_single_transform_config("SpatialTransform", {"patch_size": [8, 8, 8]}), "is set by the plans"),
        ({"GPU": {}, "loss": {"consistency": {"weight": True}}}, "weight"),
        (make_gpu_config() | CONSISTENCY_CONFIG, "requires transforms"),
        (LATE_FLIP_CONFIG | CONSISTENCY_CONFIG, "RandomFlipTransformGPU is a geometric transform"),
        ('{"GPU": {"RandomGammaGPU": {"p": 1,}}}', "trailing comma"),
        ('{"GPU": {} // why\n}', "comment"),
        ('{"GPU": {"RandomGammaGPU": {"p": NaN}}}', "RandomGammaGPU.p"),
        ("[" * 100, "nesting depth"),
        ("", "empty"),
    ],
)
def test_invalid_config_reports_error(config_validator, config, expected_message):
    assert any(": error: " in line and expected_message in line for line in config_validator(config).splitlines())


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        (make_gpu_config(ZscoreNormalizationGPU={"p": 0}, MinMaxNormalizationGPU={}), "selected with probability 1/2"),
        (make_gpu_config({"random_choose": {"ge_probability": 0.5}}), "no effect"),
        (make_gpu_config({"mode": "random_order_ta"}), "does not shuffle the TA transforms"),
        (make_gpu_config(RandomGammaGPU={"same_on_batch": False}), "overridden"),
        (make_gpu_config({"retain_stats": {}}, RandomGammaGPU={"retain_stats": True}), "redundant"),
        (make_gpu_config({"retain_stats": {"percentiles": [0.01, 0.99]}}), "in percent"),
        (make_gpu_config(RandomLaplaceGPU={"absolute": True}), "no effect"),
        (make_gpu_config(RandomGammaGPU={}) | CONSISTENCY_CONFIG, "no geometric transform is enabled"),
    ],
)
def test_ineffective_setting_reports_warning(config_validator, config, expected_message):
    assert any(": warning: " in line and expected_message in line for line in config_validator(config, 0).splitlines())


@pytest.mark.parametrize(
    "config",
    [
        LATE_FLIP_CONFIG,
        make_gpu_config(dict.fromkeys(["mode", "order", "same_on_batch", "shuffle", "random_choose", "retain_stats"])),
        {"_a": 1, "GPU": {"_b": []}, "pipeline": {"_c": None}, "loss": {"_d": 1, "consistency": {"_e": 1}}},
        make_palette_config(overlay={"enabled": False, "anything": 1}),
    ],
)
def test_valid_config_is_accepted(config_validator, config):
    assert config_validator(config, 0) == "c.json: ok\n"


@pytest.mark.parametrize(
    "reformat_text",
    [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("    ", "\t")],
)
def test_config_accepts_bom_crlf_and_tabs(tmp_path, config_validator, reformat_text):
    config_validator(reformat_text(get_data_path(PAPER_CONFIG).read_text()), 0)
    arguments = ("augment", "phantom", "--dry-run", "--count", 3, "--config")
    assert run_cli(*arguments, tmp_path / "c.json").stdout == run_cli(*arguments, get_data_path(PAPER_CONFIG)).stdout


def test_multiple_files_support_quiet_and_json_output(tmp_path):
    valid_config, invalid_config = (
        write_json(tmp_path / "good.json", make_gpu_config()),
        write_json(tmp_path / "bad.json", make_gpu_config(Nothing={})),
    )
    assert run_cli("validate", "-q", valid_config).stdout == ""
    assert "good.json" not in run_cli("validate", "-q", valid_config, invalid_config, expected_status=1).stdout
    report = json.loads(
        run_cli("validate", "--json", valid_config, invalid_config, tmp_path / "absent.json", expected_status=1).stdout
    )
    assert [file_report["ok"] for file_report in report] == [True, False, False]
    assert (report[1]["problems"][0]["line"], report[1]["problems"][0]["column"]) == (3, 3)


def test_bracketed_argument_is_one_file_name(tmp_path):
    write_json(tmp_path / "[a,b]", {"GPU": {}})
    digest = hashlib.sha256(b'{"GPU":{}}').hexdigest()[:8]
    assert run_cli("hash", "[a,b]", cwd=tmp_path).stdout == f"{digest}  [a,b]\n"


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ('{"GPU": {}, "_note": NaN5}', "c.json:1:"),
        (
            make_single_transform_config("RandomGINGPU", {"n_layers": 16, "interm_channels": 32, "kernel_sizes": [9]}),
            "the limit is 250000",
        ),
        (
            make_single_transform_config(
                "RandomSynthSegGPU", {"randomise_res": False, "data_res": [60, 1, 1], "atlas_res": 0.1}
            ),
            "1/64",
        ),
        (make_single_transform_config("RandomGammaGPU", {"gamma_range": [1e-300, 1]}), "gamma_range"),
    ],
)
def test_out_of_range_values_are_rejected(config_validator, config, expected_message):
    assert expected_message in config_validator(config)
