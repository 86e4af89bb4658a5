"""Generates docs/gallery by applying every transform to the phantom: build/env/bin/python packaging/gallery.py"""

import json
import subprocess
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
UNSYNCHRONIZED_CHANNELS = {"synchronize_channels": False}
GAMMA_PARAMS = {"gamma": [0.4, 2.5], "p_invert_image": 0, "p_retain_stats": 1, "p_per_channel": 1}

# Required keys, and stronger parameters for transforms whose defaults have no visible effect.
TRANSFORM_PARAMS: dict[str, dict[str, object]] = {
    "RandomFlipTransformGPU": {"flip_axis": [0, 1]},
    "RandomSynthSegGPU": {"em_label_completion": True},
    "PaletteSynthesisGPU": {"initial_partitioner": {"type": "em_gmm"}},
    "RandomDomainTransferGPU": {"bank_path": "bank.npz", "any_source": True, "include_self": False},
    "RandomClampGPU": {"max_clamp_amount": 0.3},
    "RandomCropTransformGPU": {"crop": [0.6, 0.8], "pos": [0.4, 0.6]},
    "RandomGammaGPU": {"gamma_range": [0.4, 2.5]},
    "RandomInvGammaGPU": {"gamma_range": [0.4, 2.5]},
    "RandomLowResTransformGPU": {"scale": [0.15, 0.4]},
    "RandomAcqTransformGPU": {"scale": [0.15, 0.3]},
    "MeanScaleNormalizationGPU": {"stats_from": "seg"},
    "ShapeTransform": {"shape_min": 48},
    "ArtifactTransform": {"motion": True, "ghosting": True},
    "SpatialCustomTransform": {"affine": True, "elastic": True},
    "SpatialTransform": {"random_crop": False, "patch_center_dist_from_border": 0, "p_rotation": 1, "p_scaling": 1},
    "GaussianNoiseTransform": {"noise_variance": [0.2, 0.6]},
    "MultiplicativeBrightnessTransform": {"multiplier_range": [0.5, 1.5], **UNSYNCHRONIZED_CHANNELS},
    "ContrastTransform": {"contrast_range": [0.5, 1.8], "preserve_range": True, **UNSYNCHRONIZED_CHANNELS},
    "SimulateLowResolutionTransform": {
        "scale": [0.15, 0.4],
        "synchronize_axes": True,
        "ignore_axes": [],
        **UNSYNCHRONIZED_CHANNELS,
    },
    "GammaTransform": {**GAMMA_PARAMS, **UNSYNCHRONIZED_CHANNELS},
    "MirrorTransform": {"allowed_axes": [0, 1]},
}


def run_cli(*arguments: str | Path) -> str:
    return subprocess.check_output([REPOSITORY_ROOT / "build/bin/augscope", *arguments], text=True)


def generate_samples(directory: Path, section: str, blocks: dict[str, dict[str, object]]) -> list[Path]:
    config_path = directory / "config.json"
    config_path.write_text(json.dumps({section: blocks}))
    output_directory = directory / next(iter(blocks), "input")
    force_arguments = [f"--force={name}" for name in blocks]
    run_cli(
        *("augment", "phantom", "--config", config_path, "--out", output_directory, "--count=2", "--format=nii"),
        *("--overwrite", *force_arguments),
    )
    return sorted(output_directory.glob("*/image.nii"))


def load_sagittal_slice(path: Path) -> NDArray[np.float64]:
    return np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj, np.float64)[64, ::-1, ::-1].T


def render_slice(values: NDArray[np.float64], window_source: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Renders `values` with the intensity window of `window_source`, above a caption with the value range."""
    canvas = Image.new("L", (132, 144), 255)
    canvas.paste(
        Image.fromarray(np.interp(values, np.quantile(window_source, [0.005, 0.995]), [0, 255]).astype(np.uint8))
    )
    ImageDraw.Draw(canvas).text((2, 130), f"{values.min():.2f} to {values.max():.2f}", fill=0)
    return np.asarray(canvas)


def main() -> None:
    gallery_directory = REPOSITORY_ROOT / "docs/gallery"
    gallery_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        original_path, redistributed_path = (
            generate_samples(directory, "GPU", {})[0],
            generate_samples(directory, "GPU", {"RandomRedistributeSegGPU": {}})[0],
        )
        labels_path = original_path.with_name("labels.nii")
        run_cli(
            *("bank", "--scan", "A", original_path, labels_path, "--scan", "B", redistributed_path, labels_path),
            *("-o", directory / "bank.npz"),
        )
        source_slice = load_sagittal_slice(original_path)
        for entry in json.loads(run_cli("list", "--json")):
            result_slices = map(
                load_sagittal_slice,
                generate_samples(
                    directory, entry["backend"].upper(), {entry["name"]: TRANSFORM_PARAMS.get(entry["name"], {})}
                ),
            )
            use_result_window = entry["group"].upper() in ("TA", "NORM")
            tiles = [
                render_slice(result_slice, result_slice if use_result_window else source_slice)
                for result_slice in result_slices
            ]
            Image.fromarray(np.hstack([render_slice(source_slice, source_slice), *tiles])).save(
                gallery_directory / f"{entry['name']}.jpg", quality=82
            )


if __name__ == "__main__":
    main()
