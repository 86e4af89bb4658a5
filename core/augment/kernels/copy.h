// Kernels that copy voxels without interpolation.
#pragma once

#include "compute/launch/scalar_math.h"

namespace augscope::kernels {

/// Index mapping along one axis: output index i reads source index start_index + i, or start_index - i if
/// `is_reversed`. Source indices outside [valid_begin, valid_end) are resolved by the border mode.
struct AxisMapping {
  int start_index = 0;
  bool is_reversed = false;
  int valid_begin = 0;
  int valid_end = std::numeric_limits<int>::max();
};

/// Copies `source` to `target` through per-axis index mappings. Implements crop, pad, shift, flip and occlusion.
template <class T>
struct CopyBox {
  const T* source;
  Shape source_shape;
  T* target;
  Shape target_shape;
  AxisMapping axis_mappings[3];
  BorderMode border = BorderMode::Fill;
  DeviceScalar fill_value;
  AUG_KERNEL
};

/// Copies `source` to `target`, writing 0 where `labels` is -1.
template <class T>
struct ZeroOutsideMask {
  const T* source;
  const Label* labels;
  int voxel_count;
  T* target;
  AUG_KERNEL
};

/// Replaces each label in [0, table_size) with its entry in `table`, in place.
struct RemapLabels {
  Label* labels;
  int voxel_count;
  const Label* table;
  int table_size;
  AUG_KERNEL
};

/// Sets `*running_min` to the minimum of its value and the channel's minimum; initializes it if `is_first_channel`.
struct UpdateMinimum {
  const Moments* channel_moments;
  bool is_first_channel;
  float* running_min;
  AUG_KERNEL
};

/// Swaps `pair_count` pairs of cubes in place, sequentially.
struct SwapCubes {
  float* data;
  Shape shape;
  int edge_length;
  int pair_count;
  const int* cube_origins;  ///< Six values per pair: the (z, y, x) origin of each cube.
  float* scratch_buffer;    ///< Scratch buffer: 2 * edge_length^3 elements.
  AUG_KERNEL
};

}  // namespace augscope::kernels
