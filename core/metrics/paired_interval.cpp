#include "metrics/paired_interval.h"

#include <cmath>
#include <numbers>

#include "metrics/nan_mean.h"

namespace augscope {
namespace {

/// Returns P(|t| < sqrt(n) * tan(angle_radians)), where t follows Student's distribution with n = `degrees_of_freedom`.
/// This probability is the normalized integral of cos^(n - 1) from 0 to `angle_radians`.
double compute_t_coverage(double angle_radians, int degrees_of_freedom) {
  double probability = degrees_of_freedom % 2 == 0 ? std::sin(angle_radians) : angle_radians / (std::numbers::pi / 2);
  double normalizer = degrees_of_freedom % 2 == 0 ? 1 : std::numbers::pi / 2;
  for (int exponent = 3 - degrees_of_freedom % 2; exponent < degrees_of_freedom; exponent += 2) {
    normalizer *= (exponent - 1.0) / exponent;
    probability += std::sin(angle_radians) * std::pow(std::cos(angle_radians), exponent - 1) / (exponent * normalizer);
  }
  return probability;
}

double compute_critical_t_value(int degrees_of_freedom) {
  double lower_angle = 0;
  double upper_angle = std::numbers::pi / 2;
  for (int iteration = 0; iteration < 50; ++iteration)
    (compute_t_coverage((lower_angle + upper_angle) / 2, degrees_of_freedom) < 0.95 ? lower_angle : upper_angle) =
        (lower_angle + upper_angle) / 2;
  return std::sqrt(degrees_of_freedom) * std::tan(lower_angle);
}

}  // namespace

PairedInterval PairedInterval::from_samples(const std::vector<double>& values,
                                            const std::vector<double>& baseline_values) {
  std::vector<double> differences;
  for (std::size_t pair_index = 0; pair_index < values.size(); ++pair_index) {
    if (const double difference = values[pair_index] - baseline_values[pair_index]; !std::isnan(difference))
      differences.push_back(difference);
  }
  const double mean = compute_nan_mean(differences);
  const auto pair_count = static_cast<int>(differences.size());
  if (pair_count < 2) return {mean, NAN, NAN};
  double sum_of_squares = 0;
  for (const double difference : differences) sum_of_squares += (difference - mean) * (difference - mean);
  const double half_width =
      compute_critical_t_value(pair_count - 1) * std::sqrt(sum_of_squares / (pair_count - 1) / pair_count);
  return {mean, mean - half_width, mean + half_width};
}

}  // namespace augscope
