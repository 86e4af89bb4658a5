#include "datasets/planning/intensity_pool.h"

#include <cmath>
#include <ranges>

namespace augscope {
namespace {

constexpr std::uint32_t kSignBit = 1U << 31U;
constexpr unsigned kHalfWordBits = 16;

/// Maps `value` to an unsigned key that preserves the floating-point order.
std::uint32_t float_to_sort_key(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

float sort_key_to_float(std::uint32_t sort_key) {
  return std::bit_cast<float>((sort_key & kSignBit) != 0 ? sort_key ^ kSignBit : ~sort_key);
}

/// Returns the index of the bin in `bin_counts` that contains `rank`, and sets `rank` to the offset within that bin.
std::uint32_t find_rank_bin(const std::vector<std::uint64_t>& bin_counts, std::uint64_t& rank) {
  std::uint32_t bin_index = 0;
  while (rank >= bin_counts[bin_index]) rank -= bin_counts[bin_index++];
  return bin_index;
}

}  // namespace

void IntensityPool::sample_values(const std::vector<float>& values, std::uint32_t sample_count, NumpyRandom& rng) {
  if (values.empty()) return;
  std::vector<std::uint32_t> occurrence_counts(values.size());
  for (std::uint32_t i = 0; i < sample_count; ++i)
    ++occurrence_counts[rng.sample_integer(static_cast<std::uint32_t>(values.size() - 1))];
  std::vector<SampledValue>& sampled_values = samples_by_case_.emplace_back();
  sampled_values.reserve(std::min<std::size_t>(sample_count, values.size()));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (occurrence_counts[i] > 0) sampled_values.push_back({values[i], occurrence_counts[i]});
  }
}

void IntensityPool::merge(IntensityPool other) {
  std::ranges::move(other.samples_by_case_, std::back_inserter(samples_by_case_));
}

std::vector<double> IntensityPool::select_by_rank(std::vector<std::uint64_t> ranks) const {
  using Histogram = std::vector<std::uint64_t>;
  Histogram high_bit_counts(1U << kHalfWordBits);
  for (const SampledValue& sampled_value : samples_by_case_ | std::views::join)
    high_bit_counts[float_to_sort_key(sampled_value.value) >> kHalfWordBits] += sampled_value.occurrence_count;
  std::vector<Histogram> low_bit_counts(high_bit_counts.size());
  std::vector<std::uint32_t> bin_indices;
  for (std::uint64_t& rank : ranks)
    low_bit_counts[bin_indices.emplace_back(find_rank_bin(high_bit_counts, rank))].resize(high_bit_counts.size());
  for (const SampledValue& sampled_value : samples_by_case_ | std::views::join) {
    const std::uint32_t sort_key = float_to_sort_key(sampled_value.value);
    if (Histogram& bin_counts = low_bit_counts[sort_key >> kHalfWordBits]; !bin_counts.empty())
      bin_counts[sort_key & 0xFFFFU] += sampled_value.occurrence_count;
  }
  std::vector<double> order_statistics;
  for (std::size_t i = 0; i < ranks.size(); ++i)
    order_statistics.push_back(
        sort_key_to_float(bin_indices[i] << kHalfWordBits | find_rank_bin(low_bit_counts[bin_indices[i]], ranks[i])));
  return order_statistics;
}

Json IntensityPool::compute_statistics() const {
  double total_count = 0;
  double sum = 0;
  double squared_deviation_sum = 0;
  for (const SampledValue& sampled_value : samples_by_case_ | std::views::join) {
    total_count += sampled_value.occurrence_count;
    sum += double{sampled_value.value} * sampled_value.occurrence_count;
  }
  const double mean = sum / std::max(total_count, 1.0);
  for (const SampledValue& sampled_value : samples_by_case_ | std::views::join)
    squared_deviation_sum +=
        (sampled_value.value - mean) * (sampled_value.value - mean) * sampled_value.occurrence_count;
  Json statistics{{"mean", mean}, {"std", std::sqrt(squared_deviation_sum / std::max(total_count, 1.0))}};

  const std::vector<std::pair<const char*, double>> quantile_levels{
      {"min", 0}, {"percentile_00_5", 0.005}, {"median", 0.5}, {"percentile_99_5", 0.995}, {"max", 1}};
  std::vector<std::uint64_t> ranks;
  for (const auto& [statistic_name, quantile] : quantile_levels) {
    for (const double rank : {std::floor(quantile * (total_count - 1)), std::ceil(quantile * (total_count - 1))})
      ranks.push_back(static_cast<std::uint64_t>(std::max(rank, 0.0)));
  }
  const std::vector<double> order_statistics =
      total_count > 0 ? select_by_rank(ranks) : std::vector<double>(ranks.size());
  for (std::size_t i = 0; i < quantile_levels.size(); ++i)
    statistics[quantile_levels[i].first] =
        std::lerp(order_statistics[2 * i], order_statistics[2 * i + 1],
                  std::fmod(quantile_levels[i].second * std::max(total_count - 1, 0.0), 1));
  return statistics;
}

}  // namespace augscope
