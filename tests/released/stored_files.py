"""Locates, reads and compares the files in the fixtures."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.program import load_volume

FIXTURES_DIRECTORY = Path(__file__).parent / "fixtures"
RELEASE_COMMIT = "fe6b0d3"
TRACE_VERSION_1_COMMIT = "216f874"


def read_json(path):
    return json.loads(path.read_text())


def snapshot_directory(directory):
    """Returns the modification time and the content of every file under `directory`, keyed by path."""
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.rglob("*") if path.is_file()}


def iterate_leaves(document, key_path=()):
    """Yields (key path, value) for every scalar and every empty container in a JSON document."""
    if isinstance(document, dict | list) and document:
        for key, value in document.items() if isinstance(document, dict) else enumerate(document):
            yield from iterate_leaves(value, (*key_path, key))
    else:
        yield key_path, document


def assert_values_preserved(actual, expected, tolerance, ignored_keys=()):
    """Asserts that `actual` has every value of the JSON document `expected`. `actual` may have additional keys.

    `tolerance` is both absolute and relative, and applies to floats only. Values under `ignored_keys` are skipped.
    """
    actual_leaves = dict(iterate_leaves(actual))
    for key_path, expected_value in iterate_leaves(expected):
        if not set(key_path).isdisjoint(ignored_keys):
            continue
        assert key_path in actual_leaves
        if isinstance(expected_value, float):
            assert actual_leaves[key_path] == pytest.approx(expected_value, abs=tolerance, rel=tolerance), key_path
        else:
            assert actual_leaves[key_path] == expected_value, key_path


def assert_volumes_close(actual_path, expected_path):
    np.testing.assert_allclose(
        load_volume(actual_path), load_volume(expected_path), rtol=0, atol=1e-4, err_msg=str(actual_path)
    )
