#pragma once

#include <array>

namespace augscope {

/// A voxel index or extent in array order.
using Index3 = std::array<int, 3>;

/// An axis-aligned range of voxels.
struct Box {
  Index3 start{};
  Index3 size{};
};

}  // namespace augscope
