#include "kernels/palette.h"

#include "compute/launch/launchers.h"
#include "compute/launch/philox.h"

namespace augscope::kernels {
namespace {

constexpr int kSamplesPerScan = 4096;

struct ClusterCenters {
  float means[KMeans::kMaxClusterCount];
};

struct ValueRange {
  float min = kInfinity;
  float max = -kInfinity;
};

/// Runs ten iterations of Lloyd's algorithm and writes the cluster `boundaries`. The centers remain sorted, so each
/// cluster is the interval between two consecutive boundaries.
AUG_DEVICE inline void compute_cluster_boundaries(Block block, const float* values, int sample_count, int cluster_count,
                                                  float* means, float* boundaries) {
  const ValueRange range = block.reduce(
      sample_count, ValueRange{}, [=](int i) { return ValueRange{values[i], values[i]}; },
      [](ValueRange a, ValueRange b) { return ValueRange{minimum(a.min, b.min), maximum(a.max, b.max)}; });
  block.for_each(cluster_count, [=](int cluster_index) {
    means[cluster_index] = lerp(range.min, range.max,
                                static_cast<float>(cluster_index) / static_cast<float>(maximum(cluster_count - 1, 1)));
  });
  block.synchronize();
  for (int iteration = 0;; ++iteration) {
    block.for_each(cluster_count, [=](int cluster_index) {
      boundaries[cluster_index] = cluster_index + 1 < cluster_count && range.min < range.max
                                      ? 0.5F * (means[cluster_index] + means[cluster_index + 1])
                                      : kInfinity;
    });
    if (iteration == 10) return;
    block.compute_task_sums(
        cluster_count, sample_count,
        [=](int cluster_index) {
          return [values, lower_bound = cluster_index > 0 ? boundaries[cluster_index - 1] : -kInfinity,
                  upper_bound = boundaries[cluster_index]](int i) {
            const double value = values[i];
            const double is_member = (value > lower_bound ? 1.0 : 0.0) * (value <= upper_bound ? 1.0 : 0.0);
            return SumTriple{is_member, is_member * value};
          };
        },
        [=](int cluster_index, const SumTriple& cluster_sums) {
          if (cluster_sums.first_sum > 0)
            means[cluster_index] = static_cast<float>(cluster_sums.second_sum / cluster_sums.first_sum);
        });
  }
}

/// Samples the seeds of every region as ranks among its foreground voxels, and returns the total seed count. A rejected
/// duplicate advances the RNG counter for all later seeds, so one thread samples them sequentially.
AUG_DEVICE inline int sample_seeds(Block block, const VoronoiPartition& kernel) {
  int seed_count = 0;
  std::uint32_t rng_counter = 0;
  for (int region_index = 0; region_index < kernel.region_count; ++region_index) {
    const int* chunk_counts = kernel.chunk_voxel_counts + std::ptrdiff_t{region_index} * VoronoiPartition::kChunkCount;
    const auto voxel_count =
        static_cast<int>(block
                             .compute_sum(VoronoiPartition::kChunkCount,
                                          [=](int chunk_index) { return SumTriple{1.0 * chunk_counts[chunk_index]}; })
                             .first_sum);
    const int first_seed_index = seed_count;
    seed_count += minimum(kernel.requested_seed_counts[region_index], voxel_count);
    block.run_once([&] {
      for (int next_seed_index = first_seed_index; next_seed_index < seed_count;) {
        const int rank = sample_uniform_index(kernel.rng_key, rng_counter++, voxel_count);
        bool is_unique = true;
        for (int seed_index = first_seed_index; seed_index < next_seed_index; ++seed_index)
          is_unique = is_unique && kernel.seeds[seed_index].rank != rank;
        if (is_unique) kernel.seeds[next_seed_index++] = {region_index, rank, 0, 0, 0};
      }
    });
  }
  return seed_count;
}

}  // namespace

void KMeans::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  const int sample_count = minimum(voxel_count, kMaxSampleCount);
  for_each(launch_target, sample_count, [*this, voxel_count] AUG_DEVICE(int i) {
    sampled_intensities[i] = input.data[sample_uniform_index(rng_key, i, voxel_count)];
  });
  for_each_block<ClusterCenters>(
      launch_target, 1,
      [*this, sample_count] AUG_DEVICE(Block block, int /*task_index*/, ClusterCenters& shared_memory) {
        float* foreground_samples = sampled_intensities + kMaxSampleCount;
        int foreground_count = 0;
        for (int chunk_begin = 0; chunk_begin < sample_count && foreground_count < max_fit_sample_count;
             chunk_begin += kSamplesPerScan) {
          foreground_count += block.exclusive_scan(
              minimum(int{kSamplesPerScan}, sample_count - chunk_begin),
              [values = sampled_intensities + chunk_begin, threshold = foreground_threshold](int i) {
                return values[i] > threshold ? 1 : 0;
              },
              [values = sampled_intensities + chunk_begin, destination = foreground_samples + foreground_count,
               discard_address = foreground_samples + kMaxSampleCount](int i, int index, int is_foreground) {
                *(is_foreground != 0 ? destination + index : discard_address) = values[i];
              });
        }
        foreground_count = minimum(foreground_count, max_fit_sample_count);
        const bool use_all_samples = foreground_count < 4;
        compute_cluster_boundaries(block, use_all_samples ? sampled_intensities : foreground_samples,
                                   use_all_samples ? minimum(sample_count, max_fit_sample_count) : foreground_count,
                                   cluster_count, shared_memory.means, boundaries);
        if (foreground_moments->count < 4)
          block.for_each(cluster_count, [&](int cluster_index) { boundaries[cluster_index] = kInfinity; });
      });
  for_each_row(launch_target, input.shape, [*this] AUG_DEVICE(Row row) {
    const float* input_row = input.data + input.shape.get_row_offset(row.z, row.y);
    Label* output_row = cluster_map + input.shape.get_row_offset(row.z, row.y);
    row.for_each([=](int x) { output_row[x] = 0; });
    for (int cluster_index = 0; cluster_index + 1 < cluster_count; ++cluster_index) {
      row.for_each([=, boundary = boundaries[cluster_index]](int x) {
        output_row[x] = static_cast<Label>(output_row[x] + (input_row[x] > boundary ? 1 : 0));
      });
    }
  });
}

