"""Tests how `bank` reads datasets. tests/reference/test_domain_transfer.py tests the curves."""

import numpy as np

from support.datasets import CLASSES, make_dataset, reorient_files
from support.program import run_cli


def test_registered_scans_are_paired_in_any_axis_order_without_ignore_label(tmp_path):
    def ignore_slices(_, __, labels):
        labels[:2] = 4

    arguments = []
    for domain in ("A", "B"):
        make_dataset(tmp_path / domain, case_count=1, edit_case=ignore_slices, labels=CLASSES | {"ignore": 4})
        arguments += ["--dataset", domain, tmp_path / domain]
    reorient_files(tmp_path.glob("B/*Tr/*"), "PIR")
    assert "A to B: from registered scans" in run_cli("bank", *arguments, "-o", tmp_path / "bank.npz").stdout
    with np.load(tmp_path / "bank.npz") as bank:
        assert bank["num_classes"] == 4
        # The images are equal, so the curve of the blob is the identity within the blob's intensities.
        np.testing.assert_allclose(bank["A__B"][1][225:245], np.linspace(0, 1, 256)[225:245], atol=1 / 255)


def test_differently_numbered_labels_are_rejected(tmp_path):
    make_dataset(tmp_path / "A", case_count=1)
    make_dataset(tmp_path / "B", case_count=1, labels=CLASSES | {"blob": 2, "pair": 1})
    arguments = ("--dataset", "A", tmp_path / "A", "--dataset", "B", tmp_path / "B", "-o", tmp_path / "bank.npz")
    assert '"pair" is 1, but 2' in run_cli("bank", *arguments, expected_status=1).stderr
