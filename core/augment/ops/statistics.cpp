#include "ops/statistics.h"

#include "kernels/select.h"

namespace augscope {

VoxelSelection VoxelSelection::from_params(Params& params, const char* default_source,
                                           const ValueType& threshold_type) {
  const Json source_name =
      params.read_value("stats_from", types::make_choice({"all", "seg", "nonzero"}), default_source,
                        "The voxels from which statistics are computed. all: every voxel. seg: labeled voxels. "
                        "nonzero: voxels above nonzero_threshold.");
  return {source_name == "all"   ? Source::All
          : source_name == "seg" ? Source::Labeled
                                 : Source::Nonzero,
          params.read_float("nonzero_threshold", threshold_type, 1e-6,
                            "A voxel counts as nonzero if its absolute value exceeds this threshold.")};
}

ChannelBuffer VoxelSelection::select_voxels(const Device& device, const ChannelBuffer& input, const Labels& labels,
                                            const ChannelBuffer& reference_channel) const {
  if (source == Source::All || (source == Source::Labeled && !labels)) return input;
  ChannelBuffer selected_voxels = ChannelBuffer::allocate_with_moments(device, input.shape);
  KernelOutput output = selected_voxels.as_output();
  output.skip_nan = true;
  device.run(kernels::SelectVoxels{input, output, source == Source::Labeled ? labels.voxels.get() : nullptr,
                                   reference_channel.data(), nonzero_threshold, device.allocate<int>(1).get()});
  return selected_voxels;
}

Buffer<float> compute_quantiles(const Device& device, KernelInput input, const std::vector<double>& quantile_levels) {
  using kernels::ComputeQuantiles;
  Buffer<float> quantile_values = device.allocate<float>(ComputeQuantiles::kMaxQuantileCount);
  const auto search_states =
      device.allocate<ComputeQuantiles::SearchState>(std::ptrdiff_t{2} * ComputeQuantiles::kMaxQuantileCount);
  const auto histogram_counts = device.allocate<int>(ComputeQuantiles::kHistogramSize);
  ComputeQuantiles kernel{input,
                          static_cast<int>(quantile_levels.size()),
                          {},
                          quantile_values.get(),
                          search_states.get(),
                          histogram_counts.get()};
  std::ranges::copy(quantile_levels, kernel.quantile_levels);
  device.run(kernel);
  return quantile_values;
}

}  // namespace augscope
