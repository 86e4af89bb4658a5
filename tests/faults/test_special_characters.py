"""Tests special characters in file, case and label names, and a locale with a decimal comma."""

import csv
import json
import os
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from support.datasets import make_dataset, prepare_dataset, read_json_lines, run_training
from support.program import run_cli, save_volume, write_json
from support.samples import make_test_volume

CASE_NAMES = ["=1+1", "two words", 'it\'s "quoted"', "<b>&amp;", "脊髄 Ω", "-$(touch x),%s"]
LABELS = {"background": 0, "=SUM(A1)": 1, "<i>левый</i>": 2, 'a "b", c': 3}


def test_special_characters_work_in_train_predict_and_audit(tmp_path):
    directory = tmp_path / "=my 'data' <&> データ"
    raw_dataset = make_dataset(directory / "Dataset007_Ünï code", labels=LABELS)
    for path in list(raw_dataset.rglob("case_*")):
        path.rename(path.with_name(CASE_NAMES[int(path.name[5:7])] + path.name[7:]))
    config = write_json(directory / "=a <b>.json", {"GPU": {"RandomGammaGPU": {}}})
    fold_directory = run_training(
        prepare_dataset(raw_dataset, directory / "preprocessed"), directory / "results", "--tag", "=λ b", config=config
    )
    assert {case for line in read_json_lines(fold_directory / "steps.jsonl") for case in line["cases"]} <= set(
        CASE_NAMES
    )
    ElementTree.parse(fold_directory / "progress.svg")

    run_cli("predict", fold_directory, raw_dataset / "imagesTr", "-o", directory / "out")
    assert {path.name for path in (directory / "out").glob("*.nii.gz")} == {f"{case}.nii.gz" for case in CASE_NAMES}
    evaluation_output = run_cli("evaluate", directory / "out", raw_dataset / "labelsTr").stdout
    assert all(f"Dice of {name}: " in evaluation_output for name in list(LABELS)[1:])

    run_cli("audit", fold_directory, raw_dataset, "--all-cases", "--levels", 1, "-o", directory / "audit")
    report = json.loads((directory / "audit/audit.json").read_text())
    assert {case["name"] for case in report["cases"]} == set(CASE_NAMES)
    lowest_dice_cases = {
        row["worst_case"] for row in csv.DictReader((directory / "audit/audit.csv").read_text().splitlines())
    }
    assert lowest_dice_cases <= {f"'{case}" if case[0] in "=-" else case for case in CASE_NAMES}
    for index, input_path in enumerate((raw_dataset, fold_directory, directory / "audit")):
        run_cli("explore", input_path, "--config", config, "--screenshot", directory / f"<{index}>.png")
    assert not list(tmp_path.rglob("x"))


@pytest.fixture
def decimal_comma_environment(tmp_path):
    """Environment variables for a decimal-comma locale, compiled here because few machines have one installed."""
    charmap_entries = "".join(f"<U{code_point:04X}> \\x{code_point:02x}\n" for code_point in range(128))
    (tmp_path / "ascii").write_text(f"<code_set_name> UTF-8\nCHARMAP\n{charmap_entries}END CHARMAP\n")
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    arguments = ["localedef", "-c", "-f", tmp_path / "ascii", "-i", tmp_path / "source", tmp_path / "de_DE"]
    subprocess.run(arguments, capture_output=True, check=False)
    env = {key: value for key, value in os.environ.items() if key != "LC_ALL"}
    env |= {"LOCPATH": str(tmp_path), "LC_NUMERIC": "de_DE"}
    assert subprocess.check_output(["locale", "decimal_point"], env=env) == b",\n"
    return env


@pytest.mark.parametrize("extension", ["nii", "nrrd", "mha"])
def test_decimal_comma_locale_does_not_change_output(tmp_path, decimal_comma_environment, extension):
    scan_path = save_volume(tmp_path / "scan.nii", make_test_volume()[0], np.diag([0.5, 1.25, 2.75, 1]))
    results = []
    for index, env in enumerate((os.environ, decimal_comma_environment)):
        output_directory = tmp_path / str(index)
        run_cli("augment", scan_path, "--config", "default", "--format", extension, "--out", output_directory, env=env)
        image_path = output_directory / f"000/image.{extension}"
        sweep_arguments = ("--sweep", "RandomGammaGPU.gamma_range=0.5:1.5", "--count", 3)
        run_cli("gallery", image_path, *sweep_arguments, "-o", output_directory / "000/sheet.png", env=env)
        results.append([path.read_bytes() for path in sorted((output_directory / "000").iterdir())])
        results[-1].append(run_cli("info", image_path, "--json", env=env).stdout.replace(str(output_directory), ""))
    assert results[0] == results[1]
