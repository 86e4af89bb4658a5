// Reads and writes NIfTI files. ITK's image reader is not used because it zero-pads truncated files, replaces NaN
// values, and reads an adjacent .nii file instead of the requested .nii.gz file.
#pragma once

#include "base/files.h"
#include "io/voxel_encoding.h"

namespace augscope {

[[nodiscard]] Volume read_nifti(const Path& path);
void write_nifti(const Path& path, const StoredVolume& volume, int thread_count);

}  // namespace augscope
