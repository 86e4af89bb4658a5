"""Tests `list`, `show`, `template`, `matrix`, `schema`, `reference` and `migrate`."""

import json

import jsonschema
import pytest

from support.program import REPOSITORY_ROOT, make_single_transform_config, run_cli, run_cli_json, write_json
from support.samples import get_data_path

MIGRATED_HASHES = {
    "transform_params.json": "10c4c547",
    "transform_params_gpu.json": "cf699dc2",
    "transform_params_hybrid.json": "c95704cd",
    "transform_params_hybrid_TAGE.json": "c5fb06c0",
}


def list_transform_names(*arguments):
    return [entry["name"] for entry in run_cli_json("list", "--json", *arguments)]


def test_list_filters_by_backend_and_group():
    assert (len(list_transform_names("--backend", "gpu")), len(list_transform_names("--backend", "cpu"))) == (37, 22)
    assert list_transform_names("--group", "occ") == ["RandomCropTransformGPU"]
    schemes = ["Zscore", "MinMax", "Percentile", "RobustZscore", "MaxScale", "MeanScale"]
    assert list_transform_names("--group", "norm", "--backend", "gpu") == [
        f"{scheme}NormalizationGPU" for scheme in schemes
    ]
    second_entry = run_cli_json("list", "--json", "--backend", "gpu")[1]
    assert (second_entry["name"], second_entry["position"]) == ("RandomAffineGPU", 1)
    assert set(second_entry) >= {"backend", "aug_id", "group", "summary"}


def test_show_prints_parameters_and_suggests_names():
    assert "REQUIRED" in run_cli("show", "MirrorTransform").stdout
    assert "[0.7,1.5]" in run_cli("show", "RandomGammaGPU").stdout.replace(" ", "")
    assert "RandomGammaGPU" in run_cli("show", "gamma", expected_status=1).stderr


def test_template_validates_except_for_required_keys(tmp_path):
    template = run_cli_json("template")
    assert list(template["GPU"]) == list_transform_names("--backend", "gpu")
    del template["GPU"]["RandomDomainTransferGPU"]
    run_cli("validate", write_json(tmp_path / "gpu.json", template))
    run_cli("template", "--backend", "cpu", "-o", tmp_path / "cpu.json")
    assert "allowed_axes" in run_cli("validate", tmp_path / "cpu.json", expected_status=1).stdout


def test_matrix_lists_every_transform():
    row = next(line for line in run_cli("matrix", "--format", "md").stdout.splitlines() if "RandomScharrGPU" in line)
    assert "ScharrConvTransform" in row
    assert all(name in json.dumps(run_cli_json("matrix", "--format", "json")) for name in list_transform_names())


@pytest.mark.parametrize(
    ("command", "relative_path"), [("schema", "resources/config.schema.json"), ("reference", "docs/transforms.md")]
)
def test_generated_files_are_up_to_date(command, relative_path):
    assert run_cli(command).stdout == (REPOSITORY_ROOT / relative_path).read_text(), (
        f"run `packaging/run {command} -o {relative_path} --write`"
    )


def test_every_transform_has_gallery_image():
    assert {path.stem for path in (REPOSITORY_ROOT / "docs/gallery").glob("*.jpg")} == set(list_transform_names())


@pytest.fixture(scope="module")
def validator():
    schema = run_cli_json("schema")
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_schema_accepts_every_shipped_config(validator):
    directory = get_data_path("smauglab-configs")
    paths = [*directory.glob("*.json"), *directory.glob("variants/*.json"), *REPOSITORY_ROOT.glob("configs/*.json")]
    assert len(paths) >= 16
    for path in paths:
        validator.validate(json.loads(path.read_text()))


def test_schema_agrees_with_validate_on_every_key(validator, tmp_path):
    values = [None, True, -1, 0, 0.5, 3, "min", [], [1], [0, 1], [1, 2, 3], [[1, 2]] * 3, {}]
    template = run_cli_json("template")["GPU"]
    del template["RandomDomainTransferGPU"]
    configs = [
        make_single_transform_config(name, {key: value})
        for name, block in template.items()
        for key in [*block, "x"]
        for value in values
    ]
    paths = [write_json(tmp_path / str(index), config).name for index, config in enumerate(configs)]
    report = run_cli_json("validate", "--json", *paths, cwd=tmp_path, expected_status=1)
    assert 0.1 < sum(file_report["ok"] for file_report in report) / len(configs) < 0.5
    assert [
        config
        for config, file_report in zip(configs, report, strict=True)
        if validator.is_valid(config) != file_report["ok"]
    ] == []


@pytest.mark.parametrize("name", MIGRATED_HASHES)
def test_migrate_matches_smauglab_hash(tmp_path, name):
    legacy_config = get_data_path("smauglab-configs/legacy") / name
    assert (
        "augscope migrate"
        in run_cli("augment", "phantom", "--config", legacy_config, "--dry-run", expected_status=1).stderr
    )
    run_cli("migrate", legacy_config, "-o", tmp_path / "new.json")
    assert run_cli("hash", tmp_path / "new.json").stdout[:8] == MIGRATED_HASHES[name]
    assert (
        "exists"
        in run_cli(
            "migrate",
            "-o",
            tmp_path / "new.json",
            write_json(tmp_path / "old.json", {"FlipTransform": {}}),
            expected_status=1,
        ).stderr
    )


def migrate_config(tmp_path, legacy_config):
    return run_cli_json("migrate", write_json(tmp_path / "old.json", legacy_config))


def test_migrate_preserves_legacy_behavior(tmp_path):
    migrated_config = migrate_config(
        tmp_path, {"ScharrTransform": {"kernel_type": "Laplace", "probability": 1}, "RandomChooseXTransforms": {}}
    )
    assert migrated_config["GPU"] == {"RandomLaplaceGPU": {"p": 1, "retain_stats": True}}
    assert migrated_config["pipeline"]["mode"] == "random_order"
    assert migrate_config(tmp_path, {"ShapeTransform": {}}) == {"CPU": {"ShapeTransform": {"p": 0}}}


def test_migrate_rejects_unknown_block_and_current_format(tmp_path):
    assert "Wobble" in run_cli("migrate", write_json(tmp_path / "c.json", {"Wobble": {}}), expected_status=1).stderr
    assert "already" in run_cli("migrate", "default", expected_status=1).stderr
