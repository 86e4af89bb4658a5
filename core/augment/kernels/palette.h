// PALETTE: partitions a patch and applies a separate linear intensity map to each region. Intensities are in [0, 1].
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Clusters intensities by k-means on a random sample of voxels. Region IDs increase with intensity.
struct KMeans {
  static constexpr int kMaxSampleCount = 40000;
  static constexpr int kMaxClusterCount = 256;
  KernelInput input;
  /// The moments of the foreground. If their count is below 4, the result is a single region.
  const Moments* foreground_moments;
  int cluster_count;
  int max_fit_sample_count;
  float foreground_threshold;
  std::uint64_t rng_key;
  Label* cluster_map;
  float* sampled_intensities;  ///< Scratch buffer: 2 * kMaxSampleCount + 1 elements.
  float* boundaries;           ///< Scratch buffer: kMaxClusterCount elements.
  AUG_KERNEL
};

/// Partitions each region into the Voronoi cells of seeds sampled from its voxels above `foreground_threshold`. Output
/// IDs are consecutive across regions.
struct VoronoiPartition {
  static constexpr int kChunkCount = 256;
  struct Seed {
    int region_index;
    int rank;  ///< The seed's index among the region's foreground voxels.
    float z;
    float y;
    float x;
  };
  KernelInput input;
  float foreground_threshold;
  const Label* regions;
  int region_count;
  const int* requested_seed_counts;  ///< Seed count per region.
  int max_seed_count;                ///< Sum of `requested_seed_counts`.
  std::uint64_t rng_key;
  Label* cell_map;
  int* chunk_voxel_counts;   ///< Scratch buffer: region_count * kChunkCount + 1 elements.
  Seed* seeds;               ///< Scratch buffer: `max_seed_count` elements.
  float* squared_distances;  ///< Scratch buffer: one element per voxel.
  AUG_KERNEL
};

/// Per region: output = lerp(input, saturate(offset + slope * (input - region mean)), blend_weight).
struct RemapRegions {
  struct LinearParams {
    float offset;
    float slope;
    float blend_weight;
  };
  KernelInput input;
  KernelOutput output;
  const Label* regions;
  int region_count;
  LinearParams* region_params;  ///< The parameters of each region; overwritten by the kernel.
  /// Voxels with an intensity <= `foreground_threshold` are set to 0 and excluded from the region mean.
  float foreground_threshold;
  int min_voxel_count;            ///< Regions with fewer than `min_voxel_count` voxels are not remapped.
  RegionMoments* region_moments;  ///< Scratch buffer: `region_count` elements.
  AUG_KERNEL
};

/// output = the z-score of `input` under `foreground_moments` where reference_values > foreground_threshold, and 0
/// elsewhere.
struct StandardizeForeground {
  KernelInput input;
  KernelOutput output;
  const Moments* foreground_moments;
  const float* reference_values;
  float foreground_threshold;
  AUG_KERNEL
};

}  // namespace augscope::kernels