void VoronoiPartition::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  unsigned chunk_shift = 0;
  while (((voxel_count - 1) >> chunk_shift) >= kChunkCount) ++chunk_shift;
  int* stored_seed_count = chunk_voxel_counts + std::ptrdiff_t{region_count} * kChunkCount;
  compute_histogram(launch_target, voxel_count, region_count * kChunkCount, chunk_voxel_counts,
                    [*this, chunk_shift] AUG_DEVICE(int i) {
                      return (regions[i] * kChunkCount + (i >> chunk_shift)) |
                             (input.data[i] > foreground_threshold ? 0 : -1);
                    });
  for_each_block(launch_target, 1,
                 [*this, stored_seed_count]
                 AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
                   const int seed_count = sample_seeds(block, *this);
                   block.run_once([&] { *stored_seed_count = seed_count; });
                 });
  for_each_block(launch_target, max_seed_count,
                 [*this, stored_seed_count, chunk_shift, voxel_count]
                 AUG_DEVICE(Block block, int seed_index, NoSharedMemory& /*shared_memory*/) {
                   if (seed_index >= *stored_seed_count) return;
                   Seed& seed = seeds[seed_index];
                   const int region_index = seed.region_index;
                   const BinPosition chunk_position = block.find_rank(
                       kChunkCount, [&](int k) { return chunk_voxel_counts[region_index * kChunkCount + k]; },
                       seed.rank);
                   const int begin = chunk_position.bin_index << chunk_shift;
                   const auto is_region_foreground = [&](int k) {
                     return static_cast<int>(regions[begin + k] == region_index) &
                            static_cast<int>(input.data[begin + k] > foreground_threshold);
                   };
                   const int voxel_index = begin + block
                                                       .find_rank(minimum(1 << chunk_shift, voxel_count - begin),
                                                                  is_region_foreground, chunk_position.rank_in_bin)
                                                       .bin_index;
                   block.run_once([&] {
                     const int row_index = voxel_index / input.shape.w;
                     const int slice_index = row_index / input.shape.h;
                     seed.z = static_cast<float>(slice_index);
                     seed.y = static_cast<float>(row_index % input.shape.h);
                     seed.x = static_cast<float>(voxel_index % input.shape.w);
                   });
                 });
  for_each_row(launch_target, input.shape, [*this, stored_seed_count] AUG_DEVICE(Row row) {
    const std::ptrdiff_t begin = input.shape.get_row_offset(row.z, row.y);
    const Label* region_row = regions + begin;
    float* min_distances = squared_distances + begin;
    Label* output_row = cell_map + begin;
    row.for_each([=](int x) {
      min_distances[x] = kInfinity;
      output_row[x] = 0;
    });
    for (int seed_index = 0; seed_index < *stored_seed_count; ++seed_index) {
      const Seed seed = seeds[seed_index];
      const float dz = static_cast<float>(row.z) - seed.z;
      const float dy = static_cast<float>(row.y) - seed.y;
      row.for_each([=, squared_distance_zy = dz * dz + dy * dy](int x) {
        const float dx = static_cast<float>(x) - seed.x;
        const float squared_distance = region_row[x] == seed.region_index ? squared_distance_zy + dx * dx : kInfinity;
        const Label previous_label = output_row[x];
        output_row[x] = squared_distance < min_distances[x] ? static_cast<Label>(seed_index) : previous_label;
        min_distances[x] = minimum(min_distances[x], squared_distance);
      });
    }
  });
}

void RemapRegions::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  reduce_region_moments(launch_target, voxel_count, region_count, region_moments, [*this] AUG_DEVICE(int i) {
    return RegionContribution{regions[i] | (input.data[i] > foreground_threshold ? 0 : -1), input.data[i]};
  });
  for_each(launch_target, region_count, [*this] AUG_DEVICE(int region_index) {
    region_params[region_index].offset -=
        region_params[region_index].slope * static_cast<float>(region_moments[region_index].get_mean());
    if (static_cast<int>(region_moments[region_index].count) < min_voxel_count)
      region_params[region_index].blend_weight = 0;
  });
  map_elements(launch_target, voxel_count, output,
               [data = input.data, region_map = regions, flat_params = &region_params->offset,
                threshold = foreground_threshold] AUG_DEVICE(int i) {
                 const int params_offset = 3 * region_map[i];
                 const float value = data[i];
                 return lerp(value, saturate(flat_params[params_offset] + flat_params[params_offset + 1] * value),
                             flat_params[params_offset + 2]) *
                        (value > threshold ? 1.0F : 0.0F);
               });
}

void StandardizeForeground::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    const auto gain =
        static_cast<float>(1 / sqrt(foreground_moments->get_stddev() * foreground_moments->get_stddev() + 1e-7));
    return [=, data = input.data, mean = static_cast<float>(foreground_moments->get_mean()),
            reference_data = reference_values, threshold = foreground_threshold](int i) {
      const float z_score = (data[i] - mean) * gain;
      return reference_data[i] > threshold ? z_score : 0.0F;
    };
  });
}

}  // namespace augscope::kernels
