// Writes uncompressed NRRD and MetaImage files. ITK's writers are not used because they always state an orientation and
// never a unit.
#pragma once

#include "base/files.h"
#include "io/voxel_encoding.h"

namespace augscope {

void write_nrrd(const Path& path, const StoredVolume& volume, int thread_count);
void write_meta_image(const Path& path, const StoredVolume& volume, int thread_count);

}  // namespace augscope
