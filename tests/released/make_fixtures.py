"""Writes the files that a release of augscope stores, as fixtures for the compatibility tests.

    make_fixtures.py PROGRAM fixtures/COMMIT

The fixtures of a release are never regenerated or edited: they represent files that users already have. If a test
fails on them, fix the program. A new release gets a new directory.
"""

import argparse
import json
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

# The program stores absolute paths, so it runs in this temporary directory rather than in a checkout.
GENERATION_DIRECTORY = Path("/tmp/augscope-fixtures")

DATASET_NAME = "Dataset001_Spheres"
RAW_DATASET = f"raw/{DATASET_NAME}"
PREPROCESSED_DATASET = f"preprocessed/{DATASET_NAME}"
SCAN_ARGUMENTS = (f"{RAW_DATASET}/imagesTr/case_0_0000.nii.gz", "--labels", f"{RAW_DATASET}/labelsTr/case_0.nii.gz")
CASE_COUNT = 6
STEPS_PER_EPOCH = 25
SAMPLE_COUNT = 2
PRESETS = ("consistency", "contrast-agnostic", "default", "geometry", "heavy", "light", "random-normalization")

# Rounding can move a voxel into another histogram bin, so the configs whose voxels are compared use no histograms.
CONFIGS = {
    "training": {
        "CPU": {"SpatialTransform": {"random_crop": False, "patch_center_dist_from_border": 0, "p_rotation": 0.3}},
        "GPU": {
            "RandomGaussianNoiseGPU": {"p": 0.5, "std": 0.1},
            "RandomGammaGPU": {"p": 0.5, "retain_stats": True},
            "RandomCropTransformGPU": {"p": 0.2},
        },
        "pipeline": {"same_on_batch": False},
        "loss": {"consistency": {"enabled": True, "weight": 0.5}},
    },
    # The scaled patch is finite, but its variance overflows float32 in the network's first instance norm.
    "nonfinite": {"GPU": {"RandomBrightnessGPU": {"p": 0.3, "brightness_range": [1e28, 2e28]}}},
    "augment": {
        "GPU": {
            "RandomFlipTransformGPU": {"p": 1},
            "RandomGaussianNoiseGPU": {"p": 1, "std": 0.1},
            "RandomGammaGPU": {"p": 1},
            "RandomBiasFieldGPU": {"p": 1},
            "MinMaxNormalizationGPU": {"p": 1},
        },
        "pipeline": {"retain_stats": {"stats": ["mean", "std"]}},
    },
    "domain_transfer": {
        "GPU": {
            "RandomDomainTransferGPU": {"p": 1, "bank_path": "bank.npz", "source_label": "T1", "include_self": False}
        }
    },
}

# The parameters without a default, for the config that has every transform.
REQUIRED_PARAMETERS = {
    "SpatialTransform": {"random_crop": False, "patch_center_dist_from_border": 0, "p_rotation": 1, "p_scaling": 1},
    "MultiplicativeBrightnessTransform": {"multiplier_range": [0.75, 1.25], "synchronize_channels": False},
    "ContrastTransform": {"contrast_range": [0.75, 1.25], "preserve_range": True, "synchronize_channels": False},
    "SimulateLowResolutionTransform": {
        "scale": [0.5, 1],
        "synchronize_axes": False,
        "ignore_axes": [],
        "synchronize_channels": False,
    },
    "GammaTransform": {
        "gamma": [0.7, 1.5],
        "p_invert_image": 0.5,
        "p_retain_stats": 0.5,
        "p_per_channel": 1,
        "synchronize_channels": False,
    },
    "MirrorTransform": {"allowed_axes": [0, 1, 2]},
    "RandomDomainTransferGPU": {"bank_path": "bank.npz", "source_label": "T1"},
}


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n")


def save_volume(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array.T, np.diag([1.0, 1.0, 1.5, 1.0])), path)


