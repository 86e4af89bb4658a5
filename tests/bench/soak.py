"""Soak test: measures whether memory and time stay constant over many batches, cases and config edits."""

import shutil
import subprocess

from bench.measure import print_row, print_table_header, run_bench, run_explorer_bench
from bench.scans import CUBE_BATCH
from support.datasets import edit_json, prepare_dataset, read_json_lines
from support.program import EXECUTABLE
from support.samples import DATA_DIRECTORY


def replicate_hippocampus(directory, copy_count):
    source_directory = DATA_DIRECTORY / "hippocampus"
    for subdirectory in ("imagesTr", "labelsTr"):
        (directory / subdirectory).mkdir(parents=True)
        for path in (source_directory / subdirectory).iterdir():
            for copy_index in range(copy_count):
                (directory / subdirectory / f"{copy_index}{path.name}").symlink_to(path.resolve())
    shutil.copyfile(source_directory / "dataset.json", directory / "dataset.json")
    edit_json(
        directory / "dataset.json", lambda document: document.update(numTraining=copy_count * document["numTraining"])
    )
    return directory


def measure_peak_megabytes(*arguments):
    """Returns an augscope command's peak RSS. An intermediate shell excludes this process's memory from the value."""
    script = '"$@" >/dev/null 2>&1 & while grep VmHWM /proc/$!/status; do sleep 0.02; done; wait $!'
    process = subprocess.run(
        ["bash", "-c", script, "-", EXECUTABLE, *map(str, arguments)], capture_output=True, check=True
    )
    return int(process.stdout.split()[-2]) / 1024


def benchmark_soak(options, directory):
    print_table_header("Long runs", [""], ["ms each", "Peak MB"])
    case_path, _ = CUBE_BATCH.write_case(directory)
    for batch_count in (500, 5000):
        result = run_bench(options, "default", case_path, (2, 1, 64, 64, 64), batch_count)
        print_row(f"{batch_count} batches of 2x1x64x64x64", result["mean_ms"], result["peak_memory_mb"])
    for copy_count in (1, 10):
        dataset = prepare_dataset(
            replicate_hippocampus(directory / f"raw{copy_count}", copy_count),
            directory / "preprocessed",
            patch_size=[16] * 3,
        )
        schedule = ("--epochs", 1, "--steps-per-epoch", 1000, "--val-steps", 0, "--batch-size", 2, "--skip-validation")
        peak_megabytes = measure_peak_megabytes(
            "train", dataset, "--config", "light", "--out", directory / str(copy_count), *schedule
        )
        epoch_seconds = read_json_lines(next((directory / str(copy_count)).rglob("epochs.jsonl")))[0]["seconds"]
        print_row(f"1000 steps of a tiny network on {160 * copy_count} cases", epoch_seconds, peak_megabytes)
    print(flush=True)
    run_explorer_bench("soak")
