"""Benchmarks complete configs against SmaugLab, and their scaling with thread count and volume size."""

import json
import math

import numpy as np
import torch

from bench.measure import (
    OUT_OF_MEMORY,
    append_summary,
    compute_ratio,
    measure_seconds,
    print_row,
    print_table_header,
    read_memory_megabytes,
    run_bench,
    run_in_subprocess,
)
from bench.scans import (
    CONFIGS,
    CPU_PATCH_BATCHES,
    CUBE_BATCH,
    FULL_SCAN_BATCHES,
    GPU_PATCH_BATCHES,
    SMALL_BATCH,
    BatchSpec,
)
from support.program import write_json
from support.smauglab_runner import PIPELINES

BATCHES_PER_ROUND = 10


def load_batch(case_path, batch_size, device):
    arrays = np.load(case_path)
    return [torch.from_numpy(arrays[key]).float().repeat(batch_size, 1, 1, 1, 1).to(device) for key in ("data", "seg")]


def time_smauglab(options, config_path, case_path, batch_size, round_count):
    """Returns the mean milliseconds per batch, and the peak memory in MB above that of the idle process.

    SmaugLab is too slow for many samples, so its Bernoulli samples are stratified: in each round of ten batches, a
    transform with probability p is applied to 10 * p randomly selected batches. This preserves the mean and ensures
    that every transform is applied.
    """
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pipeline = PIPELINES["sequential"](str(config_path)).to(options.device)
    probabilities = {transform: transform.p for transform in pipeline.children()}
    idle_memory_mb = read_memory_megabytes("VmRSS")
    image, labels = load_batch(case_path, batch_size, options.device)
    durations_seconds = []
    for _ in range(round_count + (options.device != "cpu")):
        stratified_samples = {
            transform: (rng.permutation(BATCHES_PER_ROUND) + rng.random()) / BATCHES_PER_ROUND
            for transform in probabilities
        }
        for batch_index in range(BATCHES_PER_ROUND):
            for transform, probability in probabilities.items():
                transform.p = float(stratified_samples[transform][batch_index] < probability)
            with torch.no_grad():
                durations_seconds.append(measure_seconds(lambda: pipeline(image, labels), options.device))
    return 1000 * np.mean(durations_seconds[-round_count * BATCHES_PER_ROUND :]), read_memory_megabytes(
        "VmHWM"
    ) - idle_memory_mb


def compare_configs(options, directory, title, batch_specs):
    print_table_header(
        title, ["Batch", "Config"], ["SmaugLab, ms", "augscope, ms", "Ratio", "SmaugLab, MB", "augscope, MB", "Ratio"]
    )
    for batch_spec in batch_specs:
        case_path, batch_title = batch_spec.write_case(directory)
        is_large = math.prod(batch_spec.extents) > 5e7
        for config_name, config_path in list(CONFIGS.items())[: batch_spec.config_count]:
            baseline_result = run_in_subprocess(
                time_smauglab, options, config_path, case_path, batch_spec.size, options.rounds
            )
            baseline_ms, baseline_memory_mb = (
                (baseline_result, "") if baseline_result == OUT_OF_MEMORY else baseline_result
            )
            report = run_bench(
                options,
                config_path,
                case_path,
                batch_spec.extents,
                (BATCHES_PER_ROUND if is_large else 10 * BATCHES_PER_ROUND) * options.rounds,
            )
            augscope_memory_mb = report["peak_memory_mb"] - report["idle_memory_mb"]
            memory_columns = (
                (baseline_memory_mb, augscope_memory_mb, compute_ratio(baseline_memory_mb, augscope_memory_mb))
                if options.device == "cpu"
                else ("", "", "")
            )
            print_row(
                batch_title,
                config_name,
                baseline_ms,
                report["mean_ms"],
                compute_ratio(baseline_ms, report["mean_ms"]),
                *memory_columns,
            )
            append_summary(
                options, f"{config_name} config, {batch_title}", "SmaugLab", baseline_ms, report["mean_ms"], "ms"
            )


def benchmark_configs(options, directory):
    compare_configs(
        options,
        directory,
        "Configs",
        [SMALL_BATCH] if options.quick else CPU_PATCH_BATCHES if options.device == "cpu" else GPU_PATCH_BATCHES,
    )


def benchmark_full_scans(options, directory):
    compare_configs(options, directory, "Configs on a whole scan", [] if options.quick else FULL_SCAN_BATCHES)


def benchmark_scaling(options, directory):
    print_table_header("Scaling", ["Config"], ["Two threads against one", "Time for ten times the voxels"])
    paper_blocks = json.loads(CONFIGS["Paper"].read_text())["GPU"]
    config_paths = {name: CONFIGS[name] for name in ("Paper", "SynthSeg")} | {
        name: write_json(directory / f"{name}.json", {"GPU": {name: paper_blocks[name] | {"p": 1}}})
        for name in ("RandomAffineGPU", "RandomRandConvGPU", "RandomGaussianNoiseGPU")
    }
    side_length = 32 if options.quick else 256
    case_path, _ = BatchSpec("", CUBE_BATCH.files, 1, CUBE_BATCH.shape).write_case(directory)
    for name, config_path in config_paths.items():
        one_thread_ms, two_thread_ms = (
            run_bench(options, config_path, case_path, CUBE_BATCH.extents, 40, "--threads", thread_count)["mean_ms"]
            for thread_count in (1, 2)
        )
        small_volume_ms, large_volume_ms = (
            run_bench(options, config_path, case_path, (1, 1, depth, side_length, side_length), 6)["mean_ms"]
            for depth in (160, 1600)
        )
        print_row(name, one_thread_ms / two_thread_ms, large_volume_ms / small_volume_ms)
