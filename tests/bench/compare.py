"""Benchmarks augscope and the baselines sequentially, with equal thread counts and inputs, and prints speedups."""

import argparse
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
# Without cached bytecode, each of nnU-Net's worker processes would recompile its imported modules.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The baselines run in forked processes, which cannot use CUDA once an import has initialized it in the parent.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

from bench import binding, files, nnunet, pipeline, soak, steps, transforms
from bench.measure import run_explorer_bench
from support.program import run_cli


def benchmark_explorer(_options, _directory):
    print("\n## The window\n", flush=True)
    run_explorer_bench()


SECTIONS = {
    "configs": pipeline.benchmark_configs,
    "whole": pipeline.benchmark_full_scans,
    "transforms": transforms.benchmark_transforms,
    "scaling": pipeline.benchmark_scaling,
    "augment": files.benchmark_augment,
    "loader": steps.benchmark_loader,
    "step": steps.benchmark_step,
    "predict": files.benchmark_predict,
    "nnunet_step": nnunet.benchmark_nnunet_step,
    "nnunet_predict": nnunet.benchmark_nnunet_predict,
    "python": binding.benchmark_python_binding,
    "window": benchmark_explorer,
    "soak": soak.benchmark_soak,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--device", default="cpu", help="cuda applies to configs, whole, transforms, scaling, *step, nnunet_*"
    )
    parser.add_argument("--rounds", type=int, default=1, help="multiplier for the number of samples")
    parser.add_argument("--only", default="", help="regular expression that selects transforms by name")
    parser.add_argument("--alone", action="store_true", help="time the transforms without the baselines")
    parser.add_argument("--preprocessed", type=Path, help="a dataset in npz for the training step")
    parser.add_argument("--quick", action="store_true", help="smoke test with small inputs and few samples")
    parser.add_argument("--summary", type=Path, help="a file to which each ratio is appended, as a row of a table")
    parser.add_argument("--warm-up", action="store_true", help="only fill the cache of torch.compile for nnunet_step")
    options = parser.parse_args()
    if unknown_sections := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown_sections)}")
    warnings.simplefilter("ignore")
    processor_name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    print(f"{run_cli('--version').stdout.strip()}; {processor_name}; {options.threads} threads; {options.device}")
    for section_name in options.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as directory:
            SECTIONS[section_name](options, Path(directory))
    print(f"\nFinished {', '.join(options.sections or SECTIONS)} on {options.device}")


if __name__ == "__main__":
    main()
