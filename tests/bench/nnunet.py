"""Benchmarks a training step and a prediction against nnU-Net with default settings, on the CPU or a GPU."""

import contextlib
import importlib.metadata
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from bench.measure import (
    OUT_OF_MEMORY,
    append_summary,
    compute_ratio,
    measure_seconds,
    print_row,
    print_table_header,
    run_in_subprocess,
)
from bench.scans import CONFIGS, crop_or_pad
from support.datasets import edit_json, read_json_lines, run_preprocess, run_training
from support.program import load_volume, run_cli, save_volume
from support.samples import DATA_DIRECTORY

WARM_UP_STEP_COUNT = 5
PREDICT_PROGRAM = "from nnunetv2.inference.predict_from_raw_data import predict_entry_point_modelfolder as p; p()"


@dataclass(frozen=True)
class Workload:
    raw_directory: str
    batch_size: int
    patch: tuple[int, int, int]
    gpu_step_count: int

    @property
    def title(self):
        return "x".join(map(str, (self.batch_size, *self.patch)))

    def prepare_dataset(self, directory):
        dataset = run_preprocess(DATA_DIRECTORY / self.raw_directory, directory)

        def set_batch_size(plans):
            configuration = plans["configurations"]["3d_fullres"]
            assert tuple(configuration["patch_size"]) == self.patch, configuration["patch_size"]
            configuration["batch_size"] = self.batch_size

        edit_json(dataset / "nnUNetPlans.json", set_batch_size)
        return dataset


LARGE_WORKLOAD = Workload("cross-contrast/ms-lesion/FLAIR", 2, (112, 160, 128), 50)
SMALL_WORKLOAD = Workload("hippocampus", 6, (40, 56, 40), 300)


def get_baseline_name():
    return f"nnU-Net {importlib.metadata.version('nnunetv2')}"


def create_trainer(dataset, device):
    results_directory = str(dataset.parent / "nnunet")
    os.environ.update(
        nnUNet_raw=results_directory, nnUNet_preprocessed=str(dataset.parent), nnUNet_results=results_directory
    )
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    torch.backends.cudnn.benchmark = True  # nnUNetv2_train also enables cuDNN autotuning.
    plans, dataset_json = (json.loads((dataset / f"{name}.json").read_text()) for name in ("nnUNetPlans", "dataset"))
    trainer = nnUNetTrainer(
        plans | {"continue_training": False}, "3d_fullres", "all", dataset_json, torch.device(device)
    )
    trainer.initialize()
    return trainer


def time_nnunet_step(options, dataset, workload, step_count):
    """Returns milliseconds per step and peak GPU memory in MiB, for an unaugmented batch already in pinned memory."""
    use_gpu = options.device != "cpu"
    with contextlib.redirect_stdout(None):
        trainer = create_trainer(dataset, options.device)
    case_arrays = np.load(min(dataset.glob("*/*.npz")))
    image, labels = (
        torch.from_numpy(np.stack([[crop_or_pad(case_arrays[key][0], workload.patch)]] * workload.batch_size))
        for key in ("data", "seg")
    )
    strides = np.rint(1 / np.array(trainer._get_deep_supervision_scales())).astype(int)
    tensors = [
        image,
        *(
            labels.clamp_min(0).short()[..., ::stride_z, ::stride_y, ::stride_x].contiguous()
            for stride_z, stride_y, stride_x in strides
        ),
    ]
    image, *targets = (tensor.pin_memory() if use_gpu else tensor for tensor in tensors)

    def run_steps(iteration_count):
        for _ in range(iteration_count):
            trainer.train_step({"data": image, "target": targets})

    measure_seconds(lambda: run_steps(WARM_UP_STEP_COUNT if use_gpu else 1), options.device)
    if use_gpu:
        torch.cuda.reset_peak_memory_stats()
    elapsed_seconds = measure_seconds(lambda: run_steps(step_count), options.device)
    return 1000 * elapsed_seconds / step_count, torch.cuda.max_memory_allocated() / 2**20 if use_gpu else ""


def time_augscope_step(options, dataset, step_count):
    """Returns milliseconds per step and peak GPU MiB in `train`'s second epoch, with loading and the paper config."""
    schedule = ("--epochs", 2, "--steps-per-epoch", step_count, "--val-steps", 0, "--skip-validation")
    arguments = ("--device", options.device, "--threads", options.threads, "--fold", "all")
    fold_directory = run_training(
        dataset, dataset.parent / "augscope", *arguments, config=CONFIGS["Paper"], schedule=schedule
    )
    peak_memory_matches = re.findall(
        r"Peak GPU memory: (\d+) MiB", next(fold_directory.glob("training_log*")).read_text()
    )
    return 1000 * read_json_lines(fold_directory / "epochs.jsonl")[1]["seconds"] / step_count, float(
        peak_memory_matches[-1]
    ) if peak_memory_matches else ""


