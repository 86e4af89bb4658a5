"""Tests `augscope explore` with OpenGL, without OpenGL and without a display."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.program import EXECUTABLE, run_cli
from support.samples import PAPER_CONFIG, get_data_path

HEADLESS_ENVIRONMENT = {
    key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"
}
XVFB_SCREEN = "-screen 0 1366x768x24"


@pytest.mark.parametrize(
    "display_command",
    [["xvfb-run", "-a", "-s", XVFB_SCREEN], ["xvfb-run", "-a", "-s", f"{XVFB_SCREEN} -extension GLX"], []],
    ids=["OpenGL", "no GLX", "none"],
)
def test_screenshot_shows_scan(tmp_path, display_command):
    scan_directory = get_data_path("volumes/vertebrae-t2")
    arguments = [
        *("explore", scan_directory / "image.nii.gz", "--labels", scan_directory / "parts.nii.gz"),
        *("--config", get_data_path(PAPER_CONFIG), "--seed", "3"),
    ]
    subprocess.run(
        [*display_command, EXECUTABLE, *arguments, "--screenshot", tmp_path / "window.png"],
        env=HEADLESS_ENVIRONMENT,
        check=True,
        timeout=60,
    )
    pixels = np.asarray(Image.open(tmp_path / "window.png").convert("RGB"))
    height, width, _ = pixels.shape
    view_pixels = pixels[height // 8 : height * 3 // 4, width * 3 // 10 : width * 8 // 10]
    assert np.mean((np.ptp(view_pixels, axis=-1) == 0) & (view_pixels[..., 0] > 40)) > 0.15


def test_missing_display_reports_error():
    assert "no display" in run_cli("explore", env=HEADLESS_ENVIRONMENT, expected_status=1).stderr
    assert (
        "cannot open the window"
        in run_cli("explore", env=HEADLESS_ENVIRONMENT | {"QT_QPA_PLATFORM": "xcb"}, expected_status=1).stderr
    )


def test_screenshot_fails_for_missing_scan(tmp_path):
    process = run_cli(
        "explore",
        tmp_path / "absent.nii",
        "--screenshot",
        tmp_path / "window.png",
        env=HEADLESS_ENVIRONMENT,
        expected_status=1,
    )
    assert "absent.nii" in process.stderr
    assert not (tmp_path / "window.png").exists()


def test_gallery_runs_without_display(tmp_path):
    arguments = ("gallery", "--config", "light", "--count", 3, "-o", tmp_path / "sheet.png")
    run_cli(*arguments, "--sweep", "RandomBrightnessGPU.brightness_range=1:3", "--seed", 0, env=HEADLESS_ENVIRONMENT)
    pixels = np.asarray(Image.open(tmp_path / "sheet.png").convert("L")).astype(float)
    bright_fractions = [np.mean(pixels[8:264, 8 + 264 * cell_index :][:, :256] > 200) for cell_index in range(3)]
    assert bright_fractions[0] < bright_fractions[1] < bright_fractions[2]
    assert "--overwrite" in run_cli(*arguments, env=HEADLESS_ENVIRONMENT, expected_status=1).stderr
    assert (
        "did you mean"
        in run_cli(
            *arguments, "--overwrite", "--sweep", "Gamma.gamma_range", env=HEADLESS_ENVIRONMENT, expected_status=1
        ).stderr
    )
