// Reads NRRD and MetaImage files with ITK.
#pragma once

#include "base/files.h"
#include "image/volume.h"

namespace augscope {

[[nodiscard]] Volume read_nrrd(const Path& path);
[[nodiscard]] Volume read_meta_image(const Path& path);

}  // namespace augscope
