#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "selftest/selftest.h"

namespace augscope {
namespace {

/// The maximum absolute error of a matching voxel, as a fraction of the expected intensity range.
constexpr float kIntensityTolerance = 1e-4F;
/// The maximum fraction of differing voxels under Agreement::Thresholded.
constexpr double kMaxDifferingFraction = 1e-3;

/// Returns the number of voxels of one channel that differ by more than `agreement` allows for rounding.
/// `expected_range` spans all channels, so that a constant channel has a tolerance too.
int count_differing_intensities(std::span<const float> expected, std::span<const float> actual,
                                std::ranges::minmax_result<float> expected_range, Agreement agreement,
                                CheckResult& result) {
  const auto [min, max] = expected_range;
  const float max_error = kIntensityTolerance * (max - min);
  int differing_count = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(actual[i])) {
      result.failure_message = "the result has a non-finite voxel";
    } else if (actual[i] < min - max_error || actual[i] > max + max_error) {
      result.failure_message = "the result has an intensity outside the expected range";
    }
    const bool is_equal = agreement == Agreement::Bitwise
                              ? std::bit_cast<std::uint32_t>(actual[i]) == std::bit_cast<std::uint32_t>(expected[i])
                              : std::abs(actual[i] - expected[i]) <= max_error;
    differing_count += is_equal ? 0 : 1;
  }
  return differing_count;
}

bool has_label_in_neighborhood(std::span<const Label> labels, Shape shape, int voxel_index, Label label) {
  const Index3 center{voxel_index / shape.w / shape.h, voxel_index / shape.w % shape.h, voxel_index % shape.w};
  for (int neighbor_index = 0; neighbor_index < 27; ++neighbor_index) {
    const int z = std::clamp(center[0] + neighbor_index / 9 - 1, 0, shape.d - 1);
    const int y = std::clamp(center[1] + neighbor_index / 3 % 3 - 1, 0, shape.h - 1);
    const int x = std::clamp(center[2] + neighbor_index % 3 - 1, 0, shape.w - 1);
    if (labels[shape.get_row_offset(z, y) + x] == label) return true;
  }
  return false;
}

int count_differing_labels(std::span<const Label> expected, std::span<const Label> actual, Shape shape,
                           CheckResult& result) {
  int differing_count = 0;
  for (int i = 0; i < std::ssize(expected); ++i) {
    if (actual[i] == expected[i]) continue;
    ++differing_count;
    if (!has_label_in_neighborhood(expected, shape, i, actual[i]))
      result.failure_message = "the result has a label that no neighboring voxel is expected to have";
  }
  return differing_count;
}

}  // namespace

void compare_voxels(const HostVoxels& expected, const HostVoxels& actual, Shape shape, Agreement agreement,
                    CheckResult& result) {
  if (actual.image.size() != expected.image.size() || actual.labels.size() != expected.labels.size() ||
      actual.visibility_mask.size() != expected.visibility_mask.size()) {
    result.failure_message = "the result does not have the expected voxel count";
    return;
  }
  const auto voxel_count = static_cast<std::size_t>(shape.size());
  const auto expected_range = std::ranges::minmax(expected.image);
  int max_differing_count =
      std::max(count_differing_labels(expected.labels, actual.labels, shape, result),
               count_differing_labels(expected.visibility_mask, actual.visibility_mask, shape, result));
  for (std::size_t offset = 0; offset < expected.image.size(); offset += voxel_count) {
    max_differing_count =
        std::max(max_differing_count,
                 count_differing_intensities({&expected.image[offset], voxel_count},
                                             {&actual.image[offset], voxel_count}, expected_range, agreement, result));
  }
  result.measured_error = std::max(result.measured_error, max_differing_count / static_cast<double>(voxel_count));
  // `result` may span several steps, so the tolerance of one step must not hide a difference in another.
  if (agreement == Agreement::Thresholded) {
    result.tolerance = kMaxDifferingFraction;
  } else if (max_differing_count > 0 && result.failure_message.empty()) {
    result.failure_message = agreement == Agreement::Bitwise ? "the result is not bit-identical to that of one thread"
                                                             : "the result differs by more than rounding";
  }
}

}  // namespace augscope
