// Moves a sample's `visible_box` and `visibility_mask` with its voxels. Call each function before `sample.shape`
// changes; it does nothing if the sample is not occluded.
#pragma once

#include "ops/geometry.h"

namespace augscope {

/// Applies `axis_mappings`, as copy_box() does to the voxels. Padded voxels are not visible.
void copy_visible_region(const Device& device, Sample& sample, Shape output_shape, const AxisCopies& axis_mappings);
/// Applies `warp` with nearest-neighbor interpolation. Padded voxels are not visible.
void warp_visible_region(const Device& device, Sample& sample, const Warp& warp);

}  // namespace augscope
