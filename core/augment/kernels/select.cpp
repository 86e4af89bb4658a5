#include "kernels/select.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

constexpr std::uint32_t kSignBit = 0x80000000U;

/// Returns an unsigned integer with the same sort order as `value`.
AUG_DEVICE inline std::uint32_t to_sort_key(float value) {
  const auto bits = bit_cast<std::uint32_t>(value);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

AUG_DEVICE inline float from_sort_key(std::uint32_t sort_key) {
  return bit_cast<float>((sort_key & kSignBit) != 0 ? sort_key & ~kSignBit : ~sort_key);
}

/// Returns `search_state` with its key prefix extended by the `bit_count`-bit digit whose bin contains its rank.
AUG_DEVICE inline ComputeQuantiles::SearchState advance_search(Block block, ComputeQuantiles::SearchState search_state,
                                                               const int* digit_counts, unsigned bit_count) {
  const BinPosition digit_position =
      block.find_rank(1 << bit_count, [=](int bin) { return digit_counts[bin]; }, search_state.rank);
  return {(search_state.key_prefix << bit_count) | static_cast<std::uint32_t>(digit_position.bin_index),
          digit_position.rank_in_bin, search_state.interpolation_weight};
}

/// Determines the next `bit_count` key bits of each search; `remaining_bit_count` lower bits remain. If
/// `remaining_bit_count` is 0, stores the quantile values.
void run_radix_pass(LaunchTarget launch_target, const ComputeQuantiles& kernel, unsigned bit_count,
                    unsigned remaining_bit_count) {
  constexpr int kMaxSearchCount = 2 * ComputeQuantiles::kMaxQuantileCount;
  const int search_count = 2 * kernel.quantile_count;
  compute_histogram(launch_target, kernel.input.shape.get_voxel_count(), search_count * ComputeQuantiles::kRadix,
                    kernel.digit_counts, [=] AUG_DEVICE() {
                      struct {
                        std::uint32_t values[kMaxSearchCount];
                      } prefixes{};
                      for (int search_index = 0; search_index < kMaxSearchCount; ++search_index)
                        prefixes.values[search_index] =
                            search_index < search_count ? kernel.search_states[search_index].key_prefix : ~0U;
                      return [=, data = kernel.input.data](int i) {
                        const std::uint32_t sort_key = to_sort_key(data[i]) >> remaining_bit_count;
                        const auto digit = static_cast<int>(sort_key & ((1U << bit_count) - 1));
                        int bin = -1;
                        AUG_UNROLL
                        for (int search_index = kMaxSearchCount - 1; search_index >= 0; --search_index)
                          bin = sort_key >> bit_count == prefixes.values[search_index]
                                    ? search_index * ComputeQuantiles::kRadix + digit
                                    : bin;
                        return bin;
                      };
                    });
  for_each_block(launch_target, 1, [=] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
    // Searches with equal prefixes share the histogram of the search with the lowest index, which is therefore updated
    // last.
    for (int search_index = search_count - 1; search_index >= 0; --search_index) {
      std::ptrdiff_t histogram_index = 0;
      while (kernel.search_states[histogram_index].key_prefix != kernel.search_states[search_index].key_prefix)
        ++histogram_index;
      const ComputeQuantiles::SearchState next_state =
          advance_search(block, kernel.search_states[search_index],
                         kernel.digit_counts + histogram_index * ComputeQuantiles::kRadix, bit_count);
      block.run_once([&] { kernel.search_states[search_index] = next_state; });
    }
    block.for_each(remaining_bit_count == 0 ? kernel.quantile_count : 0, [&](int quantile_index) {
      const ComputeQuantiles::SearchState* search_pair = kernel.search_states + std::ptrdiff_t{2} * quantile_index;
      kernel.quantile_values[quantile_index] =
          lerp(from_sort_key(search_pair[0].key_prefix), from_sort_key(search_pair[1].key_prefix),
               search_pair[0].interpolation_weight);
    });
  });
}

}  // namespace

void SelectVoxels::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  if (labels != nullptr) {
    map_elements(launch_target, voxel_count, output, [*this] AUG_DEVICE(int i) {
      const float value = input.data[i];
      return labels[i] > 0 ? value : kNaN;
    });
  } else {
    map_elements(launch_target, voxel_count, output, [*this] AUG_DEVICE(int i) {
      const float value = input.data[i];
      return fabsf(reference_values[i]) > threshold ? value : kNaN;
    });
  }
  if (is_empty == nullptr) return;
  run_once(launch_target, [*this] AUG_DEVICE() { *is_empty = output.moments->count == 0 ? 1 : 0; });
  KernelOutput fallback_output = output;
  fallback_output.enable_flag = is_empty;
  map_elements(launch_target, voxel_count, fallback_output, [*this] AUG_DEVICE(int i) { return input.data[i]; });
}

void ComputeQuantiles::run(LaunchTarget launch_target) const {
  compute_histogram(launch_target, input.shape.get_voxel_count(), kRadix, digit_counts,
                    [data = input.data] AUG_DEVICE(int i) {
                      const auto digit = static_cast<int>(to_sort_key(data[i]) >> 21U);
                      return fabsf(data[i]) <= kInfinity ? digit : -1;
                    });
  for_each_block(
      launch_target, 2 * quantile_count,
      [*this] AUG_DEVICE(Block block, int search_index, NoSharedMemory& /*shared_memory*/) {
        const int last_rank =
            static_cast<int>(
                block.compute_sum(kRadix, [&](int digit) { return SumTriple{1.0 * digit_counts[digit]}; }).first_sum) -
            1;
        const double position = quantile_levels[search_index / 2] * maximum(last_rank, 0);
        const auto lower_rank = static_cast<int>(position);
        const SearchState search_state = advance_search(
            block, {0, minimum(lower_rank + search_index % 2, last_rank), static_cast<float>(position - lower_rank)},
            digit_counts, 11);
        block.run_once([&] { search_states[search_index] = search_state; });
      });
  run_radix_pass(launch_target, *this, 11, 10);
  run_radix_pass(launch_target, *this, 10, 0);
}

}  // namespace augscope::kernels