def make_case(case_index, class_means=(300, 550, 120)):
    """Returns an int16 image and its labels: a sphere and a slab, with an additive sinusoidal texture."""
    shape = (12, 16 + case_index % 2, 16 + case_index % 3)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in shape), indexing="ij")
    labels = np.select([z**2 + y**2 + (x + 0.2 + 0.03 * case_index) ** 2 < 0.5, x > 0.55], [1, 2]).astype(np.uint8)
    texture = 25 * np.sin(7 * x + case_index) * np.cos(5 * y + 3 * z)
    return np.rint(np.choose(labels, class_means) + 20 * y + texture).astype(np.int16), labels


def make_training_arguments(output_directory, dataset=RAW_DATASET, epoch_count=3, steps_per_epoch=STEPS_PER_EPOCH):
    return (
        *("train", dataset, "--preprocessed", "preprocessed", "--config", "configs/training.json"),
        *("--out", output_directory, "--seed", 3, "--resume"),
        *("--epochs", epoch_count, "--steps-per-epoch", steps_per_epoch, "--val-steps", 2),
    )


def make_augment_arguments(config_name, *arguments):
    return (
        *("augment", *SCAN_ARGUMENTS, "--config", f"configs/{config_name}.json"),
        *("--seed", 7, "--step", 5, "--count", SAMPLE_COUNT, "--batch", SAMPLE_COUNT, "--patch", "8,10,12"),
        *arguments,
    )


def make_audit_arguments(model_directory, output_directory):
    return (
        *("audit", model_directory, RAW_DATASET, "--out", output_directory, "--levels", 2),
        *("--shift", "Inverse", "--shift", "Gamma", "--shift", "Noise", "--shift", "Bias field"),
    )


