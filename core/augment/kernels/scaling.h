// Final pass of an intensity transform. A kernel computes a Scaling on the device: a clip followed by a linear map, or
// a SkipReason that leaves the input unchanged. ApplyScaling applies it and blends with the region mask.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

enum class SkipReason : std::uint8_t { None, NotFinite, Constant, SmallScale, FlatOutput, NoLabels };

/// Parameters of output = (clip(input, lower_bound, upper_bound) - center) / scale + offset.
struct Scaling {
  float lower_bound = -kInfinity;
  float upper_bound = kInfinity;
  float center = 0;
  float scale = 1;
  float offset = 0;
  SkipReason skip_reason = SkipReason::None;
  int modifies_values = 0;  ///< Nonzero if the result differs from the transformed values.
};

/// Options with which ApplyScaling validates a transform's result and restores the statistics of its input.
struct RestoreStatsOptions {
  enum class Mode : std::uint8_t { None, MeanAndStddev, Range };
  const Moments* input_moments = nullptr;
  const Moments* transformed_moments = nullptr;
  Mode mode = Mode::None;
  float mix_weight = 0;              ///< Weight of the input in the result; scales the rounding threshold.
  const int* enable_flag = nullptr;  ///< If `enable_flag` points to 0, `mode` is treated as None.
  const int* has_labels = nullptr;   ///< If `has_labels` points to 0, the transform is skipped.
};

/// Computes the Scaling of a normalization, with scale = (range_max - range_min) / divisor.
struct ComputeNormalizationScaling {
  DeviceScalar center;
  DeviceScalar range_max;
  DeviceScalar range_min;
  float divisor = 1;
  float offset = 0;
  DeviceScalar lower_bound = -kInfinity;
  DeviceScalar upper_bound = kInfinity;
  float min_scale = 0;
  const Moments* channel_moments = nullptr;
  const Moments* subset_moments = nullptr;
  Scaling* scaling = nullptr;
  AUG_KERNEL
};

/// Computes the linear Scaling that maps two of a channel's current statistics to targets derived from
/// `reference_statistics`.
struct ComputeRetainStatsScaling {
  enum class StatisticKind : std::uint8_t { Mean, Stddev, LowPercentile, HighPercentile };
  struct ChannelStatistics {
    const Moments* moments;
    const float* percentiles;
  };
  ChannelStatistics reference_statistics;
  ChannelStatistics current_statistics;
  const Moments* channel_moments;
  StatisticKind first_statistic;  ///< The first statistic to match. Must not be Stddev.
  StatisticKind second_statistic;
  float statistic_factors[4];  ///< The factor of each statistic, indexed by StatisticKind.
  Scaling* scaling;
  AUG_KERNEL
};

/// output = mask * apply_scaling(transformed_values) + (1 - mask) * input, or `input` if the scaling is skipped. `mask`
/// may be null, and `output.data` may alias `transformed_values`.
struct ApplyScaling {
  KernelInput input;
  const float* transformed_values;
  const float* mask;
  Scaling* scaling;
  KernelOutput output;
  RestoreStatsOptions restore_options;  ///< If `transformed_moments` is set, the launch first computes `*scaling`.
  AUG_KERNEL
};

}  // namespace augscope::kernels
