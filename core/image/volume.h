// Volume and Scan: an image, and an image with its label map, in host memory.
#pragma once

#include <map>

#include "image/grid.h"
#include "image/labels.h"

namespace augscope {

struct Volume {
  std::string name;  ///< File path, used in messages.
  Grid grid;
  int channel_count = 1;
  Buffer<float> voxels;      ///< The voxel values in channel-major layout. All values are finite.
  kernels::Moments moments;  ///< Intensity statistics over the finite values in the file.
  std::vector<std::string> warnings;
  /// By channel, the NIfTI scl_inter values that were not applied because scl_slope is unset. SimpleITK adds them.
  std::map<int, float> ignored_intercepts;

  [[nodiscard]] std::ptrdiff_t size() const { return grid.shape.size() * channel_count; }
};

struct Scan {
  Volume image;
  Labels labels;  ///< The label map, on the grid `image.grid`.
};

}  // namespace augscope
