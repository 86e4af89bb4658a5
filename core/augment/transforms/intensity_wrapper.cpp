#include "transforms/intensity_wrapper.h"

#include "transforms/common_params.h"

namespace augscope {

KernelOutput ChannelWrapper::make_mixed_output(const ChannelBuffer& output, const ChannelBuffer& original_input) const {
  return {output.voxels.get(), output.moments.get(), mix_weight ? original_input.data() : nullptr,
          mix_weight.value_or(0)};
}

void ChannelWrapper::commit_output(ApplyContext& context, const ChannelBuffer& output, const int* is_restore_enabled,
                                   const int* has_labeled_voxels) const {
  const auto scaling = context.device.allocate<kernels::Scaling>(1);
  const RestoreMode effective_mode =
      restore_mode == RestoreMode::Range && !context.sample.labels ? RestoreMode::None : restore_mode;
  commit_output(context, output, scaling, output,
                {effective_mode != RestoreMode::None ? context.get_input_channel(channel_index).moments.get() : nullptr,
                 output.moments.get(), effective_mode, mix_weight.value_or(0), is_restore_enabled, has_labeled_voxels});
}

void ChannelWrapper::commit_output(ApplyContext& context, const ChannelBuffer& output,
                                   const Buffer<kernels::Scaling>& scaling, const ChannelBuffer& destination,
                                   const kernels::RestoreStatsOptions& restore_options) const {
  const ChannelBuffer input = region_mask.is_foreground_selected || region_mask.is_background_selected
                                  ? context.get_input_channel(channel_index)
                                  : context.sample.channels[channel_index];
  const std::optional<ChannelBuffer> mask = region_mask.compute_mask(context, input);
  KernelOutput kernel_output = destination.as_output();
  if (!mask && destination.voxels == output.voxels) kernel_output.enable_flag = &scaling->modifies_values;
  context.run_kernel(kernels::ApplyScaling{input, output.data(), mask ? mask->data() : nullptr, scaling.get(),
                                           kernel_output, restore_options});
  context.sample.channels[channel_index] = destination;
  context.channel_statuses.push_back({channel_index, scaling});
}

Json ChannelWrapper::to_json(const Json& transform_json) const {
  Json json{{"channel", channel_index}};
  if (transform_json.is_object()) json.update(transform_json);
  if (mix_weight) json["mix"] = *mix_weight;
  region_mask.append_to_json(json);
  return json;
}

IntensityWrapper::IntensityWrapper(Params& params, const IntensityWrapperOptions& options) {
  if (options.channel_selection != IntensityWrapperOptions::ChannelSelection::FirstOnly) {
    const bool is_nullable = options.channel_selection == IntensityWrapperOptions::ChannelSelection::ListOrNull;
    const Json channels_json = params.read_value(
        "apply_to_channel", is_nullable ? make_channel_list_type() | types::make_null() : make_channel_list_type(),
        is_nullable ? Json() : Json::array({0}), "The indices of the channels to transform, in processing order.");
    if (!channels_json.is_null()) channel_indices_ = channels_json.get<std::vector<int>>();
  }
  if (options.retain_stats_default && params.read_bool("retain_stats", *options.retain_stats_default,
                                                       "Restore the input's mean and standard deviation.")) {
    restore_mode_ = RestoreMode::MeanAndStddev;
  }
  if (options.has_mix) {
    mix_probability_ = params.read_probability("mix_prob", 0.0, "The probability of mixing the output with the input.");
    mix_weight_range_ = params.read_range("mix_alpha", types::make_number_or_interval(types::make_fraction()), {0, 1},
                                          "The weight of the input when it is mixed with the output (see mix_prob).");
  }
  if (options.has_region_keys) {
    region_params_.emplace(params, options.has_mix_in_out);
    if (options.rescale_for_regions && region_params_->is_enabled()) restore_mode_ = RestoreMode::Range;
  }
}

std::vector<ChannelWrapper> IntensityWrapper::sample_parameters(const SamplingContext& sampling_context) const {
  std::vector<ChannelWrapper> wrappers;
  for (const int channel : channel_indices_) {
    const int channel_list_index = static_cast<int>(wrappers.size());
    ChannelWrapper& wrapper =
        wrappers.emplace_back(ChannelWrapper{.channel_index = channel, .restore_mode = restore_mode_});
    if (Random mix_rng = sampling_context.sample_rng.derive_stream("mix").derive_stream(channel_list_index);
        mix_rng.sample_bernoulli(mix_probability_))
      wrapper.mix_weight = mix_rng.sample_uniform(mix_weight_range_);
    if (region_params_) wrapper.region_mask = region_params_->sample_parameters(sampling_context, channel_list_index);
  }
  return wrappers;
}

SampledTransform compose_channel_transforms(
    std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms) {
  Json channels_json = Json::array();
  for (auto& [wrapper, channel_transform] : channel_transforms) {
    if (channel_transform.retain_stats) wrapper.restore_mode = RestoreMode::MeanAndStddev;
    channels_json.push_back(wrapper.to_json(std::exchange(channel_transform.parameters, nullptr)));
  }
  return {{{"channels", std::move(channels_json)}},
          [channel_transforms = std::move(channel_transforms)](ApplyContext& context) {
            for (const auto& [wrapper, channel_transform] : channel_transforms) {
              const ChannelBuffer input = channel_transform.input_requirement == InputRequirement::Moments
                                              ? context.get_input_channel(wrapper.channel_index)
                                              : context.sample.channels[wrapper.channel_index];
              const ChannelBuffer output = context.acquire_output_channel(wrapper.channel_index);
              channel_transform.apply(context, input, wrapper.make_mixed_output(output, input));
              wrapper.commit_output(context, output);
            }
          }};
}

Transform make_intensity_transform(Params& params, const IntensityWrapperOptions& options, ChannelSampler sampler,
                                   ChannelSyncMode sync_mode) {
  const IntensityWrapper wrapper(params, options);
  const auto sample_parameters = [wrapper, sampler = std::move(sampler),
                                  sync_mode](const SamplingContext& sampling_context) {
    const bool synchronize_channels = sync_mode == ChannelSyncMode::Always ||
                                      (sync_mode == ChannelSyncMode::IfSameOnBatch && sampling_context.same_on_batch);
    std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms;
    for (const ChannelWrapper& channel_wrapper : wrapper.sample_parameters(sampling_context)) {
      Random value_rng =
          sampling_context.make_value_rng().derive_stream(synchronize_channels ? 0 : channel_transforms.size());
      Random sample_rng = sampling_context.sample_rng.derive_stream(channel_transforms.size());
      channel_transforms.emplace_back(channel_wrapper, sampler(value_rng, sample_rng));
    }
    return compose_channel_transforms(std::move(channel_transforms));
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

Transform make_per_channel_transform(Params& params, Json default_p_per_channel, Json default_synchronize_channels,
                                     ChannelSampler sampler, const std::optional<std::vector<int>>& allowed_channels) {
  const float channel_probability = params.read_probability(
      "p_per_channel", std::move(default_p_per_channel), "The probability of applying the transform to each channel.");
  const bool synchronize_channels = params.read_bool("synchronize_channels", std::move(default_synchronize_channels),
                                                     "Use the same sampled parameters for all channels.");
  const auto sample_parameters = [=, sampler = std::move(sampler)](const SamplingContext& sampling_context) {
    std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms;
    for (int channel = 0; channel < sampling_context.channel_count; ++channel) {
      Random value_rng = sampling_context.make_value_rng().derive_stream(synchronize_channels ? 0 : channel);
      Random sample_rng = sampling_context.sample_rng.derive_stream(channel);
      if (allowed_channels && std::ranges::count(*allowed_channels, channel) == 0) continue;
      if (sample_rng.sample_bernoulli(channel_probability))
        channel_transforms.emplace_back(ChannelWrapper{.channel_index = channel}, sampler(value_rng, sample_rng));
    }
    return compose_channel_transforms(std::move(channel_transforms));
  };
  return {sample_parameters, allowed_channels, "allowed_channels"};
}

}  // namespace augscope
