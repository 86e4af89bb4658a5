"""Builds small nnU-Net datasets and runs short trainings on them."""

import json
import shutil
import zipfile
from pathlib import Path

import nibabel
import numpy as np

from support.program import run_cli, save_volume, write_json

CLASSES = {"background": 0, "blob": 1, "pair": 2, "rim": 3}
SHORT_SCHEDULE = ("--epochs", 2, "--steps-per-epoch", 3, "--val-steps", 1)


def make_blob_volume(shape, seed=0):
    """Returns an image and labels with large high-contrast structures, which a small network fits in tens of steps."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in shape), indexing="ij")
    labels = np.select([z**2 + y**2 + (x + 0.25) ** 2 < 0.55, x > 0.6, z + y > 1.3], [1, 2, 3]).astype(np.uint8)
    image = np.choose(labels, [300, 550, 120, 420]) + 20 * y + np.random.default_rng(seed).normal(0, 15, shape)
    return image.astype(np.float32), labels


def make_dataset(
    directory, case_count=6, shape=(16, 18, 20), spacings=((1, 1, 1),), channels=("MRI",), edit_case=None, **overrides
):
    """Writes a raw nnU-Net dataset to `directory`. The cases cycle through `spacings`, which are in array order.

    edit_case(case_index, images, labels) may modify a case in place.
    """
    for subdirectory in ("imagesTr", "labelsTr"):
        (directory / subdirectory).mkdir(parents=True)
    for case_index in range(case_count):
        case_shape = tuple(extent + (case_index + axis) % 3 for axis, extent in enumerate(shape))
        images = [make_blob_volume(case_shape, 10 * case_index + channel)[0] for channel in range(len(channels))]
        labels = make_blob_volume(case_shape)[1]
        if edit_case:
            edit_case(case_index, images, labels)
        affine = np.diag([*spacings[case_index % len(spacings)][::-1], 1.0])
        for channel, image in enumerate(images):
            save_volume(directory / f"imagesTr/case_{case_index:02}_{channel:04}.nii.gz", image, affine)
        save_volume(directory / f"labelsTr/case_{case_index:02}.nii.gz", labels, affine)
    dataset_json = {"channel_names": dict(enumerate(channels)), "labels": CLASSES, "numTraining": case_count}
    write_json(directory / "dataset.json", dataset_json | {"file_ending": ".nii.gz"} | overrides)
    return directory


def reorient_files(paths, axis_codes):
    """Rewrites each NIfTI file in the axis order `axis_codes`, such as "PIR", without moving it in space."""
    orientations = nibabel.orientations
    for path in list(paths):
        volume = nibabel.load(path)
        transform = orientations.ornt_transform(
            orientations.io_orientation(volume.affine), orientations.axcodes2ornt(axis_codes)
        )
        reoriented_volume = volume.as_reoriented(transform)
        save_volume(path, np.asarray(reoriented_volume.dataobj).T, reoriented_volume.affine)


def edit_json(path, modify_document):
    document = json.loads(path.read_text())
    modify_document(document)
    write_json(path, document)


def shrink_network(plans, **overrides):
    """Reduces features_per_stage in `plans`, and applies `overrides` to the 3d_fullres configuration."""
    configuration = plans["configurations"]["3d_fullres"]
    architecture_arguments = configuration["architecture"]["arch_kwargs"]
    architecture_arguments["features_per_stage"] = [
        8 + 8 * stage_index for stage_index in range(architecture_arguments["n_stages"])
    ]
    configuration.update(overrides)


def run_preprocess(raw_dataset, output_directory, *arguments, array_format="npz"):
    """Returns the preprocessed dataset's directory. The default format is npz, which needs only NumPy to read."""
    return Path(
        run_cli(
            "preprocess", raw_dataset, "--out", output_directory, "--format", array_format, *arguments
        ).stdout.strip()
    )


def prepare_dataset(raw_dataset, output_directory, plans="nnUNetPlans", array_format="b2nd", **overrides):
    directory = run_preprocess(raw_dataset, output_directory, "--plans", plans, array_format=array_format)
    edit_json(directory / f"{plans}.json", lambda document: shrink_network(document, **overrides))
    return directory


def copy_directory(directory, parent_directory):
    return Path(shutil.copytree(directory, parent_directory / directory.name))


def run_training(dataset, output_directory, *arguments, config="light", schedule=SHORT_SCHEDULE, **options):
    """Returns the fold's output directory."""
    return Path(
        run_cli(
            "train", dataset, "--config", config, "--out", output_directory, *schedule, *arguments, **options
        ).stdout.strip()
    )


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_losses(fold_directory):
    return [line["loss"] for line in read_json_lines(fold_directory / "steps.jsonl")]


def read_storages(checkpoint_path):
    """Returns the bytes of every tensor storage in `checkpoint`, keyed by archive member name."""
    with zipfile.ZipFile(checkpoint_path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "/data/" in name}
