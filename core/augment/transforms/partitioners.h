// The partitioners that divide a patch into regions for PALETTE.
#pragma once

#include "transforms/transform.h"

namespace augscope {

/// The input shared by all partitioners.
struct PalettePatch {
  const Device& device;
  ChannelBuffer input;  ///< The patch intensities, rescaled to [0, 1], with moments.
  float dark_threshold;
  const kernels::Moments* tissue_moments;  ///< Moments of the voxels above `dark_threshold`.
};

/// The sampled parameters of one partitioner. `apply` overwrites its Partition argument, which is empty for the first
/// partitioner.
struct SampledPartitioner {
  Json parameters;
  std::function<void(const PalettePatch&, Partition&)> apply;
  bool is_skipped = false;
};

struct Partitioner {
  std::function<SampledPartitioner(Random&)> sample_parameters;
  int max_subregion_count = 1;  ///< The maximum number of subregions per input region.
};

/// The partitioner factories read their config keys from `params`. `skip_probability_key` is the config key of the skip
/// probability, which differs between the two PALETTE transforms.
[[nodiscard]] Partitioner make_k_means_partitioner(Params& params, const std::string& skip_probability_key,
                                                   float dark_threshold);
[[nodiscard]] Partitioner make_voronoi_partitioner(Params& params, const std::string& skip_probability_key);
[[nodiscard]] Partitioner make_mixture_partitioner(Params& params, bool is_initial);

}  // namespace augscope
