#include <bit>
#include <numeric>
#include <optional>

#include "compute/launch/launchers.h"
#include "compute/launch/philox.h"

namespace augscope::kernels::cpu {
namespace {

template <class Body>
void run_vectorized(const Body& body) {
  run_tasks(1, 1, [&](int /*task_index*/) { body(); });
}

template <bool kSkipNan>
Moments compute_moments_float64(const float* values, int element_count) {
  double sum = 0;
  double sum_of_squares = 0;
  float min_value = kInfinity;
  float max_value = -kInfinity;
  int valid_count = 0;
#pragma omp simd simdlen(32) reduction(+ : sum, sum_of_squares, valid_count) reduction(min : min_value) \
    reduction(max : max_value)
  for (int i = 0; i < element_count; ++i) {
    const float value = values[i];
    const bool is_valid = !kSkipNan || !std::isnan(value);
    const double value_f64 = is_valid ? value : 0.0F;
    sum += value_f64;
    sum_of_squares += value_f64 * value_f64;
    if constexpr (kSkipNan) valid_count += is_valid ? 1 : 0;
    min_value = value < min_value ? value : min_value;
    max_value = value > max_value ? value : max_value;
  }
  return {static_cast<double>(kSkipNan ? valid_count : element_count), sum, sum_of_squares, min_value, max_value};
}

/// Computes the moments of `values` from their float32 differences from values[0], which is twice as fast as float64
/// and avoids cancellation between the block's mean and variance. Returns nullopt if the result would be inaccurate:
/// for NaN, or for squares outside the float32 range.
std::optional<Moments> try_compute_moments_float32(const float* values, int element_count) {
  constexpr int kVectorWidth = 16;
  const int vectorized_count = element_count - element_count % (2 * kVectorWidth);
  if (vectorized_count == 0) return std::nullopt;
  const float pivot = values[0];
  alignas(64) std::array<float, kVectorWidth> lane_sums{};
  alignas(64) std::array<float, kVectorWidth> lane_square_sums{};
  alignas(64) std::array<float, kVectorWidth> lane_minima;
  lane_minima.fill(pivot);
  alignas(64) std::array<float, kVectorWidth> lane_maxima = lane_minima;
  for (int offset = 0; offset < vectorized_count; offset += 2 * kVectorWidth) {
#pragma omp simd
    for (int lane = 0; lane < kVectorWidth; ++lane) {
      const float a = values[offset + lane];
      const float b = values[offset + kVectorWidth + lane];
      lane_sums[lane] += (a - pivot) + (b - pivot);
      lane_square_sums[lane] += (a - pivot) * (a - pivot) + (b - pivot) * (b - pivot);
      lane_minima[lane] = minimum(lane_minima[lane], minimum(a, b));
      lane_maxima[lane] = maximum(lane_maxima[lane], maximum(a, b));
    }
  }
  Moments shifted_moments;
  for (int lane = 0; lane < kVectorWidth; ++lane)
    shifted_moments.merge({0, lane_sums[lane], lane_square_sums[lane], lane_minima[lane], lane_maxima[lane]});
  if (!std::isfinite(shifted_moments.sum_of_squares) ||
      (shifted_moments.sum_of_squares < 1e-25 && !shifted_moments.is_constant()))
    return std::nullopt;
  const double pivot_f64 = pivot;
  Moments moments{1.0 * vectorized_count, shifted_moments.sum + vectorized_count * pivot_f64,
                  shifted_moments.sum_of_squares + pivot_f64 * (2 * shifted_moments.sum + vectorized_count * pivot_f64),
                  shifted_moments.min, shifted_moments.max};
  if (vectorized_count < element_count)
    moments.merge(compute_moments_float64<false>(values + vectorized_count, element_count - vectorized_count));
  return moments;
}

template <class T>
bool are_lanes_equal(const T* lanes) {
  T differing_bits = 0;
#pragma GCC unroll 1
  for (int lane = 0; lane < kLaneCount; ++lane) differing_bits |= lanes[lane] ^ lanes[0];
  return differing_bits == 0;
}

RegionMoments compute_run_moments(const int* values, int element_count) {
  RegionMoments run_moments{.count = static_cast<unsigned long long>(element_count)};
  for (int i = 0; i < element_count; ++i) {
    run_moments.sum += static_cast<std::uint32_t>(values[i]);
    run_moments.sum_of_squares += square_fixed_point(values[i]);
    run_moments.max_value = std::max(run_moments.max_value, values[i]);
    run_moments.min_complement = std::max(run_moments.min_complement, RegionMoments::kFixedPointOne - values[i]);
  }
  return run_moments;
}

void merge_into_regions(RegionMoments* first_region_moments, std::uint32_t region_mask,
                        const RegionMoments& run_moments) {
  for (; region_mask != 0; region_mask &= region_mask - 1)
    merge_entry(first_region_moments[std::countr_zero(region_mask)], run_moments);
}

}  // namespace

Moments compute_block_moments(const float* values, int element_count, bool skip_nan) {
  Moments moments;
  run_vectorized([&] {
    const std::optional<Moments> float32_moments = try_compute_moments_float32(values, element_count);
    moments = float32_moments ? *float32_moments
              : skip_nan      ? compute_moments_float64<true>(values, element_count)
                              : compute_moments_float64<false>(values, element_count);
  });
  return moments;
}

Moments mix_and_reduce_block(const KernelOutput& output, float* values, std::ptrdiff_t begin, int element_count) {
  if (output.mix_source != nullptr) {
    run_vectorized([values, element_count, mix_source = output.mix_source + begin, mix_weight = output.mix_weight] {
      AUG_SIMD
      for (int i = 0; i < element_count; ++i) values[i] = mix_weight * mix_source[i] + (1 - mix_weight) * values[i];
    });
  }
  return output.moments != nullptr ? compute_block_moments(values, element_count, output.skip_nan) : Moments{};
}

void fill_noise(std::uint64_t rng_key, int begin, int element_count, float* values) {
  run_vectorized([=] {
    for (int offset = 0; offset < element_count; offset += 4 * kNoiseLaneCount) {
      // Apply each round to all lanes: the ten rounds of one voxel form a dependency chain that stalls the CPU
      // pipeline.
      alignas(64) std::array<std::array<std::uint32_t, kNoiseLaneCount>, 2> random_words;
      std::iota(random_words[0].begin(), random_words[0].end(), (begin + offset) / 4);
      random_words[1].fill(make_philox_counter(rng_key, 0).second_word);
      for (int round_index = 0; round_index < kPhiloxRoundCount; ++round_index) {
#pragma omp simd
        for (int lane = 0; lane < kNoiseLaneCount; ++lane)
          apply_philox_round(random_words[0][lane], random_words[1][lane], rng_key, round_index);
      }
      for (float* destination = values + offset; const auto& lane_words : random_words) {
        AUG_SIMD
        for (int lane = 0; lane < kNoiseLaneCount; ++lane) {
          const std::uint32_t word = lane_words[lane];
          destination[lane] = decode_normal(word, 0);
          destination[lane + kNoiseLaneCount] = decode_normal(word, 1);
        }
        destination += std::ptrdiff_t{2} * kNoiseLaneCount;
      }
    }
  });
}

// Images contain long runs of one bin or region. Accumulating per run avoids a dependency chain of additions to one
// address.

void add_counts(int* bin_indices, int element_count, int* table, int table_size) {
  std::fill(bin_indices + element_count,
            bin_indices + std::ptrdiff_t{count_blocks(element_count, kLaneCount)} * kLaneCount, -1);
  run_vectorized([=] {
    for (const int* bin_group = bin_indices; bin_group < bin_indices + element_count; bin_group += kLaneCount) {
      if (are_lanes_equal(bin_group)) {
        if (bin_group[0] >= 0) table[bin_group[0]] += kLaneCount;
      } else {
        for (int lane = 0; lane < kLaneCount; ++lane)
          ++table[bin_group[lane] < 0 ? table_size + lane : bin_group[lane]];
      }
    }
  });
}

void add_region_contributions(const int* region_indices, const int* values, const std::uint32_t* region_masks,
                              int element_count, RegionMoments* table) {
  run_vectorized([=] {
    const auto is_uniform_group = [&](int offset) {
      return offset + kLaneCount <= element_count && are_lanes_equal(region_indices + offset) &&
             are_lanes_equal(region_masks + offset);
    };
    for (int begin = 0; begin < element_count;) {
      int end = begin;
      while (is_uniform_group(end) && region_indices[end] == region_indices[begin] &&
             region_masks[end] == region_masks[begin])
        end += kLaneCount;
      if (end > begin) {
        if (region_indices[begin] >= 0)
          merge_into_regions(table + region_indices[begin], region_masks[begin],
                             compute_run_moments(values + begin, end - begin));
      } else {
        for (end = begin; end < std::min(element_count, begin + kLaneCount); ++end) {
          if (region_indices[end] >= 0)
            merge_into_regions(table + region_indices[end], region_masks[end], compute_run_moments(values + end, 1));
        }
      }
      begin = end;
    }
  });
}

}  // namespace augscope::kernels::cpu
