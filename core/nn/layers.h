// The network's layers. Inputs and outputs are channels-last tensors on the tensor device of `device`.
#pragma once

#include <ATen/core/Tensor.h>

#include "compute/device.h"

namespace augscope {

/// Convolves `input_tensor` with `weight`, without a bias and with zero padding of half the kernel size.
[[nodiscard]] at::Tensor apply_conv3d(const Device& device, const at::Tensor& input_tensor, const at::Tensor& weight,
                                      at::IntArrayRef stride);

/// Applies affine instance norm and then leaky ReLU; a `negative_slope` of 1 disables the activation. `weight` and
/// `bias` are float32. If gradient mode is disabled, `input_tensor` may be overwritten.
[[nodiscard]] at::Tensor apply_instance_norm_leaky_relu(const Device& device, const at::Tensor& input_tensor,
                                                        const at::Tensor& weight, const at::Tensor& bias,
                                                        double negative_slope);

/// Adds the float32 `bias` to `first_input`, and concatenates the sum with `second_input` along the channel axis.
[[nodiscard]] at::Tensor concatenate_with_bias(const Device& device, const at::Tensor& first_input,
                                               const at::Tensor& bias, const at::Tensor& second_input);

}  // namespace augscope
