"""Writes the fuzzer's seed corpus, a few valid files per parser, to the working directory."""

import pickle
import shutil
from pathlib import Path

import nibabel
import numpy as np

shutil.copytree(Path(__file__).parents[2] / "configs", "config", dirs_exist_ok=True)
for name in ("nifti", "numpy", "pickle"):
    Path(name).mkdir(exist_ok=True)
Path("config/unusual").write_text('\ufeff{"a\\u00e9\\ud83d\\ude00": [NaN, -Infinity, 1e-3, null], "a": {}, "a": true}')

for image_class in (nibabel.Nifti1Image, nibabel.Nifti2Image):
    image = image_class(np.zeros((2, 3, 4), np.int16), np.diag([-1, 2, 3, 1]))
    image.set_qform(image.affine, 1)
    Path(f"nifti/{image_class.__name__}").write_bytes(image.to_bytes())
    Path(f"nifti/{image_class.__name__}-swapped").write_bytes(image.header.as_byteswapped().binaryblock)

arrays = {"a": np.asfortranarray(np.eye(2, 3)), "b": np.array(["T1", "T2é"]), "c": np.int16(3), "d": np.ones(2, "f2")}
for name, array in arrays.items():
    np.save(f"numpy/{name}", array)
np.savez("numpy/stored", **arrays)
np.savez_compressed("numpy/compressed", **arrays)

value = {"class_locations": {np.int64(1): np.eye(2, 4, dtype=int), (1, 2): []}, "spacing": [1.5, None, True, 2**40]}
for protocol in range(2, 6):
    Path(f"pickle/{protocol}").write_bytes(pickle.dumps([value, value, {1}, b"x"] if protocol % 2 else value, protocol))
