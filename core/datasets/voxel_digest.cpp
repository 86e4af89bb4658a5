#include "datasets/voxel_digest.h"

#include <algorithm>
#include <vector>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/sha256.h"
#include "formats/zip.h"
#include "image/axis_permutation.h"

namespace augscope {

std::string compute_voxel_digest(const Volume& image) {
  const AxisPermutation to_ras = AxisPermutation::to_ras(image.grid);
  const Shape shape = to_ras(image.grid.shape);
  const Buffer<float> voxels = to_ras(image.voxels, image.grid.shape);
  // One CRC-32 per slice is much faster than SHA-256 of all voxels, and a collision needs every slice to collide.
  std::string slice_checksums = fmt::format("{} {} {}", shape.d, shape.h, shape.w);
  std::vector<float> slice(static_cast<std::size_t>(shape.h) * shape.w);
  for (int z = 0; z < shape.d; ++z) {
    const float* slice_begin = voxels.get() + z * std::ssize(slice);
    // Adding 0 converts -0 to +0.
    std::transform(slice_begin, slice_begin + slice.size(), slice.begin(), [](float value) { return value + 0.0F; });
    slice_checksums += fmt::format(" {}", compute_crc32(view_as_bytes(slice.data(), slice.size())));
  }
  return compute_sha256(slice_checksums).substr(0, 16);
}

}  // namespace augscope
