"""Fixtures and process settings that all Python tests share."""

import signal

import pytest

from support.datasets import make_dataset, prepare_dataset


def pytest_configure():
    """Keeps child processes from inheriting ignored signals, as they would if the tests run in the background."""
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(signal_number) == signal.SIG_IGN:
            # Unlike SIG_IGN, a handler reverts to the default action in a child process.
            signal.signal(signal_number, lambda *_: None)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A preprocessed dataset of six small cases, with plans for a narrow network. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("data")
    return prepare_dataset(make_dataset(directory / "Dataset007_Blobs"), directory / "preprocessed", array_format="npz")
