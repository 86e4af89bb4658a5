#pragma once

#include "image/volume.h"

namespace augscope {

/// Returns 16 hex digits that identify the voxel values of the first channel of `image`. The digest does not depend on
/// the file's name, format, compression, data type, axis order or origin. It is stored in manifests and run records.
[[nodiscard]] std::string compute_voxel_digest(const Volume& image);

}  // namespace augscope
