"""Benchmarks the data loader and a complete training step against SmaugLab's nnU-Net trainer."""

import contextlib
import json
import os
import subprocess
import time

import numpy as np
import torch

from bench.measure import measure_seconds, print_row, print_table_header, run_in_subprocess
from bench.scans import CONFIGS, crop_or_pad
from support.datasets import read_json_lines, run_preprocess, run_training
from support.program import EXECUTABLE, write_json
from support.samples import DATA_DIRECTORY

BATCH_SIZE = 2
HYBRID_CONFIG = DATA_DIRECTORY / "smauglab-configs/variants/hybrid_mix-in-out.json"


def create_smauglab_trainer(device, dataset, config, results_directory):
    os.environ.update(
        nnUNet_raw=str(results_directory),
        nnUNet_preprocessed=str(dataset.parent),
        nnUNet_results=str(results_directory),
    )
    os.environ.update(SMAUGLAB_PARAMS_JSON=str(config), nnUNet_n_proc_DA="0")
    from smauglab.trainers.nnUNetTrainerDAExt import nnUNetTrainerDAExtGPU

    plans, dataset_json = (json.loads((dataset / f"{name}.json").read_text()) for name in ("nnUNetPlans", "dataset"))
    plans["configurations"]["3d_fullres"]["batch_size"] = BATCH_SIZE
    plans["continue_training"] = False
    trainer = nnUNetTrainerDAExtGPU(plans, "3d_fullres", "all", dataset_json, torch.device(device))
    trainer.initialize()
    return trainer


def measure_smauglab_loader(_, dataset, config, results_directory, duration_seconds):
    """Returns the throughput in patches per second."""
    torch.set_num_threads(1)
    with contextlib.redirect_stdout(None):
        batches, _ = create_smauglab_trainer("cpu", dataset, config, results_directory).get_dataloaders()
    start_time, patch_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < duration_seconds:
        patch_count += len(next(batches)["keys"])
    return patch_count / (time.perf_counter() - start_time)


def benchmark_loader(options, directory):
    print_table_header(
        "The training loader, one worker", ["Dataset", "CPU section"], ["nnU-Net, patches/s", "augscope", "Ratio"]
    )
    duration_seconds = 1 if options.quick else 8 * options.rounds
    for raw_dataset in ["hippocampus"] if options.quick else ["hippocampus", "cross-contrast/ms-lesion/FLAIR"]:
        dataset = run_preprocess(DATA_DIRECTORY / raw_dataset, directory / "b2nd", array_format="b2nd")
        plans = json.loads((dataset / "nnUNetPlans.json").read_text())
        patch_size_text = "x".join(map(str, plans["configurations"]["3d_fullres"]["patch_size"]))
        for name, config in (("Paper", CONFIGS["Paper"]), ("Hybrid", HYBRID_CONFIG)):
            baseline_throughput = run_in_subprocess(
                measure_smauglab_loader, options, dataset, config, directory / "baseline", duration_seconds
            )
            arguments = (EXECUTABLE.with_name("loader_bench"), dataset, config, 1, duration_seconds / 2)
            augscope_throughput = float(
                subprocess.run(list(map(str, arguments)), capture_output=True, check=True).stdout
            )
            print_row(
                f"{raw_dataset.split('/')[-1]}, {patch_size_text}",
                name,
                baseline_throughput,
                augscope_throughput,
                augscope_throughput / baseline_throughput,
            )


def time_smauglab_step(options, dataset, results_directory, step_count):
    """Returns seconds per step without and with an extra forward pass. Only augscope's time includes data loading."""
    with contextlib.redirect_stdout(None):
        trainer = create_smauglab_trainer(options.device, dataset, CONFIGS["Paper"], results_directory)
    case_arrays = np.load(min(dataset.glob("*/*.npz")))
    patch_size = trainer.configuration_manager.patch_size
    images, labels = (
        np.stack([[crop_or_pad(channel, patch_size) for channel in case_arrays[key]]] * BATCH_SIZE)
        for key in ("data", "seg")
    )
    batch = {
        "data": torch.from_numpy(images),
        "target": torch.from_numpy(labels).clamp_min(0).short(),
        "keys": ["a", "b"],
    }

    def run_forward():
        with torch.no_grad(), torch.autocast("cuda", enabled=options.device != "cpu"):
            trainer.network(batch["data"].to(options.device))

    torch.manual_seed(0)
    step_seconds, forward_seconds = (
        np.mean([measure_seconds(function, options.device) for _ in range(step_count + 2)][2:])
        for function in (lambda: trainer.train_step(batch), run_forward)
    )
    return step_seconds, step_seconds + forward_seconds


def benchmark_step(options, directory):
    dataset = options.preprocessed or run_preprocess(DATA_DIRECTORY / "hippocampus", directory / "npz")
    print_table_header(
        f"A training step on {dataset.name}", ["Consistency"], ["SmaugLab's trainer, s", "augscope, s", "Ratio"]
    )
    step_count = 1 if options.quick else (6 if options.device == "cpu" else 100) * options.rounds
    baseline_result = run_in_subprocess(
        time_smauglab_step, options, dataset.resolve(), directory / "baseline", step_count
    )
    paper_config = json.loads(CONFIGS["Paper"].read_text())
    schedule = (
        *("--epochs", 2, "--steps-per-epoch", step_count, "--val-steps", 0, "--batch-size", BATCH_SIZE),
        "--skip-validation",
    )
    for use_consistency, baseline_seconds in zip((False, True), baseline_result, strict=True):
        config = write_json(
            directory / "step.json", paper_config | {"loss": {"consistency": {"enabled": use_consistency}}}
        )
        arguments = ("--device", options.device, "--threads", options.threads)
        fold_directory = run_training(dataset, directory / "steps", *arguments, config=config, schedule=schedule)
        augscope_seconds = read_json_lines(fold_directory / "epochs.jsonl")[1]["seconds"] / step_count
        print_row(
            "On" if use_consistency else "Off", baseline_seconds, augscope_seconds, baseline_seconds / augscope_seconds
        )
