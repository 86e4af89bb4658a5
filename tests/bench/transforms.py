"""Benchmarks each transform with probability 1 against the fastest baseline that implements it."""

import random
import re

import numpy as np
import torch
from smauglab import registry

from bench.baselines import make_baselines
from bench.measure import compute_ratio, measure_seconds, print_row, print_table_header, run_bench, run_in_subprocess
from bench.pipeline import load_batch
from bench.scans import CUBE_BATCH, SMALL_BATCH
from support.program import make_single_transform_config, run_cli, write_json
from support.smauglab_runner import PIPELINES, build_pipeline

UNSYNCHRONIZED_CHANNELS = {"synchronize_channels": False}
TRANSFORM_PARAMS = {
    "RandomCropTransformGPU": {"crop": [0.4, 0.9]},
    "RandomClampGPU": {"max_clamp_amount": 0.1},
    "ShapeTransform": {"shape_min": 24},
    "ArtifactTransform": dict.fromkeys(["motion", "ghosting", "spike", "bias_field", "blur", "noise", "swap"], True),
    "SpatialCustomTransform": dict.fromkeys(["flip", "affine", "elastic", "anisotropy"], True),
    "SpatialTransform": {
        "random_crop": False,
        "patch_center_dist_from_border": 0,
        "p_rotation": 1,
        "mode_seg": "nearest",
    },
    "GaussianBlurTransform": {"blur_sigma": [0.5, 1]},
    "MultiplicativeBrightnessTransform": UNSYNCHRONIZED_CHANNELS | {"multiplier_range": [0.75, 1.25]},
    "ContrastTransform": UNSYNCHRONIZED_CHANNELS | {"contrast_range": [0.75, 1.25], "preserve_range": True},
    "SimulateLowResolutionTransform": UNSYNCHRONIZED_CHANNELS
    | {"scale": [0.5, 1], "synchronize_axes": True, "ignore_axes": []},
    "InvertedGammaTransform": {"p_retain_stats": 0},
    "GammaTransform": UNSYNCHRONIZED_CHANNELS
    | {"gamma": [0.7, 1.5], "p_invert_image": 0, "p_retain_stats": 0, "p_per_channel": 1},
    "MirrorTransform": {"allowed_axes": [0, 1, 2]},
}


def measure_mean_ms(options, function, inputs):
    """Times `function` for at least 0.5 s per round after a warm-up call. Clones `inputs`, which it may modify."""
    durations_seconds = []
    while len(durations_seconds) < 2 or sum(durations_seconds[1:]) < 0.5 * options.rounds:
        input_copies = [tensor.clone() for tensor in inputs]
        with torch.no_grad():
            durations_seconds.append(
                measure_seconds(lambda input_copies=input_copies: function(*input_copies), options.device)
            )
        if durations_seconds[0] > 2 or (options.quick and len(durations_seconds) > 1):
            break
    return 1000 * np.mean(durations_seconds[1:] or durations_seconds)


def time_baselines(options, name, config, config_path, case_path, batch_spec):
    """Returns the milliseconds per batch of each baseline."""
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(0)

    def map_over_samples(function):
        return lambda images, labels: [function(*sample) for sample in zip(images, labels, strict=True)]

    use_cpu = options.device == "cpu"
    baselines = [
        (baseline_name, map_over_samples(function))
        for baseline_name, function in make_baselines(batch_spec.shape).get(name, [])
        if use_cpu
    ]
    if name in registry.names():
        is_gpu_section = "GPU" in config
        smauglab_pipeline = (
            PIPELINES["sequential"](str(config_path)).to(options.device)
            if is_gpu_section
            else map_over_samples(build_pipeline(config, batch_spec.shape))
        )
        baselines.append(("SmaugLab", smauglab_pipeline))
    inputs = load_batch(case_path, batch_spec.size, options.device)
    return {baseline_name: measure_mean_ms(options, function, inputs) for baseline_name, function in baselines}


def benchmark_transforms(options, directory):
    batch_spec = SMALL_BATCH if options.quick else CUBE_BATCH
    case_path, title = batch_spec.write_case(directory)
    curves = np.sort(np.random.default_rng(0).random((2, 256)))
    np.savez(directory / "bank.npz", labels=["A", "B"], L=256, num_classes=2, A__B=curves)
    bank_params = {"bank_path": str(directory / "bank.npz"), "source_label": "A", "targets": ["B"]}
    blocks = TRANSFORM_PARAMS | {"RandomDomainTransferGPU": bank_params}
    numeric_columns = ["SmaugLab, ms", "Fastest baseline, ms", "augscope, ms", "Ratio", "Copies"]
    print_table_header(f"Transforms, on {title}", ["Transform", "Fastest baseline"], numeric_columns)
    for name, group_name in re.findall(r"^ +\d+ +(\w+) +(\w+)", run_cli("list").stdout, re.MULTILINE):
        config = make_single_transform_config(name, blocks.get(name))
        if not re.search(options.only, name) or ("CPU" in config and options.device != "cpu"):
            continue
        config_path = write_json(directory / f"{name}.json", config)  # SmaugLab caches configs by path.
        durations_ms = (
            {}
            if options.alone
            else run_in_subprocess(time_baselines, options, name, config, config_path, case_path, batch_spec)
        )
        fastest_baseline = min(durations_ms, key=durations_ms.get, default="")
        report = run_bench(
            options,
            config_path,
            case_path,
            batch_spec.extents,
            (3 if options.quick else 20) * options.rounds,
            "--cpu-section",
        )
        baseline_ms, augscope_ms = durations_ms.get(fastest_baseline, ""), report["mean_ms"]
        # The factor 1.5 adds the time to copy the labels to `copy_ms`.
        copy_ms = report["copy_ms"] * (1.5 if group_name in ("GEO", "OCC") or name == "ShapeTransform" else 1)
        print_row(
            name,
            fastest_baseline,
            durations_ms.get("SmaugLab", ""),
            baseline_ms,
            augscope_ms,
            compute_ratio(baseline_ms, augscope_ms),
            augscope_ms / copy_ms,
        )
