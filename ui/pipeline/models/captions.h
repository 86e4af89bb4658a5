// Short, human-readable descriptions of pipeline steps.
#pragma once

#include "image/volume.h"
#include "ops/scan_conversion.h"
#include "pipeline/trace.h"

namespace augscope {

[[nodiscard]] std::string get_step_title(const TraceStep& step);
/// Formats the sampled parameters of `step` (and the measured statistics of a normalization), or the reason why it was
/// skipped. Axes are given their anatomical names in `grid`.
[[nodiscard]] std::string format_step_caption(const TraceStep& step, const ChannelStatusList& statuses,
                                              const Grid& grid);
[[nodiscard]] std::string describe_normalization(NormalizationMode normalization_mode);
/// Formats `fraction` as a percentage: 0.25 becomes "25 %".
[[nodiscard]] std::string format_percent(double fraction);

}  // namespace augscope