@dataclass
class FixtureWriter:
    """Runs `program` with `root` as the working directory. All relative paths are under `root`."""

    program: Path
    root: Path

    def run_command(self, *arguments):
        command = [self.program, *map(str, arguments)]
        return subprocess.run(command, cwd=self.root, stdout=subprocess.PIPE, text=True, check=True).stdout

    def write_inputs(self):
        """Writes the raw dataset and the configs."""
        for case_index in range(CASE_COUNT):
            image, labels = make_case(case_index)
            save_volume(self.root / RAW_DATASET / f"imagesTr/case_{case_index}_0000.nii.gz", image)
            save_volume(self.root / RAW_DATASET / f"labelsTr/case_{case_index}.nii.gz", labels)
        write_json(
            self.root / RAW_DATASET / "dataset.json",
            {
                "channel_names": {"0": "T1"},
                "labels": {"background": 0, "sphere": 1, "slab": 2},
                "numTraining": CASE_COUNT,
                "file_ending": ".nii.gz",
            },
        )
        for name, config in CONFIGS.items():
            write_json(self.root / f"configs/{name}.json", config)

    def write_preprocessed_dataset(self):
        self.run_command("preprocess", RAW_DATASET, "--out", "preprocessed")
        plans_path = self.root / PREPROCESSED_DATASET / "nnUNetPlans.json"
        plans = json.loads(plans_path.read_text())
        configuration = plans["configurations"]["3d_fullres"]
        configuration["patch_size"] = [10, 12, 12]
        architecture = configuration["architecture"]["arch_kwargs"]
        architecture["features_per_stage"] = [4] * architecture["n_stages"]
        write_json(plans_path, plans)

    def write_finished_run(self):
        """Returns the model directory."""
        return Path(self.run_command(*make_training_arguments("finished"), "--threads", 1).strip()).parent

    def write_interrupted_run(self):
        """Sends SIGTERM during the second epoch, so that the checkpoint has partial epoch sums."""

        def count_steps():
            return sum(path.read_text().count("\n") for path in self.root.glob("interrupted/*/*/*/steps.jsonl"))

        command = [self.program, *map(str, make_training_arguments("interrupted")), "--threads", "1"]
        with subprocess.Popen(command, cwd=self.root) as process:
            while process.poll() is None and count_steps() < STEPS_PER_EPOCH * 3 // 2:
                time.sleep(0.001)
            process.send_signal(signal.SIGTERM)
        if process.returncode != 75 or count_steps() >= 2 * STEPS_PER_EPOCH:
            raise RuntimeError(f"expected exit status 75 in epoch 1, got {process.returncode} at step {count_steps()}")

    def write_nonfinite_run(self):
        self.run_command(
            *("train", PREPROCESSED_DATASET, "--config", "configs/nonfinite.json", "--out", "nonfinite"),
            *("--epochs", 1, "--steps-per-epoch", 6, "--val-steps", 1, "--skip-validation", "--threads", 1),
        )

    def write_model_outputs(self, model_directory):
        for scan_index in range(2):
            save_volume(self.root / f"scans/scan_{scan_index}_0000.nii.gz", make_case(CASE_COUNT + scan_index)[0])
        self.run_command("predict", model_directory, "scans", "--out", "predictions", "--threads", 1)
        self.run_command(*make_audit_arguments(model_directory, "audit"), "--threads", 1)

    def write_samples(self):
        self.run_command(*make_augment_arguments("augment", "--stages", "--out", "samples"))

    def write_bank(self):
        image, _, labels = SCAN_ARGUMENTS
        inverted_image_path = self.root / "t2.nii.gz"
        save_volume(inverted_image_path, make_case(0, class_means=(400, 150, 600))[0])
        self.run_command(
            *("bank", "--scan", "T1", image, labels, "--scan", "T2", inverted_image_path, labels),
            *("--output", "configs/bank.npz"),
        )
        inverted_image_path.unlink()

    def write_all_transform_traces(self):
        """Writes a config with every transform at probability 1, and its dry-run traces."""
        config = {"CPU": {}, "GPU": {}, "pipeline": {"same_on_batch": False}}
        for section in ("CPU", "GPU"):
            for name, defaults in json.loads(self.run_command("template", "--backend", section))[section].items():
                # The GPU normalizations are mutually exclusive, so each keeps its default probability.
                has_probability = "p" in defaults and not name.endswith("NormalizationGPU")
                config[section][name] = ({"p": 1} if has_probability else {}) | REQUIRED_PARAMETERS.get(name, {})
        write_json(self.root / "configs/all_transforms.json", config)
        traces = self.run_command(*make_augment_arguments("all_transforms", "--dry-run"))
        (self.root / "all_transforms.jsonl").write_text(traces)

    def write_fixtures(self, traces_only):
        self.write_inputs()
        self.write_samples()
        self.write_bank()
        self.write_all_transform_traces()
        if traces_only:
            return
        self.run_command(*make_augment_arguments("domain_transfer", "--out", "domain_transfer"))
        (self.root / "preset_hashes.txt").write_text(self.run_command("hash", *PRESETS))
        self.write_preprocessed_dataset()
        self.write_model_outputs(self.write_finished_run())
        self.write_interrupted_run()
        self.write_nonfinite_run()
        for path in self.root.rglob("run.json"):
            path.write_text(re.sub(r'"host": "[^"]*"', '"host": "fixture-host"', path.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the release's augscope executable")
    parser.add_argument("output_directory", type=Path, help="the directory to create")
    parser.add_argument("--traces-only", action="store_true", help="write only augment's output and its inputs")
    arguments = parser.parse_args()
    if arguments.output_directory.exists():
        parser.error(f"{arguments.output_directory} exists, and fixtures are never regenerated")
    GENERATION_DIRECTORY.mkdir()
    try:
        FixtureWriter(arguments.program.resolve(), GENERATION_DIRECTORY).write_fixtures(arguments.traces_only)
        shutil.copytree(GENERATION_DIRECTORY, arguments.output_directory)
    finally:
        shutil.rmtree(GENERATION_DIRECTORY)


if __name__ == "__main__":
    main()
