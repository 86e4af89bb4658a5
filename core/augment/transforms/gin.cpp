// Global intensity non-linear augmentation (Ouyang et al., 2022): a shallow network with random weights.
#include "base/text.h"
#include "kernels/filter.h"
#include "kernels/synthesis.h"
#include "ops/geometry.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

struct GinLayer {
  int kernel_size;
  std::vector<std::vector<float>> weights;  ///< One convolution kernel per output channel.
  std::vector<float> biases;
};

struct GinNetwork {
  float negative_slope;
  bool preserve_norm;
  BorderMode border_mode;
  std::vector<GinLayer> layers;
  float blend_weight = 0;

  void apply(ApplyContext& context, const std::vector<ChannelWrapper>& wrappers) const {
    std::vector<ChannelBuffer> inputs(wrappers.size());
    std::ranges::transform(wrappers, inputs.begin(), [&](const ChannelWrapper& wrapper) {
      return context.get_input_channel(wrapper.channel_index);
    });
    std::vector<ChannelBuffer> activations = inputs;
    for (const GinLayer& layer : layers)
      activations = apply_layer(context, layer, activations, &layer == &layers.back() ? &inputs : nullptr);

    const auto upload_moment_pointers = [&](const std::vector<ChannelBuffer>& buffers) {
      std::vector<const kernels::Moments*> moment_pointers(buffers.size());
      std::ranges::transform(buffers, moment_pointers.begin(),
                             [](const ChannelBuffer& buffer) { return buffer.moments.get(); });
      return context.device.upload(moment_pointers);
    };
    const auto input_moments = upload_moment_pointers(inputs);
    const auto output_moments = upload_moment_pointers(activations);
    for (std::size_t channel_index = 0; channel_index < wrappers.size(); ++channel_index) {
      ChannelBuffer output = activations[channel_index];
      if (preserve_norm) {
        output.moments = context.device.allocate<kernels::Moments>(1);
        context.run_kernel(kernels::MatchNorm{activations[channel_index], output.as_output(),
                                              static_cast<int>(wrappers.size()), input_moments.get(),
                                              output_moments.get()});
      }
      wrappers[channel_index].commit_output(context, output);
    }
  }

  /// Applies `layer` to `activations`. `inputs` is non-null only for the last layer, which has no activation function
  /// and whose output is blended with `inputs`.
  [[nodiscard]] std::vector<ChannelBuffer> apply_layer(const ApplyContext& context, const GinLayer& layer,
                                                       const std::vector<ChannelBuffer>& activations,
                                                       const std::vector<ChannelBuffer>* inputs) const {
    const Shape shape = context.sample.shape;
    std::vector<Buffer<float>> padded_inputs;
    std::vector<const float*> input_pointers;
    for (const ChannelBuffer& activation : activations) {
      padded_inputs.push_back(layer.kernel_size > 1 ? pad_volume(context.device, activation.data(), shape,
                                                                 layer.kernel_size / 2, {border_mode})
                                                    : activation.voxels);
      input_pointers.push_back(padded_inputs.back().get());
    }
    std::vector<ChannelBuffer> outputs;
    for (std::size_t channel_index = 0; channel_index < layer.biases.size(); ++channel_index) {
      KernelOutput kernel_output = outputs
                                       .emplace_back(inputs != nullptr ? context.allocate_channel()
                                                                       : ChannelBuffer::allocate(context.device, shape))
                                       .as_output();
      if (inputs != nullptr) {
        kernel_output.mix_source = (*inputs)[channel_index].data();
        kernel_output.mix_weight = 1 - blend_weight;
      }
      context.run_kernel(kernels::CrossCorrelation3d{
          context.device.upload(input_pointers).get(), static_cast<int>(input_pointers.size()), shape, kernel_output,
          layer.kernel_size, context.device.upload(layer.weights[channel_index]).get(), layer.biases[channel_index],
          inputs != nullptr ? 1 : negative_slope});
    }
    return outputs;
  }
};

