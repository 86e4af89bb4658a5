#include "transforms/common_params.h"

#include "base/limits.h"
#include "base/text.h"

namespace augscope {

ValueType make_intervals_type(const ValueType& bound_type, int interval_count) {
  return bound_type | types::make_interval(bound_type) | types::make_fixed_list(bound_type, interval_count) |
         types::make_fixed_list(types::make_interval(bound_type), interval_count);
}

std::vector<Range> to_intervals(const Json& value, int interval_count) {
  std::vector<Range> intervals;
  for (int i = 0; i < interval_count; ++i) {
    const Json& element = value.is_array() && std::ssize(value) == interval_count ? value[i] : value;
    const auto range = element.get<Range>();
    intervals.push_back(element.is_array() ? range : Range{-std::abs(range.low), std::abs(range.low)});
  }
  return intervals;
}

std::vector<Range> read_axis_fractions(Params& params, const std::string& key, const ValueType& bound_type,
                                       Json default_value, std::string description) {
  const Json intervals_json =
      params.read_value(key, make_intervals_type(bound_type, 3), std::move(default_value), std::move(description));
  std::vector<Range> intervals = to_intervals(intervals_json, 3);
  if (std::ranges::any_of(intervals, [](Range range) { return range.low < 0; })) {
    params.report_warning(
        key, fmt::format(
                 "is {}, where a scalar a denotes [-a, a], so half of the sampled values are negative; use [low, high]",
                 intervals_json.dump()));
  }
  std::ranges::reverse(intervals);
  return intervals;
}

std::vector<float> sample_intervals(Random& rng, const std::vector<Range>& intervals) {
  std::vector<float> values(intervals.size());
  std::ranges::transform(intervals, values.begin(), [&](Range range) { return rng.sample_uniform(range); });
  return values;
}

float sample_below_or_above_one(Random& rng, Range range) {
  if (range.low == range.high) return range.low;
  return rng.sample_bernoulli(0.5) && range.low < 1 ? rng.sample_uniform(range.low, 1)
                                                    : rng.sample_uniform(std::max(range.low, 1.0F), range.high);
}

ValueType make_axis_list_type() { return types::make_list(types::make_integer(0, 2)); }

ValueType make_channel_list_type() { return types::make_list(types::make_integer(0, limits::kMaxChannels - 1)); }

}  // namespace augscope
