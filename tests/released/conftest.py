"""Provides writable copies of the frozen fixtures."""

import shutil

import pytest

from released.stored_files import FIXTURES_DIRECTORY, RELEASE_COMMIT


@pytest.fixture
def release_directory(tmp_path):
    """A copy of the release's files. The absolute paths inside them name a directory that does not exist."""
    return shutil.copytree(FIXTURES_DIRECTORY / RELEASE_COMMIT, tmp_path / RELEASE_COMMIT)
