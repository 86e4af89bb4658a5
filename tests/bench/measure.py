"""Helpers for timing and for printing Markdown tables."""

import multiprocessing
import re
import resource
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from support.program import EXECUTABLE, run_cli_json

OUT_OF_MEMORY = "out of memory"


def measure_seconds(function, device="cpu"):
    """Returns the wall time of function(), including the synchronization of `device`."""
    start_time = time.perf_counter()
    function()
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start_time


def read_memory_megabytes(key, path="/proc/self/status"):
    return int(re.search(rf"{key}:\s+(\d+)", Path(path).read_text())[1]) / 1024


def run_with_memory_limit(function, options, arguments):
    torch.set_num_threads(options.threads)
    if options.device == "cpu":
        limit_bytes = int(
            (read_memory_megabytes("VmData") + 0.9 * read_memory_megabytes("MemAvailable", "/proc/meminfo")) * 2**20
        )
        resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    try:
        return function(options, *arguments)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            return OUT_OF_MEMORY
        raise


def run_in_subprocess(function, options, *arguments):
    """Runs function(options, *arguments) in a forked process, to isolate its peak memory and out-of-memory errors."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(run_with_memory_limit, function, options, arguments).result()


def run_bench(options, config, case_path, extents, batch_count, *arguments):
    """Returns the report of `augscope bench`. --threads and --device in `arguments` override those in `options`."""
    default_options = {"--threads": options.threads, "--device": options.device}
    default_arguments = [
        argument
        for option_pair in default_options.items()
        if option_pair[0] not in arguments
        for argument in option_pair
    ]
    shape = ",".join(map(str, extents))
    return run_cli_json(
        *("bench", "--config", config, "--image", case_path, "--shape", shape, "--batches", batch_count, "--json"),
        *default_arguments,
        *arguments,
    )


def run_explorer_bench(*arguments):
    xvfb_command = ("xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24")
    subprocess.run([*xvfb_command, EXECUTABLE.with_name("explorer_bench"), *arguments], check=True)


def format_cell(value):
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 10 else f"{value:#.2g}"


def compute_ratio(baseline_value, augscope_value):
    return "" if isinstance(baseline_value, str) else baseline_value / augscope_value


def print_row(*values):
    print("| " + " | ".join(map(format_cell, values)) + " |", flush=True)


def append_summary(options, title, baseline_name, baseline_value, augscope_value, unit):
    """Appends a row to the summary table of `packaging/gpu-server run`."""
    if options.summary is None:
        return
    result = f"{baseline_name} {format_cell(baseline_value)}, augscope {format_cell(augscope_value)} {unit}"
    with options.summary.open("a") as file:
        print(
            f"| {title} | {format_cell(compute_ratio(baseline_value, augscope_value)) or '-'}x | {result} |", file=file
        )


def print_table_header(title, text_columns, numeric_columns):
    """Prints the title and the header row: left-aligned `text_columns`, then right-aligned `numeric_columns`."""
    print(f"\n## {title}\n")
    print_row(*text_columns, *numeric_columns)
    print("|" + "---|" * len(text_columns) + "--:|" * len(numeric_columns))
