// Parameter types and sampling helpers shared by several transforms.
#pragma once

#include "config/params.h"
#include "ops/random.h"

namespace augscope {

inline constexpr double kMaxBlurSigma = 64;  ///< The maximum Gaussian blur sigma, in voxels.
inline constexpr int kMaxKernelSize = 31;

/// Returns the config type for `interval_count` intervals. A value is one number (the half-width of an interval
/// centered on 0), one [low, high] pair for all intervals, `interval_count` numbers or `interval_count` pairs.
[[nodiscard]] ValueType make_intervals_type(const ValueType& bound_type, int interval_count);
[[nodiscard]] std::vector<Range> to_intervals(const Json& value, int interval_count);
/// Reads the config key `key` as three intervals of axis-length fractions in x, y, z order. Returns the intervals in
/// array axis order.
[[nodiscard]] std::vector<Range> read_axis_fractions(Params& params, const std::string& key,
                                                     const ValueType& bound_type, Json default_value,
                                                     std::string description);
[[nodiscard]] std::vector<float> sample_intervals(Random& rng, const std::vector<Range>& intervals);

/// Samples from `range`. If `range.low` < 1, values below and above 1 are equally probable.
[[nodiscard]] float sample_below_or_above_one(Random& rng, Range range);

[[nodiscard]] ValueType make_axis_list_type();
[[nodiscard]] ValueType make_channel_list_type();

}  // namespace augscope
