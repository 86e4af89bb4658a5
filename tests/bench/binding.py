"""Measures the overhead of the Python binding over the C++ call."""

import time

import torch

from bench.measure import print_row, print_table_header, run_in_subprocess
from bench.pipeline import load_batch
from bench.scans import CONFIGS, CUBE_BATCH


def time_pipeline_call(options, case_path, dtype):
    import augscope

    image, labels = load_batch(case_path, CUBE_BATCH.size, "cpu")
    pipeline, labels = augscope.Pipeline(CONFIGS["Paper"], seed=0), labels.to(dtype)
    call_count = 3 if options.quick else 200 * options.rounds
    pipeline(image, labels)
    start_time = time.perf_counter()
    core_seconds = sum(pipeline.run(image, labels).seconds for _ in range(call_count))
    return 1000 * (time.perf_counter() - start_time) / call_count, 1000 * core_seconds / call_count


def benchmark_python_binding(options, directory):
    case_path, title = CUBE_BATCH.write_case(directory)
    print_table_header(f"Python, on {title}", ["Labels"], ["A call, ms", "C++ within it, ms", "Above C++, %"])
    for dtype in (torch.int16, torch.float32):
        total_ms, core_ms = run_in_subprocess(time_pipeline_call, options, case_path, dtype)
        print_row(str(dtype).removeprefix("torch."), total_ms, core_ms, 100 * (total_ms / core_ms - 1))
