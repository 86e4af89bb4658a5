"""Runs the built augscope executable as a subprocess."""

import json
import os
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
EXECUTABLE = Path(os.environ.get("AUGSCOPE", REPOSITORY_ROOT / "build/bin/augscope"))


def run_cli(*arguments, expected_status=0, **options):
    process = subprocess.run([EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert process.returncode == expected_status, process.stderr
    return process


def run_cli_json(*arguments, **options):
    return json.loads(run_cli(*arguments, **options).stdout)


def find_free_port():
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return str(probe_socket.getsockname()[1])


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1))
    return path


def save_volume(path, array, affine=None):
    """Writes `array` (D x H x W or C x D x H x W) to `path` as NIfTI, which uses the reverse axis order."""
    nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4) if affine is None else affine), path)
    return path


def load_volume(path):
    return np.asarray(nibabel.load(path, mmap=False).dataobj).T


def load_uncompressed_volume(path):
    """Like load_volume for a .nii file, without nibabel's slow format detection and header checks."""
    with path.open("rb") as file:
        header = nibabel.Nifti1Header(file.read(nibabel.Nifti1Header.sizeof_hdr), check=False)
    voxels = np.fromfile(path, header.get_data_dtype(), offset=header.get_data_offset())
    assert header.get_slope_inter() in ((None, None), (1, 0))
    return voxels.reshape(header.get_data_shape()[::-1])


@dataclass
class AugmentResult:
    image: np.ndarray
    labels: np.ndarray | None
    trace: dict

    @property
    def transform_trace(self):
        """The trace entry of a config with exactly one transform."""
        (entry,) = self.trace["transforms"]
        return entry

    @property
    def params(self):
        """The sampled parameters in `transform_trace`, with the first channel's entries merged into the top level."""
        params = self.transform_trace["params"]
        return params | (params.get("channels") or [{}])[0]


def run_augment(config, image, labels=None, *arguments, sample_count=1):
    """Applies `config` to the arrays without normalization, and returns one AugmentResult per sample."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        label_arguments = (
            [] if labels is None else ["--labels", save_volume(directory / "labels.nii", labels.astype(np.int16))]
        )
        run_cli(
            *(
                "augment",
                save_volume(directory / "image.nii", image.astype(np.float32)),
                *label_arguments,
                "--out",
                directory / "out",
            ),
            *("--config", write_json(directory / "config.json", config), "--count", sample_count),
            *("--normalize", "none", "--format", "nii", *arguments),
        )
        sample_directories = sorted((directory / "out").iterdir())
        return [
            AugmentResult(
                load_uncompressed_volume(sample_directory / "image.nii").astype(np.float64),
                None if labels is None else load_uncompressed_volume(sample_directory / "labels.nii").astype(int),
                json.loads((sample_directory / "trace.json").read_text()),
            )
            for sample_directory in sample_directories
        ]


def make_single_transform_config(name, block=None):
    """Returns a config that applies the transform `name` with probability 1."""
    probability_params = {} if name in ("SpatialTransform", "MirrorTransform") else {"p": 1}
    return {"GPU" if name.endswith("GPU") else "CPU": {name: probability_params | (block or {})}}


def sample_traces(config, *arguments, sample_count, image="phantom"):
    """Returns the traces of `augment --dry-run`, which samples parameters without applying them."""
    with tempfile.TemporaryDirectory() as directory_name:
        config_path = write_json(Path(directory_name) / "config.json", config) if isinstance(config, dict) else config
        lines = run_cli(
            "augment", image, "--config", config_path, "--dry-run", "--count", sample_count, *arguments
        ).stdout.splitlines()
    return [json.loads(line) for line in lines]
