#include "image/axis_permutation.h"

namespace augscope {

AxisPermutation AxisPermutation::from_directions(const AxisDirections& directions) {
  AxisPermutation permutation;
  for (int file_axis = 0; file_axis < 3; ++file_axis) {
    permutation.source_axes[2 - directions[file_axis].world_axis] = 2 - file_axis;
    permutation.is_reversed[2 - directions[file_axis].world_axis] = directions[file_axis].is_reversed;
  }
  return permutation;
}

AxisPermutation AxisPermutation::from_grids(const Grid& source_grid, const Grid& target_grid) {
  return to_ras({source_grid.shape, target_grid.affine.compute_inverse() * source_grid.affine});
}

AxisPermutation AxisPermutation::compose_with(const AxisPermutation& next_permutation) const {
  AxisPermutation composition;
  for (int axis = 0; axis < 3; ++axis) {
    composition.source_axes[axis] = source_axes[next_permutation.source_axes[axis]];
    composition.is_reversed[axis] =
        is_reversed[next_permutation.source_axes[axis]] != next_permutation.is_reversed[axis];
  }
  return composition;
}

AxisPermutation AxisPermutation::compute_inverse() const {
  AxisPermutation inverse;
  for (int axis = 0; axis < 3; ++axis) {
    inverse.source_axes[source_axes[axis]] = axis;
    inverse.is_reversed[source_axes[axis]] = is_reversed[axis];
  }
  return inverse;
}

Grid AxisPermutation::operator()(const Grid& grid) const {
  Affine index_transform{{}};
  Grid result = grid;
  for (int axis = 0; axis < 3; ++axis) {
    index_transform.rows[2 - source_axes[axis]][2 - axis] = is_reversed[axis] ? -1 : 1;
    index_transform.rows[2 - source_axes[axis]][3] = is_reversed[axis] ? grid.shape[source_axes[axis]] - 1 : 0;
    result.header_spacing[2 - axis] = grid.header_spacing[2 - source_axes[axis]];
  }
  result.shape = (*this)(grid.shape);
  result.affine = grid.affine * index_transform;
  return result;
}

template <class T>
Buffer<T> AxisPermutation::operator()(const Buffer<T>& voxels, Shape shape, int channel_count) const {
  if (*this == AxisPermutation{} || !voxels) return voxels;
  const Shape output_shape = (*this)(shape);
  std::array<std::ptrdiff_t, 3> source_strides{};
  std::ptrdiff_t start_offset = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const std::ptrdiff_t stride =
        std::array<std::ptrdiff_t, 3>{shape.get_row_offset(1, 0), shape.w, 1}[source_axes[axis]];
    source_strides[axis] = is_reversed[axis] ? -stride : stride;
    start_offset += is_reversed[axis] ? stride * (output_shape[axis] - 1) : 0;
  }
  Buffer<T> result = Device().allocate<T>(shape.size() * channel_count);
  // Process slices in groups of kSliceGroupSize, so that each source cache line is fully read before eviction.
  constexpr int kSliceGroupSize = 16;
  for (int channel = 0; channel < channel_count; ++channel) {
    for (int group_start = 0; group_start < output_shape.d; group_start += kSliceGroupSize) {
      for (int y = 0; y < output_shape.h; ++y) {
        for (int z = group_start; z < std::min(group_start + kSliceGroupSize, output_shape.d); ++z) {
          const T* input =
              voxels.get() + (channel * shape.size() + start_offset + z * source_strides[0] + y * source_strides[1]);
          T* output = result.get() + channel * shape.size() + output_shape.get_row_offset(z, y);
          for (int x = 0; x < output_shape.w; ++x) output[x] = input[x * source_strides[2]];
        }
      }
    }
  }
  return result;
}

template Buffer<float> AxisPermutation::operator()(const Buffer<float>&, Shape, int) const;
template Buffer<Label> AxisPermutation::operator()(const Buffer<Label>&, Shape, int) const;

Scan AxisPermutation::operator()(Scan scan) const {
  Volume& image = scan.image;
  image.voxels = (*this)(image.voxels, image.grid.shape, image.channel_count);
  scan.labels.voxels = (*this)(scan.labels.voxels, image.grid.shape);
  image.grid = (*this)(image.grid);
  return scan;
}

}  // namespace augscope
