#include "transforms/retain_stats.h"

#include <numeric>

#include "base/limits.h"
#include "base/text.h"
#include "transforms/intensity_wrapper.h"

namespace augscope {
namespace {

constexpr std::array<std::string_view, 4> kStatNames{"mean", "std", "p1", "p99"};

}  // namespace

RetainStats::RetainStats(Params& params) {
  const std::vector<Json> stat_names(kStatNames.begin(), kStatNames.end());
  const Json requested_stats =
      params.read_value("stats", types::make_list(types::make_choice(stat_names), 2), stat_names,
                        "The statistics to sample from. Two of them are restored per channel.");
  for (std::size_t stat_index = 0; stat_index < stat_names.size(); ++stat_index) {
    if (std::ranges::count(requested_stats, stat_names[stat_index]) > 0)
      statistic_kinds_.push_back(static_cast<Stat>(stat_index));
  }
  if (statistic_kinds_.size() < 2)
    params.report_error("stats",
                        fmt::format("must contain at least two different statistics, got {}", requested_stats.dump()));
  quantile_levels_ = params.read_as<std::vector<double>>(
      "percentiles", types::make_interval(types::make_number(0, 100)).with_order(ValueType::Order::StrictlyAscending),
      {1, 99}, "The percentiles that the statistics p1 and p99 denote, in percent.");
  if (quantile_levels_[1] <= 1)
    params.report_warning("percentiles", fmt::format("[{}] is interpreted in percent, unlike the fractions of the "
                                                     "normalizations; multiply by 100 if fractions were intended",
                                                     join(quantile_levels_)));
  for (double& quantile_level : quantile_levels_) quantile_level /= 100;
  std_scale_range_ = params.read_range("std_scale", types::make_number_or_interval(types::make_number(0)), 1,
                                       "The scale factor applied to the restored standard deviation.");
  percentile_scale_range_ =
      params.read_range("percentile_scale", types::make_number_or_interval(types::make_number(0)), 1,
                        "The scale factor applied to each percentile's distance from the mean.");
  voxel_selection_ = VoxelSelection::from_params(params, "all", types::make_positive_number());
  restore_probability_ = params.read_probability("p", 1, "The probability of restoring each channel's statistics.");
  channel_indices_ = params.read_int_list(
      "apply_to_channel", types::make_list(types::make_integer(0, limits::kMaxChannels - 1), 1) | types::make_null(),
      nullptr, "The indices of the channels to restore. Null selects all channels.");
}

std::vector<int> RetainStats::resolve_channel_indices(const SamplingContext& sampling_context) const {
  std::vector<int> all_channels(sampling_context.channel_count);
  std::iota(all_channels.begin(), all_channels.end(), 0);
  return channel_indices_.empty() ? all_channels : channel_indices_;
}

StatisticsSnapshot RetainStats::measure_statistics(const ApplyContext& context, const ChannelBuffer& input,
                                                   const ChannelBuffer& reference_channel,
                                                   bool include_percentiles) const {
  const ChannelBuffer selected_voxels =
      voxel_selection_.select_voxels(context.device, input, context.sample.labels, reference_channel);
  return {voxel_selection_.source == VoxelSelection::Source::Nonzero ? reference_channel : ChannelBuffer{},
          selected_voxels.moments,
          include_percentiles ? compute_quantiles(context.device, selected_voxels, quantile_levels_) : nullptr};
}

SampledTransform RetainStats::make_snapshot_step(const SamplingContext& sampling_context) const {
  return {Json::object(), [*this, channel_indices = resolve_channel_indices(sampling_context)](ApplyContext& context) {
            for (const int channel : channel_indices) {
              const ChannelBuffer input = context.get_input_channel(channel);
              context.sample.snapshots[channel] =
                  measure_statistics(context, input, input, statistic_kinds_.back() >= Stat::LowPercentile);
            }
          }};
}

SampledTransform RetainStats::make_restore_step(const SamplingContext& sampling_context) const {
  std::vector<std::pair<int, kernels::ComputeRetainStatsScaling>> restore_plans;
  Json trace_json = Json::array();
  for (const int channel : resolve_channel_indices(sampling_context)) {
    Random value_rng = sampling_context.make_value_rng().derive_stream(channel);
    std::vector<Stat> shuffled_stats = statistic_kinds_;
    value_rng.shuffle(shuffled_stats);
    if (shuffled_stats[0] == Stat::Stddev) std::swap(shuffled_stats[0], shuffled_stats[1]);
    const kernels::ComputeRetainStatsScaling restore_plan{
        .first_statistic = shuffled_stats[0],
        .second_statistic = shuffled_stats[1],
        .statistic_factors = {1, value_rng.sample_uniform(std_scale_range_),
                              value_rng.sample_uniform(percentile_scale_range_),
                              value_rng.sample_uniform(percentile_scale_range_)}};
    if (!value_rng.sample_bernoulli(restore_probability_)) continue;
    restore_plans.emplace_back(channel, restore_plan);
    const auto get_stat_name = [](Stat statistic_kind) {
      return kStatNames.at(static_cast<std::size_t>(statistic_kind));
    };
    trace_json.push_back(
        {{"channel", channel},
         {"stats", {get_stat_name(restore_plan.first_statistic), get_stat_name(restore_plan.second_statistic)}},
         {"std_scale", restore_plan.statistic_factors[1]},
         {"percentile_scale", {restore_plan.statistic_factors[2], restore_plan.statistic_factors[3]}}});
  }
  return {{{"channels", trace_json}}, [*this, restore_plans](ApplyContext& context) {
            for (auto [channel, restore_plan] : restore_plans) {
              const ChannelBuffer input = context.get_input_channel(channel);
              const StatisticsSnapshot& saved_snapshot = context.sample.snapshots.at(channel);
              const StatisticsSnapshot current_snapshot = measure_statistics(
                  context, input, saved_snapshot.reference_channel,
                  std::max(restore_plan.first_statistic, restore_plan.second_statistic) >= Stat::LowPercentile);
              const auto scaling = context.device.allocate<kernels::Scaling>(1);
              restore_plan.reference_statistics = {saved_snapshot.moments.get(), saved_snapshot.percentiles.get()};
              restore_plan.current_statistics = {current_snapshot.moments.get(), current_snapshot.percentiles.get()};
              restore_plan.channel_moments = input.moments.get();
              restore_plan.scaling = scaling.get();
              context.run_kernel(restore_plan);
              ChannelWrapper{.channel_index = channel}.commit_output(context, input, scaling,
                                                                     context.acquire_output_channel(channel));
            }
            context.sample.snapshots.clear();
          }};
}

}  // namespace augscope
