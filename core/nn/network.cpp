#include "nn/network.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/conv3d.h>
#include <ATen/ops/conv_transpose3d.h>
#include <ATen/ops/leaky_relu.h>

#include "base/text.h"
#include "nn/differentiable.h"
#include "nn/layers.h"

namespace augscope {
namespace {

using ParameterInitializer = ParameterStore::Initializer;

constexpr double kLeakyReluSlope = 0.01;
constexpr Index3 kUnitSize{1, 1, 1};

Tensor invoke_forward_hook(const Network::ForwardHook& hook, const std::string& name, Tensor output) {
  if (hook) hook(name, output);
  return output;
}

}  // namespace

Network::Network(const Plans& plans, int output_count, Device device, at::ScalarType precision)
    : device_(std::move(device)), precision_(precision) {
  add_encoder(plans.architecture, static_cast<int>(plans.channel_normalizations.size()));
  add_decoder(plans.architecture, output_count);
  parameters_.allocate(get_tensor_device(device_));
}

Network::ConvNormLayer Network::add_conv_norm_layer(const std::string& name, int input_channel_count,
                                                    int output_channel_count, const Index3& kernel_size,
                                                    const Index3& stride, bool has_bias,
                                                    ParameterInitializer scale_initializer) {
  const auto declare_parameter = [&](bool is_norm, const char* parameter_name, Sizes shape,
                                     ParameterInitializer initializer) {
    std::vector<std::string> state_dict_keys{
        fmt::format("{}{}{}", name, is_norm ? ".norm." : ".conv.", parameter_name),
        fmt::format("{}.all_modules.{}.{}", name, is_norm ? 1 : 0, parameter_name)};
    for (int name_index = 0; name_index < 2 && name.starts_with("encoder"); ++name_index)
      state_dict_keys.push_back("decoder." + state_dict_keys[name_index]);
    return parameters_.declare_parameter({state_dict_keys, std::move(shape), initializer, true});
  };
  const int weight_index = declare_parameter(
      false, "weight", {output_channel_count, input_channel_count, kernel_size[0], kernel_size[1], kernel_size[2]},
      ParameterInitializer::Random);
  if (has_bias) declare_parameter(false, "bias", {output_channel_count}, ParameterInitializer::Zero);
  return {name,
          {stride.begin(), stride.end()},
          weight_index,
          declare_parameter(true, "weight", {output_channel_count}, scale_initializer),
          declare_parameter(true, "bias", {output_channel_count}, ParameterInitializer::Zero)};
}

Network::AffineLayer Network::add_affine_layer(const std::string& name, const Sizes& shape,
                                               std::int64_t output_channel_count, bool is_trainable) {
  return {name, parameters_.declare_parameter({{name + ".weight"}, shape, ParameterInitializer::Random, is_trainable}),
          parameters_.declare_parameter(
              {{name + ".bias"}, {output_channel_count}, ParameterInitializer::Zero, is_trainable})};
}

void Network::add_encoder(const Architecture& architecture, int channel_count) {
  for (const Architecture::Level& level : architecture.levels) {
    const std::string stage_name = fmt::format("encoder.stages.{}", encoder_stages_.size());
    std::vector<EncoderBlock>& blocks = encoder_stages_.emplace_back();
    if (architecture.is_residual && encoder_stages_.size() == 1)
      blocks.push_back({add_conv_norm_layer("encoder.stem.convs.0", std::exchange(channel_count, level.feature_count),
                                            level.feature_count, level.kernel_size, kUnitSize)});
    for (int block_index = 0; block_index < level.encoder_depth; ++block_index) {
      const Index3 stride = block_index == 0 ? level.stride : kUnitSize;
      const int input_channel_count = std::exchange(channel_count, level.feature_count);
      const std::string block_name =
          fmt::format("{}{}{}", stage_name, architecture.is_residual ? ".blocks." : ".0.convs.", block_index);
      EncoderBlock& block = blocks.emplace_back(
          EncoderBlock{add_conv_norm_layer(architecture.is_residual ? block_name + ".conv1" : block_name,
                                           input_channel_count, channel_count, level.kernel_size, stride)});
      if (!architecture.is_residual) continue;
      block.second_layer = add_conv_norm_layer(block_name + ".conv2", channel_count, channel_count, level.kernel_size,
                                               kUnitSize, true, ParameterInitializer::Zero);
      if (input_channel_count != channel_count)
        block.skip_projection = add_conv_norm_layer(fmt::format("{}.skip.{}", block_name, stride == kUnitSize ? 0 : 1),
                                                    input_channel_count, channel_count, kUnitSize, kUnitSize, false);
    }
  }
}

void Network::add_decoder(const Architecture& architecture, int output_count) {
  const std::vector<Architecture::Level> levels(architecture.levels.rbegin(), architecture.levels.rend());
  decoder_stages_.resize(levels.size() - 1);
  for (std::size_t stage_index = 0; stage_index < decoder_stages_.size(); ++stage_index) {
    const Architecture::Level& level = levels[stage_index + 1];
    for (int layer_index = 0; layer_index < level.decoder_depth; ++layer_index)
      decoder_stages_[stage_index].layers.push_back(add_conv_norm_layer(
          fmt::format("decoder.stages.{}.convs.{}", stage_index, layer_index),
          level.feature_count * (layer_index == 0 ? 2 : 1), level.feature_count, level.kernel_size, kUnitSize));
  }
  for (std::size_t stage_index = 0; stage_index < decoder_stages_.size(); ++stage_index) {
    const Sizes& stride =
        decoder_stages_[stage_index].stride = {levels[stage_index].stride.begin(), levels[stage_index].stride.end()};
    const int feature_count = levels[stage_index + 1].feature_count;
    decoder_stages_[stage_index].upsampling_layer = add_affine_layer(
        fmt::format("decoder.transpconvs.{}", stage_index),
        {levels[stage_index].feature_count, feature_count, stride[0], stride[1], stride[2]}, feature_count, true);
  }
  for (std::size_t stage_index = 0; stage_index < decoder_stages_.size(); ++stage_index)
    decoder_stages_[stage_index].segmentation_head =
        add_affine_layer(fmt::format("decoder.seg_layers.{}", stage_index),
                         {output_count, levels[stage_index + 1].feature_count, 1, 1, 1}, output_count,
                         stage_index > 0 || decoder_stages_.size() == 1);
}

Tensor Network::apply_layer(const ConvNormLayer& layer, const Tensor& input, double negative_slope,
                            const ForwardHook& hook) const {
  Tensor weight = cast_parameter(layer.weight_index);
  if (weight.size(1) != input.size(1)) weight = pad_to_pack_multiple(weight, 1);
  const Tensor convolution_output =
      invoke_forward_hook(hook, layer.name + ".conv", apply_conv3d(device_, input, weight, layer.stride));
  return invoke_forward_hook(hook, layer.name + ".norm",
                             apply_instance_norm_leaky_relu(device_, convolution_output, parameters_[layer.scale_index],
                                                            parameters_[layer.shift_index], negative_slope));
}

Tensor Network::apply_block(const EncoderBlock& block, const Tensor& input, const ForwardHook& hook) const {
  Tensor output = apply_layer(block.first_layer, input, kLeakyReluSlope, hook);
  if (!block.second_layer) return output;
  const Sizes& stride = block.first_layer.stride;
  Tensor residual = input;
  if (stride != Sizes{1, 1, 1}) {
    // Unlike avg_pool3d, a mean over unflattened axes is deterministic on a GPU and preserves the channels-last format.
    for (int axis = 2; axis >= 0; --axis) residual = residual.unflatten(axis + 2, {-1, stride[axis]});
    residual = residual.mean({3, 5, 7});
  }
  if (block.skip_projection) residual = apply_layer(*block.skip_projection, residual, 1, hook);
  output = apply_layer(*block.second_layer, output, 1, hook) + residual;
  return at::leaky_relu_(output, kLeakyReluSlope);
}

std::vector<Tensor> Network::forward(const Tensor& image, int head_count, const ForwardHook& hook) const {
  Tensor features = invoke_forward_hook(hook, "input", image.to(precision_));
  // Tensor cores require the input channel count to be a multiple of kernels::kPackSize.
  features = precision_ == at::kFloat ? features.contiguous(kChannelsLast) : pad_to_pack_multiple(features, 1);
  std::vector<Tensor> skip_connections;
  for (const std::vector<EncoderBlock>& blocks : encoder_stages_) {
    for (const EncoderBlock& block : blocks) features = apply_block(block, features, hook);
    skip_connections.push_back(features);
  }
  skip_connections.pop_back();
  std::vector<Tensor> logits;
  for (const DecoderStage& decoder_stage : decoder_stages_) {
    features =
        invoke_forward_hook(hook, decoder_stage.upsampling_layer.name,
                            at::conv_transpose3d(features, cast_parameter(decoder_stage.upsampling_layer.weight_index),
                                                 {}, decoder_stage.stride));
    features = concatenate_with_bias(device_, features, parameters_[decoder_stage.upsampling_layer.bias_index],
                                     skip_connections.back());
    skip_connections.pop_back();
    for (const ConvNormLayer& layer : decoder_stage.layers)
      features = apply_layer(layer, features, kLeakyReluSlope, hook);
    if (std::ssize(skip_connections) >= head_count) continue;
    const Tensor head_logits =
        at::conv3d(features, pad_to_pack_multiple(cast_parameter(decoder_stage.segmentation_head.weight_index), 0),
                   pad_to_pack_multiple(cast_parameter(decoder_stage.segmentation_head.bias_index), 0));
    logits.insert(logits.begin(), invoke_forward_hook(hook, decoder_stage.segmentation_head.name,
                                                      head_logits.contiguous(kChannelsLast)));
  }
  return logits;
}

}  // namespace augscope
