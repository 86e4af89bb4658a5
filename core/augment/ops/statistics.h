#pragma once

#include "config/params.h"
#include "ops/channel_buffer.h"

namespace augscope {

/// Selects the voxels over which statistics are computed. If no voxel matches, all voxels are selected.
struct VoxelSelection {
  enum class Source : std::uint8_t { All, Labeled, Nonzero };
  Source source = Source::All;
  float nonzero_threshold = 0;

  /// Reads the config keys stats_from and nonzero_threshold from `params`.
  [[nodiscard]] static VoxelSelection from_params(Params& params, const char* default_source,
                                                  const ValueType& threshold_type);

  /// Returns `input` with unselected voxels set to NaN, and with the moments of the selected voxels. For
  /// Source::Nonzero, `reference_channel` is compared with `nonzero_threshold`.
  [[nodiscard]] ChannelBuffer select_voxels(const Device& device, const ChannelBuffer& input, const Labels& labels,
                                            const ChannelBuffer& reference_channel) const;
};

/// Returns, in device memory, the quantiles of the non-NaN voxels of `input` at up to three `quantile_levels`.
[[nodiscard]] Buffer<float> compute_quantiles(const Device& device, KernelInput input,
                                              const std::vector<double>& quantile_levels);

}  // namespace augscope
