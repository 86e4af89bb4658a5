"""Benchmark inputs: real scans, reflect-padded or cropped to each shape."""

from dataclasses import dataclass

import numpy as np

from support.program import load_volume
from support.samples import DATA_DIRECTORY, PAPER_CONFIG

CONFIGS = {
    "Paper": DATA_DIRECTORY / PAPER_CONFIG,
    "Default": DATA_DIRECTORY / "smauglab-configs/variants/gpu_mix-in-out.json",
    "PALETTE": DATA_DIRECTORY / "smauglab-configs/transform_params_paper-palette-ours.json",
    "SynthSeg": DATA_DIRECTORY / "smauglab-configs/transform_params_paper-synthseg.json",
}


def get_volume_files(name, labels_name):
    return [f"volumes/{name}/image.nii.gz"], f"volumes/{name}/{labels_name}.nii.gz"


def get_brain_files(*contrasts):
    directory = "cross-contrast/ms-lesion"
    image_paths = [f"{directory}/{contrast}/imagesTr/ms_19_0000.nii.gz" for contrast in contrasts]
    return image_paths, f"{directory}/FLAIR/labelsTr/ms_19.nii.gz"


def crop_or_pad(array, shape):
    padded_array = np.pad(
        array,
        [(0, max(0, target_extent - extent)) for extent, target_extent in zip(array.shape, shape, strict=True)],
        "reflect",
    )
    return padded_array[
        tuple(
            slice((extent - target_extent) // 2, (extent + target_extent) // 2)
            for extent, target_extent in zip(padded_array.shape, shape, strict=True)
        )
    ]


@dataclass(frozen=True)
class BatchSpec:
    name: str
    files: tuple[list[str], str]
    size: int
    shape: tuple[int, int, int]
    config_count: int = len(CONFIGS)

    @property
    def extents(self):
        return (self.size, len(self.files[0]), *self.shape)

    def write_case(self, directory):
        """Writes one z-scored sample as a preprocessed case for all implementations. Returns its path and a title."""
        image_paths, labels_path = self.files
        scans = [load_volume(DATA_DIRECTORY / name).astype(np.float32) for name in image_paths]
        image = np.stack([crop_or_pad((scan - scan.mean()) / scan.std(), self.shape) for scan in scans])
        label_values, label_indices = np.unique(load_volume(DATA_DIRECTORY / labels_path), return_inverse=True)
        seg = np.ascontiguousarray(crop_or_pad(label_indices.astype(np.int16), self.shape)[None])
        np.savez(directory / "case.npz", data=np.ascontiguousarray(image), seg=seg)
        return directory / "case.npz", f"{'x'.join(map(str, self.extents))}, {self.name}, {len(label_values)} classes"


CUBE_BATCH = BatchSpec("brain MRI", get_brain_files("FLAIR"), 2, (128, 128, 128))
SMALL_BATCH = BatchSpec("spine MRI", get_volume_files("spine-t2", "cord"), 9, (40, 56, 40))
MANY_CLASS_BATCH = BatchSpec("abdomen CT", get_volume_files("abdomen-ct", "organs"), 1, (97, 131, 113))
GPU_PATCH_BATCHES = [CUBE_BATCH, SMALL_BATCH, MANY_CLASS_BATCH]
CPU_PATCH_BATCHES = [
    CUBE_BATCH,
    BatchSpec("brain MRI", get_brain_files("FLAIR", "T1", "T2", "FLAIR"), 2, (128, 128, 128)),
    SMALL_BATCH,
    BatchSpec("spleen CT", get_volume_files("spleen-ct", "spleen"), 2, (48, 224, 192)),
    MANY_CLASS_BATCH,
]
FULL_SCAN_BATCHES = [
    BatchSpec("spleen CT", get_volume_files("spleen-ct", "spleen"), 1, (300, 512, 512)),
    BatchSpec("abdomen CT", get_volume_files("abdomen-ct", "organs"), 1, (300, 512, 512), config_count=1),
]
