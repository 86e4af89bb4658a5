// Restricts a transform to a subset of the labeled or unlabeled voxels. Both of SmaugLab's config dialects are parsed
// into one representation.
#pragma once

#include "transforms/transform.h"

namespace augscope {

/// Sampled parameters that define how a sample is partitioned into regions, and which regions are selected.
struct SampledRegionPartition {
  enum class ForegroundMode : std::uint8_t { Merged, Label, Component };
  ForegroundMode foreground_mode = ForegroundMode::Merged;
  int background_class_count = 0;  ///< The number of background intensity classes; 0 disables clustering.
  float selection_probability = 1;
  float feather_sigma = 0;
  std::uint64_t selection_rng_key = 0;
  std::uint64_t fit_rng_key = 0;

  /// Returns the region partition of `context.sample`, which must have labels. The background is clustered by the
  /// intensities of `input`. ForegroundMode::Component synchronizes the device to read the component count, and throws
  /// InputError if the region count exceeds limits::kMaxLabel.
  [[nodiscard]] RegionPartition compute_partition(ApplyContext& context, const ChannelBuffer& input) const;
  /// Returns 1 if `region_id` is selected, otherwise 0. The result is deterministic for a given `selection_rng_key`.
  [[nodiscard]] float sample_region_weight(int region_id) const;
  void append_to_json(Json& json) const;
};

/// Parses the config keys that define a region partition, such as seg_unit, bg_split and seg_feather.
/// `channel_list_index` is an index into apply_to_channel.
class RegionPartitionParams {
 public:
  RegionPartitionParams(Params& params, const char* default_seg_unit, double default_selection_probability);
  [[nodiscard]] SampledRegionPartition sample_parameters(const SamplingContext& sampling_context,
                                                         int channel_list_index) const;

 private:
  SampledRegionPartition base_partition_;
  bool split_background_;
  Range background_class_count_range_;
  Range feather_sigma_range_;
};

struct SampledRegionMask {
  bool is_foreground_selected = false;
  bool is_background_selected = false;
  bool ignore_labels = false;  ///< If true, all voxels are treated as background (config key mix_in_out).
  SampledRegionPartition partition;

  /// Returns the per-voxel weight of the transform's output, or nullopt if the weight is 1 everywhere.
  [[nodiscard]] std::optional<ChannelBuffer> compute_mask(ApplyContext& context, const ChannelBuffer& input) const;
  void append_to_json(Json& json) const;
};

/// Parses in_seg, out_seg, mix_in_out and the partition keys, and samples a region mask for each channel.
class RegionMaskParams {
 public:
  RegionMaskParams(Params& params, bool has_mix_in_out);
  [[nodiscard]] SampledRegionMask sample_parameters(const SamplingContext& sampling_context,
                                                    int channel_list_index) const;
  [[nodiscard]] bool is_enabled() const { return foreground_probability_ > 0 || background_probability_ > 0; }

 private:
  float foreground_probability_;
  float background_probability_;
  bool mix_in_out_;
  bool sample_per_batch_;
  RegionPartitionParams partition_params_;
};

/// Returns whether `key` exists only in the later config dialect.
[[nodiscard]] bool is_later_dialect_key(std::string_view key);

}  // namespace augscope
