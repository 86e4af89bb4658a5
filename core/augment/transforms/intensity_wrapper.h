// The per-channel processing shared by all intensity transforms: mixing with the input, restoring the input's
// statistics, blending by region mask, and the guard against non-finite results. Mixing is fused into the transform's
// kernel; the other operations take at most one additional pass.
#pragma once

#include "transforms/regions.h"

namespace augscope {

using RestoreMode = kernels::RestoreStatsOptions::Mode;

/// The sampled parameters of an IntensityWrapper for one channel.
struct ChannelWrapper {
  int channel_index = 0;
  /// The weight of the input when blending with the output; nullopt disables blending.
  std::optional<float> mix_weight;
  RestoreMode restore_mode = RestoreMode::None;
  SampledRegionMask region_mask;

  /// Returns a kernel output that writes to `output`, blended with `original_input` if `mix_weight` is set.
  [[nodiscard]] KernelOutput make_mixed_output(const ChannelBuffer& output, const ChannelBuffer& original_input) const;
  /// Restores the input statistics, applies the region mask and the non-finite value check to `output` in place, and
  /// stores `output` as the sample's channel. `output` must have moments and must not be shared. See
  /// kernels::RestoreStatsOptions.
  void commit_output(ApplyContext& context, const ChannelBuffer& output, const int* is_restore_enabled = nullptr,
                     const int* has_labeled_voxels = nullptr) const;
  /// Applies the precomputed `scaling` to `output`, writes to `destination`, and stores `destination` as the sample's
  /// channel.
  void commit_output(ApplyContext& context, const ChannelBuffer& output, const Buffer<kernels::Scaling>& scaling,
                     const ChannelBuffer& destination, const kernels::RestoreStatsOptions& restore_options = {}) const;
  /// Returns the trace record: the channel index, the members of `transform_json`, then the wrapper's parameters.
  [[nodiscard]] Json to_json(const Json& transform_json = nullptr) const;
};

/// Selects which IntensityWrapper config keys a transform declares.
struct IntensityWrapperOptions {
  enum class ChannelSelection : std::uint8_t { List, ListOrNull, FirstOnly };
  ChannelSelection channel_selection = ChannelSelection::List;
  bool has_mix = false;
  /// The default of the retain_stats key; nullopt leaves the key undeclared.
  std::optional<bool> retain_stats_default;
  bool has_region_keys = true;
  bool has_mix_in_out = true;
  /// If true and a region mask is enabled, the output is first rescaled to the input range.
  bool rescale_for_regions = false;
};

/// Options for the CPU-section transforms that modify only channel 0.
inline constexpr IntensityWrapperOptions kFirstChannelOptions{
    .channel_selection = IntensityWrapperOptions::ChannelSelection::FirstOnly,
    .retain_stats_default = false,
    .has_region_keys = false};

/// Parses the config keys shared by intensity transforms and samples a ChannelWrapper for each channel.
class IntensityWrapper {
 public:
  IntensityWrapper(Params& params, const IntensityWrapperOptions& options);

  [[nodiscard]] const std::vector<int>& get_channel_indices() const { return channel_indices_; }
  /// Returns one ChannelWrapper per entry of apply_to_channel.
  [[nodiscard]] std::vector<ChannelWrapper> sample_parameters(const SamplingContext& sampling_context) const;

 private:
  std::vector<int> channel_indices_{0};
  RestoreMode restore_mode_ = RestoreMode::None;
  float mix_probability_ = 0;
  Range mix_weight_range_;
  std::optional<RegionMaskParams> region_params_;
};

/// Specifies whether a mapping reads the moments of its input. Computing the moments may require an extra pass.
enum class InputRequirement : std::uint8_t { Voxels, Moments };

/// A transform's sampled parameters for one channel, and the function that maps `input` to `output`.
struct SampledChannelTransform {
  Json parameters;
  std::function<void(ApplyContext&, const ChannelBuffer& input, const KernelOutput& output)> apply;
  InputRequirement input_requirement = InputRequirement::Moments;
  bool retain_stats = false;  ///< If true, the input's mean and standard deviation are restored for this channel.
};

/// Samples the parameters for one channel. `value_rng` may be shared across channels or the batch; `sample_rng` is
/// never shared.
using ChannelSampler = std::function<SampledChannelTransform(Random& value_rng, Random& sample_rng)>;

enum class ChannelSyncMode : std::uint8_t { Never, IfSameOnBatch, Always };

/// Creates a transform that processes each channel independently inside an IntensityWrapper. `sync_mode` selects when
/// all channels get identical parameters.
[[nodiscard]] Transform make_intensity_transform(Params& params, const IntensityWrapperOptions& options,
                                                 ChannelSampler sampler,
                                                 ChannelSyncMode sync_mode = ChannelSyncMode::Never);

/// Creates a CPU-section transform that is applied to each channel with probability p_per_channel.
/// `default_p_per_channel` and `default_synchronize_channels` are the defaults of the corresponding config keys.
[[nodiscard]] Transform make_per_channel_transform(
    Params& params, Json default_p_per_channel, Json default_synchronize_channels, ChannelSampler sampler,
    const std::optional<std::vector<int>>& allowed_channels = std::nullopt);

/// Returns a SampledTransform that applies `channel_transforms` in order.
[[nodiscard]] SampledTransform compose_channel_transforms(
    std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms);

}  // namespace augscope
