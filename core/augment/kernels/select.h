// Voxel selection and exact quantiles without sorting.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// output = input at the selected voxels and NaN elsewhere. If the selection is empty and `is_empty` is non-null,
/// selects all voxels.
struct SelectVoxels {
  KernelInput input;
  KernelOutput output;            ///< `output.skip_nan` and `output.moments` must be set.
  const Label* labels = nullptr;  ///< If non-null, selects the voxels with labels > 0.
  /// If `labels` is null, selects the voxels with |reference_values| > threshold.
  const float* reference_values = nullptr;
  float threshold = 0;
  int* is_empty = nullptr;  ///< Scratch buffer: one element.
  AUG_KERNEL
};

/// Computes linearly interpolated quantiles of the non-NaN values with a three-pass radix select.
struct ComputeQuantiles {
  static constexpr int kMaxQuantileCount = 3;
  static constexpr int kRadix = 2048;
  static constexpr int kHistogramSize = 2 * kMaxQuantileCount * kRadix;

  /// State of the search for one order statistic.
  struct SearchState {
    std::uint32_t key_prefix;
    int rank;
    float interpolation_weight;
  };

  KernelInput input;
  int quantile_count;
  double quantile_levels[kMaxQuantileCount];
  float* quantile_values;      ///< Output: `quantile_count` elements.
  SearchState* search_states;  ///< Scratch buffer: 2 * kMaxQuantileCount elements.
  int* digit_counts;           ///< Scratch buffer: kHistogramSize elements.
  AUG_KERNEL
};

}  // namespace augscope::kernels
