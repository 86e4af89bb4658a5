"""End-to-end benchmarks: `augment` against SmaugLab with nibabel, `preprocess` and `predict` against nnU-Net."""

import shutil

import nibabel
import numpy as np
import torch

from bench.measure import measure_seconds, print_row, print_table_header, run_in_subprocess
from bench.scans import CONFIGS, CUBE_BATCH, FULL_SCAN_BATCHES, SMALL_BATCH, crop_or_pad
from support.datasets import run_preprocess, run_training
from support.nnunet import NnUNetRunner
from support.program import load_volume, run_cli, save_volume
from support.samples import DATA_DIRECTORY
from support.smauglab_runner import PIPELINES


def time_smauglab_on_files(_, image_path, labels_path, output_directory, sample_count):
    pipeline = PIPELINES["sequential"](str(CONFIGS["Paper"]))
    torch.manual_seed(0)

    def augment_files():
        nifti_images = [nibabel.load(path) for path in (image_path, labels_path)]
        image, labels = (
            torch.from_numpy(nifti_image.get_fdata(dtype=np.float32).T)[None, None] for nifti_image in nifti_images
        )
        results = pipeline((image - image.mean()) / image.std(), labels)
        for name, result, dtype in zip(("image", "labels"), results, (np.float32, np.uint8), strict=True):
            save_volume(output_directory / f"{name}.nii.gz", result[0, 0].numpy().astype(dtype), nifti_images[0].affine)

    with torch.no_grad():
        return np.mean([measure_seconds(augment_files) for _ in range(sample_count)])


def benchmark_augment(options, directory):
    print_table_header(
        "augment",
        ["Scan"],
        ["SmaugLab with nibabel, s", "augscope, s", "Ratio", "Ratio, imports counted on neither side"],
    )
    startup_seconds = min(measure_seconds(lambda: run_cli("--version")) for _ in range(5))
    workloads = (
        [(SMALL_BATCH, None, 3)]
        if options.quick
        else [(CUBE_BATCH, None, 10), (FULL_SCAN_BATCHES[0], (150, 256, 256), 6)]
    )
    for batch_spec, shape, sample_count in workloads:
        image_path, labels_path = DATA_DIRECTORY / batch_spec.files[0][0], DATA_DIRECTORY / batch_spec.files[1]
        if shape:
            image_path = save_volume(
                directory / "large.nii.gz", crop_or_pad(load_volume(image_path).astype(np.int16), shape)
            )
            labels_path = save_volume(directory / "large_labels.nii.gz", crop_or_pad(load_volume(labels_path), shape))
        baseline_seconds = run_in_subprocess(
            time_smauglab_on_files, options, image_path, labels_path, directory, sample_count * options.rounds
        )
        arguments = (
            *("augment", image_path, "--labels", labels_path, "--config", CONFIGS["Paper"]),
            *("--out", directory / "augmented"),
        )
        arguments += ("--overwrite", "--threads", options.threads, "--device", "cpu", "--seed")
        seeds = range(sample_count * options.rounds)
        augscope_seconds = np.mean([measure_seconds(lambda: run_cli(*arguments, seed)) for seed in seeds])  # noqa: B023
        print_row(
            f"{'x'.join(map(str, load_volume(labels_path).shape))}, {batch_spec.name}",
            baseline_seconds,
            augscope_seconds,
            baseline_seconds / augscope_seconds,
            baseline_seconds / (augscope_seconds - startup_seconds),
        )


def benchmark_predict(options, directory):
    """Times complete commands on the hippocampus dataset. nnU-Net's startup time is measured separately with --help."""
    print_table_header(
        "Preprocessing and prediction", [""], ["nnU-Net, s", "Its start-up, s", "augscope, s", "Ratio without it"]
    )
    nnunet = NnUNetRunner(directory / "nnunet")
    raw_dataset = nnunet.raw_directory / "Dataset001_Benchmark"
    raw_dataset.symlink_to((DATA_DIRECTORY / "hippocampus").resolve())

    def compare_commands(title, program, arguments, run_augscope):
        baseline_seconds, startup_seconds = (
            measure_seconds(lambda command_arguments=command_arguments: nnunet.run(program, *command_arguments))
            for command_arguments in (arguments, ["--help"])
        )
        augscope_seconds = measure_seconds(run_augscope)
        print_row(
            title,
            baseline_seconds,
            startup_seconds,
            augscope_seconds,
            (baseline_seconds - startup_seconds) / augscope_seconds,
        )

    arguments = ("-d", 1, "-c", "3d_fullres", "-np", options.threads, "-npfp", options.threads)
    compare_commands(
        "Planning and preprocessing 160 cases",
        "nnUNetv2_plan_and_preprocess",
        arguments,
        lambda: run_preprocess(raw_dataset, directory / "augscope", "--threads", options.threads, array_format="b2nd"),
    )
    schedule = ("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 0, "--batch-size", 2, "--skip-validation")
    model_directory = run_training(
        nnunet.preprocessed_directory / raw_dataset.name, directory / "results", schedule=schedule
    ).parent
    input_directory = directory / "inputs"
    input_directory.mkdir()
    for path in sorted((raw_dataset / "imagesTr").iterdir())[:32]:
        shutil.copy(path, input_directory)
    arguments = (
        *(
            "-i",
            input_directory,
            "-o",
            directory / "baseline",
            "-m",
            model_directory,
            "-f",
            0,
            "-device",
            "cpu",
            "-npp",
            1,
        ),
        *("-nps", 1),
    )
    command_arguments = (
        *("predict", model_directory, input_directory, "-o", directory / "predicted", "--device", "cpu"),
        *("--threads", options.threads),
    )
    compare_commands(
        "Predicting 32 cases", "nnUNetv2_predict_from_modelfolder", arguments, lambda: run_cli(*command_arguments)
    )
