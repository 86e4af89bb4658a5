// Implements pipeline.retain_stats: records each channel's statistics after the geometric transforms, and restores two
// of the statistics after the remaining transforms.
#pragma once

#include "ops/statistics.h"
#include "transforms/transform.h"

namespace augscope {

class RetainStats {
 public:
  explicit RetainStats(Params& params);

  [[nodiscard]] SampledTransform make_snapshot_step(const SamplingContext& sampling_context) const;
  [[nodiscard]] SampledTransform make_restore_step(const SamplingContext& sampling_context) const;
  /// Returns the channel indices in the config key apply_to_channel. An empty vector selects all channels.
  [[nodiscard]] const std::vector<int>& get_channel_indices() const { return channel_indices_; }

 private:
  using Stat = kernels::ComputeRetainStatsScaling::StatisticKind;

  [[nodiscard]] std::vector<int> resolve_channel_indices(const SamplingContext& sampling_context) const;
  [[nodiscard]] StatisticsSnapshot measure_statistics(const ApplyContext& context, const ChannelBuffer& input,
                                                      const ChannelBuffer& reference_channel,
                                                      bool include_percentiles) const;

  std::vector<Stat> statistic_kinds_;
  std::vector<double> quantile_levels_;
  Range std_scale_range_;
  Range percentile_scale_range_;
  VoxelSelection voxel_selection_;
  float restore_probability_;
  std::vector<int> channel_indices_;
};

}  // namespace augscope
