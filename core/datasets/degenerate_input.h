// Detects scans that lose their content in preprocessing, so that a network's output for them is meaningless.
#pragma once

#include <optional>

#include "datasets/preprocessed/preprocessing.h"

namespace augscope {

/// Returns the cause if cropping and resampling according to `plans` collapse or excessively enlarge the scan.
[[nodiscard]] std::optional<std::string> diagnose_degenerate_size(const CropGeometry& crop_geometry,
                                                                  const Plans& plans);

/// Returns the cause if normalization according to `plans` leaves `cropped_scan`, a result of crop_scan(), without
/// contrast. A constant channel beside a channel with contrast is accepted. `channel_moments` has the statistics of
/// the voxels that each channel's normalization covers.
[[nodiscard]] std::optional<std::string> diagnose_degenerate_intensities(
    const Scan& cropped_scan, const std::vector<kernels::Moments>& channel_moments, const Plans& plans);

}  // namespace augscope
