#pragma once

#include <cmath>
#include <vector>

namespace augscope {

/// Returns the mean of the non-NaN elements of `values`, or NaN if `values` is empty or all NaN.
[[nodiscard]] inline double compute_nan_mean(const std::vector<double>& values) {
  double sum = 0;
  double valid_count = 0;
  for (const double value : values) {
    sum += std::isnan(value) ? 0 : value;
    valid_count += std::isnan(value) ? 0 : 1;
  }
  return valid_count > 0 ? sum / valid_count : NAN;
}

}  // namespace augscope
