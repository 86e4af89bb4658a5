// Image synthesis kernels: SynthSeg intensity sampling, domain transfer and the final normalization of GIN.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Samples each voxel from a normal distribution with means[c] and stddevs[c], where c is the voxel's class in
/// `class_map`.
struct SampleClassIntensities {
  const Label* class_map;
  int voxel_count;
  KernelOutput output;
  const float* means;
  const float* stddevs;
  std::uint64_t rng_key;
  AUG_KERNEL
};

/// output = clip(input, lower_bound, upper_bound), rescaled to [0, 1] if `normalize`, then raised to the power `gamma`
/// unless `gamma` is 0.
struct ClipAndApplyGamma {
  KernelInput input;
  KernelOutput output;
  float lower_bound;
  float upper_bound;
  bool normalize;
  float gamma;
  AUG_KERNEL
};

/// Selects the intensity range for domain transfer: two percentiles for a z-scored image, otherwise [0, 1].
struct SelectTransferRange {
  const Moments* input_moments;
  bool force_percentiles;
  float* intensity_bounds;  ///< The two percentiles on input; overwritten with {0, 1} unless the image is z-scored.
  int* is_z_scored;
  AUG_KERNEL
};

/// Adds weights * curve(input) to `output`. If `field` is non-null, the curve interpolates between the two `curves`
/// with weight sigmoid(gain * field + shift).
struct AddWeightedCurve {
  KernelInput input;
  float* output;
  const float* weights;
  int point_count;
  const float* curves[2];  ///< Two lookup tables, each with point_count + 1 readable elements.
  const float* field;
  float gain;
  float shift;
  AUG_KERNEL
};

/// output = input * reference norm / (current norm + 1e-5), with Euclidean norms over `channel_count` channels computed
/// from `reference_moments` and `current_moments`.
struct MatchNorm {
  KernelInput input;
  KernelOutput output;
  int channel_count;
  const Moments* const* reference_moments;
  const Moments* const* current_moments;
  AUG_KERNEL
};

}  // namespace augscope::kernels
