// Simulates low resolution by downsampling and upsampling. Labels are unchanged.
#include <numeric>

#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

/// Returns a mapping that downsamples each axis by its entry in `scale_factors` and upsamples linearly to the input
/// shape. An axis with factor 1 is not resampled.
SampledChannelTransform make_downsample_upsample_mapping(const std::vector<float>& scale_factors,
                                                         AxisFilter (*make_downsampler)(int, int)) {
  return {{{"scale", scale_factors}},
          [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            SeparableFilter axis_filters;
            for (int axis = 0; axis < 3; ++axis) {
              const int axis_length = input.shape[axis];
              const int reduced_length = compute_scaled_length(axis_length, scale_factors[axis]);
              if (reduced_length != axis_length)
                axis_filters[axis] = AxisFilter::make_linear(reduced_length, axis_length) *
                                     make_downsampler(axis_length, reduced_length);
            }
            apply_separable_filter(context.device, input, axis_filters, output);
          },
          InputRequirement::Voxels};
}

SampledTransform make_channel_resampling(const std::vector<float>& scale_factors,
                                         const std::vector<int>& channel_indices) {
  std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms;
  channel_transforms.reserve(channel_indices.size());
  for (const int channel : channel_indices)
    channel_transforms.emplace_back(ChannelWrapper{.channel_index = channel},
                                    make_downsample_upsample_mapping(scale_factors, AxisFilter::make_linear));
  return compose_channel_transforms(std::move(channel_transforms));
}

std::vector<Range> read_scale_ranges(Params& params) {
  return read_axis_fractions(params, "scale", types::make_positive_number(1), {0.3, 1.0},
                             "The downsampled length as a fraction of the axis length, in x, y, z order.");
}

Transform make_low_resolution_transform(Params& params) {
  return {[scale_ranges = read_scale_ranges(params)](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    std::vector<int> channel_indices(sampling_context.channel_count);
    std::iota(channel_indices.begin(), channel_indices.end(), 0);
    return make_channel_resampling(sample_intervals(value_rng, scale_ranges), channel_indices);
  }};
}

Transform make_acquisition_transform(Params& params) {
  const std::vector<Range> scale_ranges = read_scale_ranges(params);
  const std::vector<int> channel_indices = IntensityWrapper(params, {.has_region_keys = false}).get_channel_indices();
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    const int axis = value_rng.sample_integer(0, 2);
    std::vector<float> scale_factors(3, 1);
    scale_factors[axis] = value_rng.sample_uniform(scale_ranges[axis]);
    return make_channel_resampling(scale_factors, channel_indices);
  };
  return {sample_parameters, channel_indices};
}

Transform make_simulate_low_resolution_transform(Params& params) {
  const Range scale_range =
      params.read_range("scale", types::make_number_or_interval(types::make_positive_number(1)),
                        Params::make_required_marker(), "The downsampled length as a fraction of the axis length.");
  const bool is_isotropic =
      params.read_bool("synchronize_axes", Params::make_required_marker(), "Use the same scale for all axes.");
  const std::vector<int> ignored_axes = params.read_int_list(
      "ignore_axes", make_axis_list_type(), Params::make_required_marker(), "The array axes that are not resampled.");
  const Json allowed_channels =
      params.read_value("allowed_channels", make_channel_list_type() | types::make_null(), nullptr,
                        "The indices of the channels that may be resampled. Null allows all channels.");
  const auto sample_channel_transform = [=](Random& value_rng, Random& /*sample_rng*/) {
    std::vector<float> scale_factors = sample_intervals(value_rng, std::vector(3, scale_range));
    if (is_isotropic) scale_factors.assign(3, float{scale_factors[0]});
    for (const int axis : ignored_axes) scale_factors[axis] = 1;
    return make_downsample_upsample_mapping(scale_factors, AxisFilter::make_nearest);
  };
  return make_per_channel_transform(
      params, 1, Params::make_required_marker(), sample_channel_transform,
      allowed_channels.is_null() ? std::nullopt : std::optional(allowed_channels.get<std::vector<int>>()));
}

}  // namespace

TransformDescriptorList make_resolution_descriptors() {
  return {
      {"RandomLowResTransformGPU",
       Section::Gpu,
       Group::Ge,
       "low_res",
       "Low resolution",
       "Downsamples and then upsamples every axis with linear interpolation.",
       make_low_resolution_transform,
       {.is_excluded_from_buckets = true}},
      {"RandomAcqTransformGPU", Section::Gpu, Group::Ge, "acq", "Thick slices",
       "Downsamples and then upsamples one random axis.", make_acquisition_transform},
      {"SimulateLowResolutionTransform", Section::Cpu, Group::Ge, "low_res", "Low resolution",
       "Downsamples each channel with nearest-neighbor interpolation and upsamples it linearly.",
       make_simulate_low_resolution_transform},
  };
}

}  // namespace augscope
