// Converts between scans in host memory and pipeline samples on a device.
#pragma once

#include "image/volume.h"
#include "ops/sample.h"

namespace augscope {

/// Intensity normalization applied to a scan before the pipeline runs.
enum class NormalizationMode : std::uint8_t {
  ZScore,
  /// nnU-Net CT normalization with statistics of the scan's labeled voxels, or of all voxels if the scan has no labels.
  Ct,
  None,
};

/// Copies `scan` to `device`. The `anatomy` of the result is that of the scan's grid, without label pairs.
[[nodiscard]] Sample to_sample(const Device& device, const Scan& scan, NormalizationMode normalization_mode);

/// Copies `sample` to host memory as a scan on the subgrid of `grid` that starts at `sample.origin`.
[[nodiscard]] Scan to_scan(const Device& device, const Sample& sample, const Grid& grid);

/// Returns `scan` with its file axes in RAS order. A scan without an orientation counts as RAS, and is unchanged.
[[nodiscard]] Scan reorient_to_ras(Scan scan);
/// Reverses reorient_to_ras() for a scan that was on `stored_grid`, and may have been cropped or padded since. The
/// result is on `stored_grid`, or on a subgrid of it.
[[nodiscard]] Scan restore_axis_order(Scan ras_scan, const Grid& stored_grid);

}  // namespace augscope
