// Axis permutations and flips that preserve the world position of each voxel.
#pragma once

#include "image/volume.h"

namespace augscope {

/// Output array axis `axis` corresponds to input array axis source_axes[axis], flipped if is_reversed[axis] is true.
struct AxisPermutation {
  Index3 source_axes{0, 1, 2};
  std::array<bool, 3> is_reversed{};

  /// Returns the permutation that reorients the file axes of `grid` to RAS.
  [[nodiscard]] static AxisPermutation to_ras(const Grid& grid) {
    return from_directions(grid.compute_axis_directions());
  }
  /// Returns the permutation that reorients file axes with the given `directions` to RAS.
  [[nodiscard]] static AxisPermutation from_directions(const AxisDirections& directions);
  /// Returns the permutation that most closely aligns the axes of `source_grid` with the axes of `target_grid`.
  [[nodiscard]] static AxisPermutation from_grids(const Grid& source_grid, const Grid& target_grid);

  [[nodiscard]] AxisPermutation compose_with(const AxisPermutation& next_permutation) const;
  [[nodiscard]] AxisPermutation compute_inverse() const;
  bool operator==(const AxisPermutation&) const = default;

  [[nodiscard]] Shape operator()(Shape shape) const {
    return {shape[source_axes[0]], shape[source_axes[1]], shape[source_axes[2]]};
  }
  [[nodiscard]] Grid operator()(const Grid& grid) const;
  /// Permutes `voxels` in host memory. The identity permutation returns the input buffer without a copy.
  template <class T>
  [[nodiscard]] Buffer<T> operator()(const Buffer<T>& voxels, Shape shape, int channel_count = 1) const;
  [[nodiscard]] Scan operator()(Scan scan) const;
};

}  // namespace augscope
