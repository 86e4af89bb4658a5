"""Measures the peak memory of predicting many classes on a large scan with a tiny network."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from support.datasets import edit_json, make_dataset, prepare_dataset, run_training
from support.program import load_volume, run_cli, save_volume
from support.samples import DATA_DIRECTORY


def write_scan(directory, shape):
    """Writes the abdominal CT and its 61 organ labels, upsampled to `shape`."""
    for name in ("image", "organs"):
        source_volume = load_volume(DATA_DIRECTORY / f"volumes/abdomen-ct/{name}.nii.gz")
        indices = np.ix_(
            *(
                np.arange(target_extent) * extent // target_extent
                for extent, target_extent in zip(source_volume.shape, shape, strict=True)
            )
        )
        save_volume(directory / f"{name}.nii", source_volume.astype(np.int16)[indices])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=(800, 512, 512))
    parser.add_argument("--classes", type=int, default=117)
    parser.add_argument("--only-write", type=Path, help="write the scan to this directory and exit")
    options = parser.parse_args()
    if options.only_write:
        write_scan(options.only_write, options.shape)
        return
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        labels = {"background": 0} | {str(label): label for label in range(1, options.classes + 1)}
        dataset = prepare_dataset(make_dataset(directory / "raw", labels=labels), directory / "preprocessed")
        model_directory = run_training(dataset, directory, "--skip-validation").parent
        edit_json(
            model_directory / "plans.json",
            lambda plans: plans["configurations"]["3d_fullres"].update(patch_size=[128] * 3),
        )
        write_scan(directory, options.shape)
        start_time = time.perf_counter()
        run_cli("predict", model_directory, directory / "image.nii", "-o", directory / "out")
        peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        shape = load_volume(directory / "out/image.nii.gz").shape
        print(f"{shape}: {time.perf_counter() - start_time:.0f} s, {peak_gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
