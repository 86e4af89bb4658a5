#include "nn/layers.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/conv3d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include "nn/differentiable.h"
#include "nn/kernels/network_layers.h"
#include "nn/winograd/winograd.h"

namespace augscope {
namespace {

using at::Tensor;

float* get_float_data(const Tensor& tensor) { return tensor.data_ptr<float>(); }

Tensor allocate_tensor_with_channels(const Tensor& prototype, std::int64_t channel_count) {
  return at::empty({prototype.size(0), channel_count, prototype.size(2), prototype.size(3), prototype.size(4)},
                   prototype.options(), kChannelsLast);
}

WinogradConvolution make_winograd_convolution(const Tensor& input, const Tensor& weight, int thread_count) {
  const auto get_axis_size = [&](int axis) { return static_cast<int>(input.size(axis)); };
  return {get_axis_size(0),
          {get_axis_size(2), get_axis_size(3), get_axis_size(4)},
          get_axis_size(1),
          static_cast<int>(weight.size(0)),
          thread_count};
}

Tensor apply_winograd_convolution(const WinogradConvolution& convolution, const Tensor& input, const Tensor& weight) {
  return apply_differentiable({input, weight}, [&] {
    const Tensor output = allocate_tensor_with_channels(input, weight.size(0));
    convolution.forward(get_float_data(input), get_float_data(weight), get_float_data(output));
    return ForwardResult{
        output, {input, weight}, [convolution](const TensorVector& saved_tensors, const Tensor& gradient) {
          const Tensor contiguous_gradient = gradient.contiguous(kChannelsLast);
          TensorVector gradients{at::empty_like(saved_tensors[0]), at::empty_like(saved_tensors[1])};
          convolution.compute_input_gradient(get_float_data(contiguous_gradient), get_float_data(saved_tensors[1]),
                                             get_float_data(gradients[0]));
          convolution.compute_weight_gradient(get_float_data(saved_tensors[0]), get_float_data(contiguous_gradient),
                                              get_float_data(gradients[1]));
          return gradients;
        }};
  });
}

/// `operands` contains the input, the weight, the bias, and the normalization statistics with shape 2 x samples x
/// channels.
kernels::InstanceNorm make_norm_operands(const TensorVector& operands, double negative_slope) {
  const Tensor& input = operands[0];
  float* statistics = get_float_data(operands[3]);
  return {get_precision(input),
          get_matrix_shape(input),
          get_matrix(input),
          get_float_data(operands[1]),
          get_float_data(operands[2]),
          static_cast<float>(negative_slope),
          statistics,
          statistics + operands[3].stride(0)};
}

TensorVector compute_norm_gradients(const Device& device, double negative_slope, const TensorVector& operands,
                                    const Tensor& gradient) {
  const Tensor output_gradient = gradient.contiguous(kChannelsLast);
  TensorVector gradients{at::empty_like(operands[0]), at::empty_like(operands[1]), at::empty_like(operands[2])};
  device.run(kernels::InstanceNormBackward{
      make_norm_operands(operands, negative_slope), get_matrix(output_gradient), get_matrix(gradients[0]),
      get_float_data(gradients[1]), get_float_data(gradients[2]), device.allocate<float>(operands[3].numel()).get()});
  return gradients;
}

TensorVector compute_concatenation_gradients(const Device& device, std::int64_t first_channel_count,
                                             const Tensor& gradient) {
  const Tensor output_gradient = gradient.contiguous(kChannelsLast);
  const Tensor first_gradient = allocate_tensor_with_channels(output_gradient, first_channel_count);
  const Tensor bias_gradient = at::empty({first_channel_count}, output_gradient.options().dtype(at::kFloat));
  device.run(kernels::CopyColumns{get_precision(output_gradient), get_matrix_shape(first_gradient),
                                  get_matrix(output_gradient), nullptr, get_matrix(first_gradient)});
  device.run(kernels::SumColumns{get_precision(output_gradient), get_matrix_shape(first_gradient),
                                 get_matrix(first_gradient), get_float_data(bias_gradient)});
  // Copy the second input's gradient, because a view would keep `output_gradient` allocated until the backward pass
  // reaches the encoder.
  const Tensor second_gradient =
      allocate_tensor_with_channels(output_gradient, output_gradient.size(1) - first_channel_count);
  device.run(kernels::CopyColumns{get_precision(output_gradient), get_matrix_shape(second_gradient),
                                  get_matrix(output_gradient, first_channel_count), nullptr,
                                  get_matrix(second_gradient)});
  return {first_gradient, bias_gradient, second_gradient};
}

}  // namespace

Tensor apply_conv3d(const Device& device, const Tensor& input_tensor, const Tensor& weight, at::IntArrayRef stride) {
  const bool is_unit_stride_3x3x3 = weight.sizes().slice(2).equals({3, 3, 3}) && stride.equals({1, 1, 1});
  const WinogradConvolution convolution = make_winograd_convolution(input_tensor, weight, device.get_thread_count());
  if (!device.is_cuda() && input_tensor.scalar_type() == at::kFloat && is_unit_stride_3x3x3 &&
      convolution.is_applicable())
    return apply_winograd_convolution(convolution, input_tensor.contiguous(kChannelsLast),
                                      weight.contiguous(kChannelsLast));
  return at::conv3d(input_tensor, weight, {}, stride, {weight.size(2) / 2, weight.size(3) / 2, weight.size(4) / 2});
}

Tensor apply_instance_norm_leaky_relu(const Device& device, const Tensor& input_tensor, const Tensor& weight,
                                      const Tensor& bias, double negative_slope) {
  const Tensor contiguous_input = input_tensor.contiguous(kChannelsLast);
  const bool is_in_place = !at::GradMode::is_enabled();
  return apply_differentiable({contiguous_input, weight, bias}, [&] {
    const TensorVector operands{contiguous_input, weight, bias,
                                at::empty({2, input_tensor.size(0), input_tensor.size(1)}, weight.options())};
    const Tensor output = is_in_place ? contiguous_input : at::empty_like(contiguous_input);
    device.run(kernels::InstanceNormForward{make_norm_operands(operands, negative_slope), get_matrix(output)});
    return ForwardResult{output, operands, std::bind_front(compute_norm_gradients, device, negative_slope)};
  });
}

Tensor concatenate_with_bias(const Device& device, const Tensor& first_input, const Tensor& bias,
                             const Tensor& second_input) {
  return apply_differentiable({first_input, bias, second_input}, [&] {
    const Tensor output = allocate_tensor_with_channels(first_input, first_input.size(1) + second_input.size(1));
    const auto copy_channels = [&](const Tensor& source, const float* channel_biases, std::int64_t first_channel) {
      device.run(kernels::CopyColumns{get_precision(output), get_matrix_shape(source), get_matrix(source),
                                      channel_biases, get_matrix(output, first_channel)});
    };
    copy_channels(first_input.contiguous(kChannelsLast), get_float_data(bias), 0);
    copy_channels(second_input.contiguous(kChannelsLast), nullptr, first_input.size(1));
    return ForwardResult{output,
                         {},
                         [device, first_channel_count = first_input.size(1)](const TensorVector& /*saved_tensors*/,
                                                                             const Tensor& gradient) {
                           return compute_concatenation_gradients(device, first_channel_count, gradient);
                         }};
  });
}

}  // namespace augscope
