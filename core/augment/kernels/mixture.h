// Splits regions by intensity with one-dimensional Gaussian mixture models.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Splits each parent region into the classes of a Gaussian mixture fitted to its intensities by expectation
/// maximization. The fit uses a histogram that stores the mean and variance of each bin. All voxels of a bin are
/// assigned to the same class.
struct SplitByMixture {
  static constexpr int kBinCount = 1024;
  static constexpr int kMaxClassCount = 258;

  /// Log of one class's weighted density, up to an additive constant.
  struct LogDensity {
    float mean;
    float decay_rate;
    float log_peak;

    AUG_HOST_DEVICE float operator()(float value) const {
      return log_peak - decay_rate * (value - mean) * (value - mean);
    }
  };

  /// Shared memory of the block that fits one parent region.
  struct FitState {
    float bin_means[kBinCount];
    float bin_variances[kBinCount];
    float bin_counts[kBinCount];
    float max_log_densities[kBinCount];
    float bin_normalizers[kBinCount];
    float class_means[kMaxClassCount];
    float class_variances[kMaxClassCount];
    float class_weights[kMaxClassCount];
    LogDensity log_densities[kMaxClassCount];
    int class_indices[kMaxClassCount];
  };

  KernelInput input;
  const Label* parent_map;  ///< The parent region index of each voxel; negative for excluded voxels.
  int parent_count;
  int background_parent_index;  ///< The index of the background region.
  /// If true and the background region is empty, the largest parent region is the background.
  bool use_background_fallback = true;
  int background_class_count;
  int foreground_class_count;
  int iteration_count;
  /// The approximate number of voxels sampled with replacement per parent region; 0 uses all voxels.
  int max_fit_sample_count;
  std::uint64_t rng_key;
  const int* parent_ids;  ///< The ID of each parent region, which selects its RNG counters.
  /// Non-empty classes are numbered from parent index * label_stride, or consecutively across parent regions if
  /// `label_stride` is 0.
  int label_stride;
  bool assign_excluded_voxels;  ///< Assign excluded voxels to the first class instead of -1.
  Label* class_map;

  RegionMoments* parent_moments;  ///< Scratch buffer: `parent_count` elements.
  RegionMoments* bin_moments;     ///< Scratch buffer: parent_count * kBinCount elements.
  int* class_counts;              ///< Scratch buffer: `parent_count` elements.
  float* parent_scales;           ///< Scratch buffer: 2 * parent_count elements.
  int* bin_labels;                ///< Scratch buffer: parent_count * kBinCount + 1 elements.
  AUG_KERNEL
};

/// Fits `class_count` Gaussians to the first `bin_count` bins of `state`, on the host. Bin means must be in [0, 1].
void fit_mixture(SplitByMixture::FitState& state, int bin_count, int class_count, int iteration_count,
                 float min_variance);

}  // namespace augscope::kernels
