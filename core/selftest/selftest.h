// Compares a device's results with single-threaded CPU results. This header must not include LibTorch.
#pragma once

#include "selftest/transform_cases.h"

namespace augscope {

struct CheckResult {
  std::string group_name;  ///< The check category: "transform", "batch", "training" or "prediction".
  std::string name;
  /// The fraction of voxels that differ or, for training, the relative error of the weight update.
  double measured_error = 0;
  double tolerance = 0;
  double cpu_ms = 0;
  double device_ms = 0;
  /// Describes a failure other than an exceeded `tolerance`, such as an exception; otherwise empty.
  std::string failure_message;

  [[nodiscard]] bool has_passed() const { return failure_message.empty() && measured_error <= tolerance; }
  [[nodiscard]] Json to_json() const;
};

struct Check {
  std::string group_name;
  std::string name;
  /// Writes the error, tolerance and timings into the CheckResult.
  std::function<void(CheckResult&)> run_measurement;

  /// Runs the check. Catches exceptions and stores their message in CheckResult::failure_message.
  [[nodiscard]] CheckResult run() const;
};

/// The differences from the single-threaded CPU result that compare_voxels() accepts.
enum class Agreement : std::uint8_t {
  Bitwise,  ///< None: equal bits in every intensity and label.
  Rounded,  ///< Equal labels, and every intensity within 1e-4 of the expected range.
  /// As Rounded, except for 0.1 % of the voxels of each channel and of the labels, which rounding may assign to another
  /// bin, cluster or neighbor. Their intensities must be in the expected range, and their labels among the expected
  /// labels of the 3 x 3 x 3 neighborhood.
  Thresholded
};

/// Compares `actual` with `expected`, whose channels have `shape`, and accumulates the differences into `result`.
void compare_voxels(const HostVoxels& expected, const HostVoxels& actual, Shape shape, Agreement agreement,
                    CheckResult& result);

/// Runs `pipeline` on the host sample `input` `run_count` times and compares each step on `device` with the CPU. Both
/// devices start each step from the CPU's output, so that a differing voxel does not propagate to later steps.
void compare_steps(const Pipeline& pipeline, const Device& device, const Sample& input, int run_count,
                   CheckResult& result);

/// Returns checks for every transform and preset on a phantom of `shape`. The checks read files in `scratch_directory`.
[[nodiscard]] std::vector<Check> list_augmentation_checks(const Device& device, Shape shape,
                                                          const Path& scratch_directory);
/// Returns training-step and prediction checks for each precision that `device` supports.
[[nodiscard]] std::vector<Check> list_network_checks(const Device& device);

/// Returns a JSON object of strings: the description of `device`, and its driver and library versions.
[[nodiscard]] Json describe_environment(const Device& device);

}  // namespace augscope
