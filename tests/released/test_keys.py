"""Tests that the current program still writes every key of the release's files. It may add keys."""

import csv
import json
import pickletools
import zipfile

import pytest

from released.make_fixtures import FixtureWriter
from released.stored_files import FIXTURES_DIRECTORY, RELEASE_COMMIT, read_json
from support.datasets import read_json_lines
from support.program import EXECUTABLE


def read_csv_header(path):
    return dict.fromkeys(next(csv.reader(path.read_text().splitlines())))


def read_checkpoint_entry(path):
    """Returns the JSON document under the checkpoint's `augscope` key, without unpickling the checkpoint."""
    with zipfile.ZipFile(path) as archive:
        (member_name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        operations = pickletools.genops(archive.read(member_name))
        strings = [argument for _, argument, _ in operations if isinstance(argument, str)]
    return json.loads(strings[strings.index("augscope") + 1])


READERS_BY_EXTENSION = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".csv": read_csv_header,
    ".pth": read_checkpoint_entry,
}


def collect_key_paths(document, prefix=""):
    """Returns the path of every key in a JSON document. The items of an array share the path `array[]`."""
    key_paths = set()
    if isinstance(document, dict):
        for key, value in document.items():
            key_paths |= {f"{prefix}/{key}"} | collect_key_paths(value, f"{prefix}/{key}")
    elif isinstance(document, list):
        for item in document:
            key_paths |= collect_key_paths(item, f"{prefix}[]")
    return key_paths


def read_key_paths(directory, pattern):
    (path,) = directory.glob(pattern)
    return collect_key_paths(READERS_BY_EXTENSION[path.suffix](path))


@pytest.fixture(scope="module")
def current_directory(tmp_path_factory):
    """The output of the current program for the commands that wrote the fixtures."""
    writer = FixtureWriter(EXECUTABLE.resolve(), tmp_path_factory.mktemp("current"))
    writer.write_inputs()
    writer.write_samples()
    writer.write_preprocessed_dataset()
    writer.write_model_outputs(writer.write_finished_run())
    writer.write_nonfinite_run()
    return writer.root


@pytest.mark.parametrize(
    "pattern",
    [
        "preprocessed/*/augscope_*.json",
        "finished/**/run.json",
        "finished/**/steps.jsonl",
        "finished/**/epochs.jsonl",
        "finished/**/checkpoint_final.pth",
        "nonfinite/**/steps.jsonl",
        "nonfinite/**/fault.json",
        "nonfinite/**/traces.json",
        "predictions/augscope_predict.json",
        "audit/audit.json",
        "audit/audit.csv",
        "samples/000/trace.json",
    ],
)
def test_release_keys_are_still_written(current_directory, pattern):
    expected_key_paths = read_key_paths(FIXTURES_DIRECTORY / RELEASE_COMMIT, pattern)
    assert expected_key_paths
    assert expected_key_paths - read_key_paths(current_directory, pattern) == set()