/// The maximum number of network weights. Bounds the run time, because each weight requires one multiplication per
/// voxel.
constexpr int kMaxGinWeightCount = 250'000;

Transform make_gin_transform(Params& params) {
  const int layer_count =
      params.read_int("n_layers", types::make_integer(1, 16), 4, "The number of convolution layers.");
  const int hidden_channel_count =
      params.read_int("interm_channels", types::make_integer(1, 32), 2, "The number of channels in each hidden layer.");
  const std::vector<int> kernel_sizes =
      params.read_int_list("kernel_sizes", types::make_list(types::make_odd_integer(9), 1), {1, 3},
                           "The kernel sizes to sample from, once per layer and batch.");
  if (const double weight_count =
          (layer_count - 1) * hidden_channel_count * hidden_channel_count * std::pow(std::ranges::max(kernel_sizes), 3);
      weight_count > kMaxGinWeightCount)
    params.report_error(
        "interm_channels",
        fmt::format("= {} with n_layers = {} and kernel size {} requires up to {} weights, but the limit is {}",
                    hidden_channel_count, layer_count, std::ranges::max(kernel_sizes), std::llround(weight_count),
                    kMaxGinWeightCount));
  const Range blend_weight_range = params.read_range("alpha_range", types::make_interval(types::make_number()), {0, 1},
                                                     "The range of the blend weight of the network's output.");
  const GinNetwork base_network{
      params.read_float("negative_slope", types::make_number(), 0.01, "The negative slope of the leaky ReLU."),
      !params.read_choice<bool>(
          "out_norm", {"frob", "none"},
          "The output normalization. frob rescales the output to the Frobenius norm of the input."),
      params.read_choice<bool>("padding_mode", {"reflect", "zeros"}, "The padding mode of the convolutions.")
          ? BorderMode::Fill
          : BorderMode::Mirror};
  const IntensityWrapper wrapper(params, {.retain_stats_default = false});
  for (const int channel : wrapper.get_channel_indices()) {
    if (std::ranges::count(wrapper.get_channel_indices(), channel) == 1) continue;
    params.report_error(
        "apply_to_channel",
        fmt::format("lists channel {} twice; channels must be distinct because the network processes them jointly",
                    channel));
    break;
  }

  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    const std::vector<ChannelWrapper> wrappers = wrapper.sample_parameters(sampling_context);
    const int image_channel_count = static_cast<int>(wrappers.size());
    Random value_rng = sampling_context.make_value_rng();
    Random batch_rng = sampling_context.batch_rng.derive_stream("sizes");
    GinNetwork network = base_network;
    network.blend_weight = value_rng.sample_uniform(blend_weight_range);
    Json trace_json{{"alpha", network.blend_weight}};
    for (int layer_index = 0; layer_index < layer_count; ++layer_index) {
      const int kernel_size = batch_rng.sample_element(kernel_sizes);
      const int output_channel_count = layer_index + 1 < layer_count ? hidden_channel_count : image_channel_count;
      GinLayer& layer =
          network.layers.emplace_back(GinLayer{kernel_size, {}, value_rng.sample_normal_vector(output_channel_count)});
      for (int channel_index = 0; channel_index < output_channel_count; ++channel_index)
        layer.weights.push_back(value_rng.sample_normal_vector(
            (layer_index > 0 ? hidden_channel_count : image_channel_count) * kernel_size * kernel_size * kernel_size));
      trace_json["layers"].push_back({{"size", kernel_size}, {"weights", layer.weights}, {"biases", layer.biases}});
    }
    for (const ChannelWrapper& channel_wrapper : wrappers) trace_json["channels"].push_back(channel_wrapper.to_json());
    return SampledTransform{trace_json, [=](ApplyContext& context) { network.apply(context, wrappers); }};
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

}  // namespace

TransformDescriptorList make_gin_descriptors() {
  return {{"RandomGINGPU", Section::Gpu, Group::Ta, "gin", "GIN",
           "Blends the image with the output of a shallow convolutional network with random weights.",
           make_gin_transform}};
}

}  // namespace augscope
