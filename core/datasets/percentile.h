#pragma once

#include <algorithm>
#include <vector>

namespace augscope {

/// Computes a percentile with linear interpolation and NumPy's floating-point rounding. `values` must not be empty.
[[nodiscard]] inline double compute_percentile(std::vector<double> values, double percent) {
  std::ranges::sort(values);
  const double position = percent / 100 * static_cast<double>(values.size() - 1);
  const auto lower_index = static_cast<std::size_t>(position);
  const double fraction = position - static_cast<double>(lower_index);
  const double lower_value = values[lower_index];
  const double upper_value = values[std::min(lower_index + 1, values.size() - 1)];
  return fraction == 0.5  ? (lower_value + upper_value) / 2
         : fraction < 0.5 ? lower_value + (upper_value - lower_value) * fraction
                          : upper_value - (upper_value - lower_value) * (1 - fraction);
}

}  // namespace augscope
