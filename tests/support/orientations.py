"""Stores a volume in any axis order, and loads it back in RAS order."""

import nibabel
import numpy as np


def save_oriented(path, ras_array, orientation, spacing=(1, 1, 1)):
    """Writes `ras_array`, with axes R, A and S and that `spacing`, as a file whose axes are `orientation`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    volume = nibabel.Nifti1Image(ras_array, np.diag([*spacing, 1.0]))
    nibabel.save(
        volume.as_reoriented(
            nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", orientation)))
        ),
        path,
    )
    return path


def load_ras(path):
    """Returns the voxels of `path` with axes R, A and S."""
    return np.asarray(nibabel.as_closest_canonical(nibabel.load(path, mmap=False)).dataobj)