def benchmark_nnunet_step(options, directory):
    workloads = [SMALL_WORKLOAD] if options.quick else [LARGE_WORKLOAD, SMALL_WORKLOAD]
    datasets = [workload.prepare_dataset(directory / workload.title) for workload in workloads]
    if options.warm_up:
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(
                    lambda *dataset_and_workload: run_in_subprocess(
                        time_nnunet_step, options, *dataset_and_workload, 1
                    ),
                    datasets,
                    workloads,
                )
            )
        return
    baseline_name = get_baseline_name()
    print_table_header(
        "A training step",
        ["Batch"],
        [f"{baseline_name}, ms", "augscope, ms", "Ratio", f"{baseline_name}, MiB", "augscope, MiB"],
    )
    for workload, dataset in zip(workloads, datasets, strict=True):
        step_count = options.rounds * (2 if options.device == "cpu" else workload.gpu_step_count)
        baseline_result = run_in_subprocess(time_nnunet_step, options, dataset, workload, step_count)
        baseline_ms, baseline_memory_mib = (
            (baseline_result, "") if baseline_result == OUT_OF_MEMORY else baseline_result
        )
        augscope_ms, peak_memory_mib = time_augscope_step(options, dataset, step_count)
        print_row(
            workload.title,
            baseline_ms,
            augscope_ms,
            compute_ratio(baseline_ms, augscope_ms),
            baseline_memory_mib,
            peak_memory_mib,
        )
        append_summary(options, f"Training step, {workload.title}", baseline_name, baseline_ms, augscope_ms, "ms")
        if peak_memory_mib and baseline_memory_mib:
            append_summary(
                options,
                f"Training memory, {workload.title}",
                baseline_name,
                baseline_memory_mib,
                peak_memory_mib,
                "MiB",
            )


def benchmark_nnunet_predict(options, directory):
    """Times both predict commands end to end on one model, subtracting nnU-Net's startup time (that of --help)."""
    workload, shape, scan_count = (
        (SMALL_WORKLOAD, (48, 64, 48), 2) if options.quick else (LARGE_WORKLOAD, (224, 320, 256), 8)
    )
    schedule = ("--epochs", 1, "--steps-per-epoch", 1, "--val-steps", 0, "--batch-size", 1, "--skip-validation")
    dataset = workload.prepare_dataset(directory / "preprocessed")
    model_directory = run_training(
        dataset, directory / "results", "--device", options.device, "--fold", "all", schedule=schedule
    ).parent
    # A GPU server may lack SimpleITK. For these files, NibabelIO and SimpleITKIO return equal arrays.
    edit_json(model_directory / "plans.json", lambda plans: plans.update(image_reader_writer="NibabelIO"))
    input_directory = directory / "inputs"
    input_directory.mkdir()
    source_volume = load_volume(min((DATA_DIRECTORY / workload.raw_directory / "imagesTr").iterdir()))
    first_scan_path = save_volume(input_directory / "scan0_0000.nii.gz", crop_or_pad(source_volume, shape))
    for index in range(1, scan_count):
        (input_directory / f"scan{index}_0000.nii.gz").hardlink_to(first_scan_path)

    def run_nnunet(*arguments):
        environment = os.environ | {f"nnUNet_{name}": str(directory) for name in ("raw", "preprocessed", "results")}
        command = [sys.executable, "-c", PREDICT_PROGRAM, *map(str, arguments)]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-2000:]

    output_directories = [directory / name for name in ("nnunet", "augscope")]
    baseline_arguments = (
        *("-m", model_directory, "-f", "all", "-chk", "checkpoint_final.pth"),
        *("-device", options.device.split(":")[0]),
    )
    baseline_seconds = measure_seconds(
        lambda: run_nnunet("-i", input_directory, "-o", output_directories[0], *baseline_arguments)
    )
    startup_seconds = measure_seconds(lambda: run_nnunet("--help"))
    arguments = ("--device", options.device, "--threads", options.threads)
    elapsed_seconds = measure_seconds(
        lambda: run_cli("predict", model_directory, input_directory, "-o", output_directories[1], *arguments)
    )
    agreement_percent = 100 * np.mean(
        np.equal(*(load_volume(Path(output_directory, "scan0.nii.gz")) for output_directory in output_directories))
    )
    baseline_name, title = get_baseline_name(), f"{scan_count} scans of {'x'.join(map(str, shape))}"
    print_table_header(
        "Prediction",
        ["Input"],
        [f"{baseline_name}, s", "Its start-up, s", "augscope, s", "Ratio without it", "Equal, %"],
    )
    print_row(
        title,
        baseline_seconds,
        startup_seconds,
        elapsed_seconds,
        (baseline_seconds - startup_seconds) / elapsed_seconds,
        f"{agreement_percent:.3f}",
    )
    append_summary(
        options, f"Prediction, {title}", baseline_name, baseline_seconds - startup_seconds, elapsed_seconds, "s"
    )
