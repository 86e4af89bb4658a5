// Intensity redistribution: each region adds a Gaussian function of intensity, centered on the region's mean.
// Intensities are min-max normalized to [0, 1].
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Sets bit k of `region_masks` where regions == first_region_index + k.
template <class Bitmask>
struct EncodeRegionBits {
  const Label* regions;
  int voxel_count;
  int first_region_index;
  Bitmask* region_masks;
  AUG_KERNEL
};

struct ComputeRegionMoments {
  KernelInput input;
  const Label* regions;
  int region_count;
  RegionMoments* region_moments;
  AUG_KERNEL
};

/// Computes the moments of the ring of each region, starting at `first_region_index`. A region's ring consists of the
/// voxels outside the region that have its bit set in `dilated_masks`.
template <class Bitmask>
struct ComputeRingMoments {
  KernelInput input;
  const Label* regions;
  const Bitmask* dilated_masks;
  int first_region_index;
  RegionMoments* ring_moments;  ///< Output: the ring moments, one element per bit of Bitmask.
  AUG_KERNEL
};

/// Parameters of the Gaussian amplitude * exp(-decay_rate * (intensity - center)^2).
struct GaussianTerm {
  float center;
  float decay_rate;
  float amplitude;
};

struct ComputeGaussianTerms {
  int region_count;
  int first_labeled_region;
  const RegionMoments* region_moments;
  const RegionMoments* ring_moments;
  const float* selection_flags;
  const float* amplitudes;
  const float* base_widths;
  /// If true, as in the CPU section, the variance divisor is the voxel count minus 1, and an empty ring has the mean of
  /// its region.
  bool use_sample_stddev;
  GaussianTerm* gaussians;
  int* has_labels;  ///< Output: 1 if any region >= `first_labeled_region` is non-empty.
  AUG_KERNEL
};

/// output = the sum of all `gaussians`, evaluated at each voxel's normalized intensity.
struct SumAllGaussians {
  static constexpr int kTablePointCount = 8192;
  KernelInput input;
  KernelOutput output;
  int region_count;
  const GaussianTerm* gaussians;
  float* lookup_table;  ///< Scratch buffer: kTablePointCount + 1 elements.
  AUG_KERNEL
};

/// output = the Gaussian of each voxel's region, evaluated at the voxel's normalized intensity.
struct EvaluateRegionGaussian {
  KernelInput input;
  KernelOutput output;
  const Label* regions;
  const GaussianTerm* gaussians;
  AUG_KERNEL
};

/// Adds one region's `gaussian`, weighted by the soft `mask`, to `output`.
struct AddMaskedGaussian {
  KernelInput input;
  KernelOutput output;
  const float* mask;
  const GaussianTerm* gaussian;
  AUG_KERNEL
};

/// output = normalized input + 2 * rescaled `gaussian_sum`. The sum is rescaled to [0, 1], or to a maximum absolute
/// value of 1 if `is_signed`.
struct RedistributeIntensities {
  KernelInput input;
  KernelOutput output;
  KernelInput gaussian_sum;
  bool is_signed;
  AUG_KERNEL
};

}  // namespace augscope::kernels
