"""Runs SmaugLab on a real scan."""

import functools
import gc
import random
import tempfile
from pathlib import Path

import numpy as np
import torch
from smauglab.transforms.cpu.transforms import AugTransforms
from smauglab.transforms.gpu import transforms, transforms_list

from support.program import load_volume, write_json
from support.samples import get_data_path

PIPELINES = {
    "sequential": transforms.AugTransformsGPU,
    "random_order": transforms_list.AugTransformsGPURandomOrder,
    "random_order_ta": transforms_list.AugTransformsGPURandomOrderTA,
}


@functools.cache
def load_normalized_scan(name, labels_name):
    image = load_volume(get_data_path(f"volumes/{name}/image.nii.gz")).astype(float)
    return ((image - image.mean()) / image.std()).astype(np.float32), load_volume(
        get_data_path(f"volumes/{name}/{labels_name}.nii.gz")
    ).astype(int)


def build_pipeline(config, patch):
    """Returns a function that applies the config's GPU or CPU section to one C x D x H x W sample."""
    with tempfile.TemporaryDirectory() as directory:
        path = str(write_json(Path(directory) / "config.json", config))
        if "GPU" in config:
            pipeline = PIPELINES[config.get("pipeline", {}).get("mode", "sequential")](path)
            return lambda image, labels: [batch[0] for batch in pipeline(image[None], labels[None])]
        cpu_transforms = AugTransforms(path, False, patch, (-np.pi / 6, np.pi / 6))
    return lambda image, labels: map(cpu_transforms(image=image, segmentation=labels).get, ["image", "segmentation"])


def run_smauglab(config, image, labels, sample_count=1, patch=None):
    """Yields (image, labels) for each of `sample_count` seeded samples."""
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(0)
    pipeline = build_pipeline(config, patch or labels.shape)
    gc.freeze()  # SmaugLab collects garbage after every TorchIO operation.
    for _ in range(sample_count):
        with torch.no_grad():
            results = pipeline(torch.tensor(image[None]), torch.tensor(labels[None], dtype=torch.float32))
        yield tuple(result[0].numpy().astype(float) for result in results)
