#include "kernels/mixture.h"

#include "compute/launch/launchers.h"
#include "compute/launch/philox.h"

namespace augscope::kernels {
namespace {

using FitState = SplitByMixture::FitState;
using LogDensity = SplitByMixture::LogDensity;
constexpr int kBinCount = SplitByMixture::kBinCount;
constexpr float kMixtureEpsilon = 1e-6F;

struct MixtureComponent {
  float effective_count;
  float mean;
  float variance;

  /// Estimates a component from the summed results of compute_bin_terms() about `pivot`.
  AUG_DEVICE static MixtureComponent from_sums(const SumTriple& sums, float pivot, float min_variance) {
    const float effective_count = maximum(static_cast<float>(sums.first_sum), kMixtureEpsilon);
    const float mean_shift = static_cast<float>(sums.second_sum) / effective_count;
    return {effective_count, pivot + mean_shift,
            maximum(static_cast<float>(sums.third_sum) / effective_count - mean_shift * mean_shift, min_variance)};
  }
};

/// Returns the contribution of `bin` to the zeroth, first and second moments about `pivot`, a value near the mean.
AUG_DEVICE inline SumTriple compute_bin_terms(const FitState& state, int bin, float weight, float pivot) {
  const float offset = state.bin_means[bin] - pivot;
  return {weight, weight * offset, weight * (offset * offset + state.bin_variances[bin])};
}

AUG_DEVICE inline void set_class_parameters(FitState& state, int class_index, float mean, float variance,
                                            float weight) {
  state.class_means[class_index] = mean;
  state.class_variances[class_index] = variance;
  state.class_weights[class_index] = weight;
  state.log_densities[class_index] = {mean, 0.5F / variance,
                                      fast_log(maximum(weight, kMixtureEpsilon)) - 0.5F * fast_log(variance)};
}

/// Fits `class_count` Gaussians to the first `bin_count` bins of `state`. Ends with a block barrier.
AUG_DEVICE inline void run_expectation_maximization(Block block, FitState& state, int bin_count, int class_count,
                                                    int iteration_count, float min_variance) {
  const float median = state.bin_means[bin_count / 2];
  const MixtureComponent overall_component = MixtureComponent::from_sums(
      block.compute_sum(bin_count,
                        [&](int bin) { return compute_bin_terms(state, bin, state.bin_counts[bin], median); }),
      median, min_variance);
  block.for_each(class_count, [&](int class_index) {
    const float position = static_cast<float>(class_index) / static_cast<float>(maximum(class_count - 1, 1));
    set_class_parameters(
        state, class_index,
        class_count > 1 ? lerp(state.bin_means[0], state.bin_means[bin_count - 1], position) : overall_component.mean,
        overall_component.variance, 1 / static_cast<float>(class_count));
  });
  block.synchronize();
  const auto compute_density = [&](const LogDensity& log_density, int bin) {
    // The lower bound prevents subnormal products in the moments, which are slow.
    const float exponent = log_density(state.bin_means[bin]) - state.max_log_densities[bin];
    return fast_exp_unchecked(exponent > -50 ? minimum(exponent, 0.0F) : -50.0F);
  };
  for (int iteration = 0; class_count > 1 && iteration < iteration_count; ++iteration) {
    block.fold_elementwise(bin_count, class_count, state.max_log_densities, -kInfinity, [&](int class_index) {
      return [&state, log_density = state.log_densities[class_index]](float max_log_density, int bin) {
        return maximum(max_log_density, log_density(state.bin_means[bin]));
      };
    });
    block.fold_elementwise(bin_count, class_count, state.bin_normalizers, 0.0F, [&](int class_index) {
      return [&, log_density = state.log_densities[class_index]](float density_sum, int bin) {
        return density_sum + compute_density(log_density, bin);
      };
    });
    block.for_each(bin_count, [&](int bin) {
      state.bin_normalizers[bin] = state.bin_counts[bin] / maximum(state.bin_normalizers[bin], 1e-30F);
    });
    block.compute_task_sums(
        class_count, bin_count,
        [&](int class_index) {
          return [&, log_density = state.log_densities[class_index]](int bin) {
            return compute_bin_terms(state, bin, compute_density(log_density, bin) * state.bin_normalizers[bin],
                                     log_density.mean);
          };
        },
        [&](int class_index, const SumTriple& sums) {
          const MixtureComponent updated_component =
              MixtureComponent::from_sums(sums, state.class_means[class_index], min_variance);
          set_class_parameters(state, class_index, updated_component.mean, updated_component.variance,
                               updated_component.effective_count / overall_component.effective_count);
        });
  }
}

/// Samples a Poisson count with mean `expected_count`: the number of a bin's voxels selected by sampling with
/// replacement.
AUG_DEVICE inline float sample_poisson(std::uint64_t rng_key, std::uint32_t rng_counter, float expected_count) {
  if (expected_count > 20)
    return maximum(rintf(expected_count + sqrtf(expected_count) * sample_normal(rng_key, rng_counter)), 0.0F);
  auto remaining_probability = static_cast<float>(sample_uniform(rng_key, rng_counter));
  float probability = fast_exp(-expected_count);
  float count = 0;
  while (remaining_probability > probability && count < 100) {
    remaining_probability -= probability;
    count += 1;
    probability *= expected_count / count;
  }
  return count;
}

/// Copies the non-empty bins into `state`, each subsampled to `sampling_fraction` of its voxel count, and returns the
/// number of bins copied.
AUG_DEVICE inline int gather_bins(Block block, FitState& state, const RegionMoments* bin_moments,
                                  float sampling_fraction, std::uint64_t rng_key, int parent_id) {
  block.for_each(kBinCount, [&](int bin) {
    const auto voxel_count = static_cast<float>(bin_moments[bin].count);
    state.bin_normalizers[bin] =
        sampling_fraction < 1 && voxel_count > 0
            ? sample_poisson(rng_key, parent_id * kBinCount + bin, sampling_fraction * voxel_count)
            : voxel_count;
  });
  return block.exclusive_scan(
      kBinCount, [&](int bin) { return state.bin_normalizers[bin] > 0 ? 1 : 0; },
      [&](int bin, int compacted_index, int is_occupied) {
        if (is_occupied == 0) return;
        state.bin_means[compacted_index] = static_cast<float>(bin_moments[bin].get_mean());
        state.bin_variances[compacted_index] = static_cast<float>(bin_moments[bin].get_variance());
        state.bin_counts[compacted_index] = state.bin_normalizers[bin];
      });
}

/// Writes the most probable class of each bin to `bin_labels`. Only classes assigned to a non-empty bin receive a
/// label. Returns the number of such classes.
AUG_DEVICE inline int classify_bins(Block block, FitState& state, const RegionMoments* bin_moments, int class_count,
                                    int* bin_labels) {
  block.for_each(class_count, [&](int class_index) { state.class_indices[class_index] = 0; });
  block.synchronize();
  block.for_each(kBinCount, [&](int bin) {
    state.bin_means[bin] = static_cast<float>(bin_moments[bin].get_mean());
    state.max_log_densities[bin] = -kInfinity;
    bin_labels[bin] = 0;
  });
  for (int class_index = 0; class_index < class_count; ++class_index) {
    block.for_each(kBinCount, [&, log_density = state.log_densities[class_index]](int bin) {
      bin_labels[bin] =
          log_density(state.bin_means[bin]) > state.max_log_densities[bin] ? class_index : bin_labels[bin];
      state.max_log_densities[bin] = maximum(state.max_log_densities[bin], log_density(state.bin_means[bin]));
    });
  }
  block.for_each(kBinCount, [&](int bin) {
    if (bin_moments[bin].count > 0) state.class_indices[bin_labels[bin]] = 1;
  });
  const int used_class_count = block.exclusive_scan(
      class_count, [&](int class_index) { return state.class_indices[class_index]; },
      [&](int class_index, int compacted_index, int is_used) {
        state.class_indices[class_index] = maximum(compacted_index + is_used - 1, 0);
      });
  block.for_each(kBinCount, [&](int bin) { bin_labels[bin] = state.class_indices[bin_labels[bin]]; });
  return used_class_count;
}

/// Returns kernel.background_parent_index or, with kernel.use_background_fallback if that region is empty, the index of
/// the largest parent region. Ties resolve to the lowest index.
AUG_DEVICE inline int find_background_parent_index(Block block, const SplitByMixture& kernel) {
  if (!kernel.use_background_fallback) return kernel.background_parent_index;
  if (kernel.background_parent_index >= 0 && kernel.background_parent_index < kernel.parent_count &&
      kernel.parent_moments[kernel.background_parent_index].count > 0)
    return kernel.background_parent_index;
  const unsigned long long max_sort_key = block.reduce(
      kernel.parent_count, 0ULL,
      [&](int parent_index) {
        return kernel.parent_moments[parent_index].count * kernel.parent_count +
               (kernel.parent_count - 1 - parent_index);
      },
      [](unsigned long long a, unsigned long long b) { return maximum(a, b); });
  return kernel.parent_count - 1 - static_cast<int>(max_sort_key % kernel.parent_count);
}

/// Fits the mixture for region `parent_index`, labels its bins starting from 0, and returns its class count.
AUG_DEVICE inline int fit_parent_mixture(Block block, FitState& state, const SplitByMixture& kernel, int parent_index) {
  const RegionMoments parent_moments = kernel.parent_moments[parent_index];
  const auto voxel_count = static_cast<int>(parent_moments.count);
  if (voxel_count == 0) return 0;
  const std::ptrdiff_t first_bin = std::ptrdiff_t{parent_index} * kBinCount;
  const float sampling_fraction = kernel.max_fit_sample_count > 0 ? static_cast<float>(kernel.max_fit_sample_count) /
                                                                        static_cast<float>(voxel_count)
                                                                  : 1;
  int bin_count = gather_bins(block, state, kernel.bin_moments + first_bin, sampling_fraction, kernel.rng_key,
                              kernel.parent_ids[parent_index]);
  if (bin_count == 0)
    bin_count =
        gather_bins(block, state, kernel.bin_moments + first_bin, 1, kernel.rng_key, kernel.parent_ids[parent_index]);
  const int class_count =
      clip(parent_index == find_background_parent_index(block, kernel) ? kernel.background_class_count
                                                                       : kernel.foreground_class_count,
           1, voxel_count);
  // Convert the minimum variance from image units to the parent's normalized intensity range.
  const double intensity_range = double{parent_moments.get_max() - parent_moments.get_min()} *
                                 (double{kernel.input.moments->max} - kernel.input.moments->min);
  run_expectation_maximization(
      block, state, bin_count, class_count, kernel.iteration_count,
      static_cast<float>(clip(kMixtureEpsilon / (intensity_range * intensity_range + 1e-30), 1e-12, 1e12)));
  return classify_bins(block, state, kernel.bin_moments + first_bin, class_count, kernel.bin_labels + 1 + first_bin);
}

/// Computes the histogram bin of a voxel within the intensity range of its parent region.
struct MixtureBinner {
  const float* data;
  const Label* parent_map;
  const float* parent_scales;
  MinMaxNormalizer normalizer;

