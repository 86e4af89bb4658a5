#include "kernels/redistribute.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

AUG_DEVICE inline MinMaxNormalizer make_range_normalizer(const KernelInput& input) {
  return {*input.moments, 0, 1e-6F};
}

AUG_DEVICE inline float evaluate_gaussian(const GaussianTerm& gaussian, float x) {
  return gaussian.amplitude * fast_exp(-gaussian.decay_rate * (x - gaussian.center) * (x - gaussian.center));
}

template <class Bitmask>
AUG_DEVICE std::uint32_t get_region_bit(int region_index, int first_region_index) {
  const auto offset = static_cast<std::uint32_t>(region_index - first_region_index);
  return static_cast<std::uint32_t>(offset < 8 * sizeof(Bitmask)) << (offset & 31U);
}

AUG_DEVICE inline double compute_region_stddev(const RegionMoments& moments, bool is_sample_stddev) {
  const auto voxel_count = static_cast<double>(moments.count);
  return sqrt(moments.get_variance() * (is_sample_stddev && voxel_count > 1 ? voxel_count / (voxel_count - 1) : 1));
}

}  // namespace

template <class Bitmask>
void EncodeRegionBits<Bitmask>::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    region_masks[i] = static_cast<Bitmask>(get_region_bit<Bitmask>(regions[i], first_region_index));
  });
}

void ComputeRegionMoments::run(LaunchTarget launch_target) const {
  reduce_region_moments(
      launch_target, input.shape.get_voxel_count(), region_count, region_moments, [*this] AUG_DEVICE() {
        return [data = input.data, region_map = regions, normalizer = make_range_normalizer(input)](int i) {
          return RegionContribution{region_map[i], normalizer(data[i])};
        };
      });
}

template <class Bitmask>
void ComputeRingMoments<Bitmask>::run(LaunchTarget launch_target) const {
  reduce_region_moments(
      launch_target, input.shape.get_voxel_count(), 8 * sizeof(Bitmask), ring_moments, [*this] AUG_DEVICE() {
        return [data = input.data, region_map = regions, mask_data = dilated_masks, region_offset = first_region_index,
                normalizer = make_range_normalizer(input)](int i) {
          return RegionContribution{0, normalizer(data[i]),
                                    mask_data[i] & ~get_region_bit<Bitmask>(region_map[i], region_offset)};
        };
      });
}

template void EncodeRegionBits<std::uint8_t>::run(LaunchTarget) const;
template void EncodeRegionBits<std::uint32_t>::run(LaunchTarget) const;
template void ComputeRingMoments<std::uint8_t>::run(LaunchTarget) const;
template void ComputeRingMoments<std::uint32_t>::run(LaunchTarget) const;

void ComputeGaussianTerms::run(LaunchTarget launch_target) const {
  for_each_block(
      launch_target, 1, [*this] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
        const SumTriple present_counts = block.compute_sum(region_count, [&](int region_index) {
          const double is_present = region_moments[region_index].count > 0 ? 1 : 0;
          return SumTriple{region_index >= first_labeled_region ? is_present : 0,
                           selection_flags[region_index] > 0 ? is_present : 0};
        });
        block.run_once([&] { *has_labels = present_counts.first_sum > 0 ? 1 : 0; });
        const bool is_any_selected = present_counts.second_sum > 0;
        block.for_each(region_count, [&](int region_index) {
          const double mean_difference =
              use_sample_stddev && ring_moments[region_index].count == 0
                  ? 0
                  : fabs(region_moments[region_index].get_mean() - ring_moments[region_index].get_mean());
          const double contrast_term = 0.4 * mean_difference *
                                       compute_region_stddev(region_moments[region_index], use_sample_stddev) /
                                       (compute_region_stddev(ring_moments[region_index], use_sample_stddev) + 1e-6);
          const double sigma =
              maximum(base_widths[region_index] + contrast_term, 0.01) + (use_sample_stddev ? 0 : 1e-6);
          const bool is_active =
              region_moments[region_index].count > 0 && (selection_flags[region_index] > 0 || !is_any_selected);
          gaussians[region_index] = {
              static_cast<float>(region_moments[region_index].get_mean()), static_cast<float>(0.5 / (sigma * sigma)),
              is_active ? static_cast<float>(amplitudes[region_index] / (sigma * 2.5066282746)) : 0.0F};
        });
      });
}

void SumAllGaussians::run(LaunchTarget launch_target) const {
  constexpr int kChunkSize = 128;
  for_each_row(launch_target, Shape{1, kTablePointCount / kChunkSize + 1, kChunkSize}, [*this] AUG_DEVICE(Row row) {
    const int begin = row.y * kChunkSize;
    const int length = minimum(kChunkSize, kTablePointCount + 1 - begin);
    float* table_chunk = lookup_table + begin;
    row.for_each(0, length, [=](int x) { table_chunk[x] = 0; });
    for (int region_index = 0; region_index < region_count; ++region_index) {
      const GaussianTerm gaussian = gaussians[region_index];
      if (gaussian.amplitude == 0) continue;
      row.for_each(0, length, [=](int x) {
        table_chunk[x] += evaluate_gaussian(gaussian, static_cast<float>(begin + x) / (kTablePointCount - 1));
      });
    }
  });
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    return [data = input.data, table_data = lookup_table, normalizer = make_range_normalizer(input)](int i) {
      return interpolate_table(table_data, kTablePointCount, normalizer(data[i]));
    };
  });
}

void EvaluateRegionGaussian::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    return [data = input.data, region_map = regions, flat_params = &gaussians->center,
            normalizer = make_range_normalizer(input)](int i) {
      const int params_offset = 3 * region_map[i];
      return evaluate_gaussian(
          {flat_params[params_offset], flat_params[params_offset + 1], flat_params[params_offset + 2]},
          normalizer(data[i]));
    };
  });
}

void AddMaskedGaussian::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    return [data = input.data, accumulator = output.data, weights = mask, region_gaussian = *gaussian,
            normalizer = make_range_normalizer(input)](int i) {
      return accumulator[i] + saturate(weights[i]) * evaluate_gaussian(region_gaussian, normalizer(data[i]));
    };
  });
}

void RedistributeIntensities::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    const float sum_range =
        is_signed ? gaussian_sum.moments->get_max_abs() : gaussian_sum.moments->max - gaussian_sum.moments->min;
    const float gain = sum_range > 1e-8F ? 2 / (sum_range + 1e-6F) : 0;
    const float sum_offset = is_signed ? 0 : gaussian_sum.moments->min;
    return [=, data = input.data, sum_data = gaussian_sum.data, normalizer = make_range_normalizer(input)](int i) {
      return normalizer(data[i]) + gain * (sum_data[i] - sum_offset);
    };
  });
}

}  // namespace augscope::kernels
