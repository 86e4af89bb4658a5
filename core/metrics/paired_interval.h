#pragma once

#include <vector>

namespace augscope {

/// The mean difference of paired values with its 95 % Student's t confidence interval. The bounds are NaN for fewer
/// than two pairs, and `mean_difference` is NaN for zero pairs.
struct PairedInterval {
  double mean_difference;
  double lower_bound;
  double upper_bound;

  /// Computes the interval of `values` minus `baseline_values`, ignoring pairs that contain NaN.
  [[nodiscard]] static PairedInterval from_samples(const std::vector<double>& values,
                                                   const std::vector<double>& baseline_values);
};

}  // namespace augscope