  AUG_DEVICE explicit MixtureBinner(const SplitByMixture& kernel)
      : data(kernel.input.data),
        parent_map(kernel.parent_map),
        parent_scales(kernel.parent_scales),
        normalizer(*kernel.input.moments, 0, 1e-30F) {}
  AUG_DEVICE RegionContribution operator()(int i) const {
    const int parent_index = maximum<int>(parent_map[i], 0);
    const int scale_offset = 2 * parent_index;
    const float position =
        saturate((normalizer(data[i]) - parent_scales[scale_offset]) * parent_scales[scale_offset + 1]);
    const int bin = parent_index * kBinCount + minimum(static_cast<int>(position * kBinCount), kBinCount - 1);
    return {bin | (parent_map[i] < 0 ? -1 : 0), position};
  }
};

}  // namespace

#ifndef __CUDACC__
void fit_mixture(FitState& state, int bin_count, int class_count, int iteration_count, float min_variance) {
  run_expectation_maximization(Block{}, state, bin_count, class_count, iteration_count, min_variance);
}
#endif

void SplitByMixture::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  reduce_region_moments(launch_target, voxel_count, parent_count, parent_moments, [*this] AUG_DEVICE() {
    return [binner = MixtureBinner(*this)](int i) {
      return RegionContribution{binner.parent_map[i], binner.normalizer(binner.data[i])};
    };
  });
  for_each(launch_target, parent_count, [*this] AUG_DEVICE(int parent_index) {
    const float intensity_range = parent_moments[parent_index].get_max() - parent_moments[parent_index].get_min();
    const int scale_offset = 2 * parent_index;
    parent_scales[scale_offset] = parent_moments[parent_index].get_min();
    parent_scales[scale_offset + 1] = intensity_range > 0 ? 1 / intensity_range : 0;
  });
  reduce_region_moments(launch_target, voxel_count, parent_count * kBinCount, bin_moments,
                        [*this] AUG_DEVICE() { return MixtureBinner(*this); });
  for_each_block<FitState>(launch_target, parent_count,
                           [*this] AUG_DEVICE(Block block, int parent_index, FitState& state) {
                             const int class_count = fit_parent_mixture(block, state, *this, parent_index);
                             block.run_once([&] {
                               class_counts[parent_index] = class_count;
                               if (parent_index == 0) bin_labels[0] = assign_excluded_voxels ? 0 : -1;
                             });
                           });
  for_each_block(
      launch_target, parent_count,
      [*this] AUG_DEVICE(Block block, int parent_index, NoSharedMemory& /*shared_memory*/) {
        if (class_counts[parent_index] == 0) return;
        const auto preceding_class_count = static_cast<int>(
            block
                .compute_sum(parent_index,
                             [&](int other_parent_index) { return SumTriple{1.0 * class_counts[other_parent_index]}; })
                .first_sum);
        const int first_label = label_stride > 0 ? parent_index * label_stride : preceding_class_count;
        block.for_each(kBinCount, [&](int bin) { bin_labels[1 + parent_index * kBinCount + bin] += first_label; });
      });
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE() {
    return [binner = MixtureBinner(*this), label_table = bin_labels, output_labels = class_map](int i) {
      output_labels[i] = static_cast<Label>(label_table[1 + binner(i).region_index]);
    };
  });
}

}  // namespace augscope::kernels
