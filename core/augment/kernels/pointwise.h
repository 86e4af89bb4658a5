// Pointwise kernels: each output voxel depends only on the input voxel and on statistics of its channel.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Copies `input` to `output`. If `output.data` is null, computes only the moments.
struct Identity {
  KernelInput input;
  KernelOutput output;
  AUG_KERNEL
};

/// output = clip(offset + gain * (input - pivot), lower_bound, upper_bound).
struct LinearMap {
  KernelInput input;
  KernelOutput output;
  float gain = 1;
  DeviceScalar pivot;
  DeviceScalar offset;
  DeviceScalar lower_bound = -kInfinity;
  DeviceScalar upper_bound = kInfinity;
  AUG_KERNEL
};

/// output = |input - pivot|.
struct AbsoluteDifference {
  KernelInput input;
  KernelOutput output;
  DeviceScalar pivot;
  AUG_KERNEL
};

/// output = input + addend.
struct AddElementwise {
  KernelInput input;
  KernelOutput output;
  const float* addend;
  AUG_KERNEL
};

/// output = (input - lower_bound) / max(upper_bound - lower_bound + epsilon, min_range), clipped to [0, 1].
struct NormalizeMinMax {
  KernelInput input;
  KernelOutput output;
  DeviceScalar lower_bound;
  DeviceScalar upper_bound;
  float epsilon = 0;
  float min_range = 0;
  AUG_KERNEL
};

/// Raises the min-max normalized intensity to the power `gamma` and restores the range. If `is_inverted`, the intensity
/// is measured from the maximum.
struct ApplyGamma {
  KernelInput input;
  KernelOutput output;
  float gamma;
  bool is_inverted;
  AUG_KERNEL
};

/// Applies `function` to the min-max normalized intensity.
struct ApplyUnaryFunction {
  enum class Function : std::uint8_t { Log1p, Sqrt, Sin, Exp, Sigmoid };
  KernelInput input;
  KernelOutput output;
  Function function;
  AUG_KERNEL
};

/// Adds Gaussian noise with the given `mean` and `stddev` to `input`. A null `input.data` is treated as zero.
struct AddGaussianNoise {
  KernelInput input;
  KernelOutput output;
  std::uint64_t rng_key;
  float mean = 0;
  float stddev = 1;
  AUG_KERNEL
};

struct EqualizeHistogram {
  static constexpr int kBinCount = 256;
  KernelInput input;
  KernelOutput output;
  bool is_right_closed;  ///< If true, a value on a bin edge belongs to the lower bin.
  int* bin_counts;       ///< Scratch buffer: kBinCount elements.
  float* lookup_table;   ///< Scratch buffer: kBinCount elements.
  AUG_KERNEL
};

}  // namespace augscope::kernels
