"""Smoke test for tests/bench/compare.py."""

import subprocess
import sys

from support.program import REPOSITORY_ROOT
from support.samples import get_data_path


def test_benchmark_reports_baseline_and_augscope_timings():
    get_data_path("")
    arguments = ["--quick", "--threads", "1", "--only", "^Gamma|RandomGamma", "configs", "transforms", "augment"]
    text = subprocess.check_output([sys.executable, REPOSITORY_ROOT / "tests/bench/compare.py", *arguments], text=True)
    rows = [
        line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ") and "Ratio" not in line
    ]
    assert len(rows) == 4 + 2 + 1
    # The last ratio of `augment` divides by a difference of two times, which can be negative on a loaded machine.
    measurements = [measurement for row in rows[:-1] for measurement in row[2:5]] + rows[-1][1:4]
    assert all(float(measurement) > 0 for measurement in measurements), text


def test_benchmark_leaves_torch_compile_at_nnunet_default():
    """nnU-Net compiles its network on a GPU unless the variable is set, which no run on a CPU can observe."""
    source_paths = [*(REPOSITORY_ROOT / "tests/bench").glob("*.py"), REPOSITORY_ROOT / "packaging/gpu-server"]
    assert [path.name for path in source_paths if "nnUNet_compile" in path.read_text()] == []
