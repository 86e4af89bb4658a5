// Crops a scan to the bounding box of the voxels that are nonzero in any channel.
#pragma once

#include "image/volume.h"

namespace augscope {

/// Returns the bounding box of the nonzero voxels, or the full extent of `image` if all voxels are zero.
[[nodiscard]] Box compute_nonzero_box(const Volume& image);

/// Crops `scan` to `box`. Background voxels that are zero in all channels and connected to the border get label -1. An
/// unlabeled scan gets a label map with values 0 and -1.
[[nodiscard]] Scan crop_scan(const Scan& scan, const Box& box);

}  // namespace augscope
