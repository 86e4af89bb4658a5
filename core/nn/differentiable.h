// Integrates custom kernels into LibTorch's autograd graph.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "compute/launch/matrix.h"

namespace augscope {

using TensorVector = std::vector<at::Tensor>;

struct ForwardResult {
  at::Tensor output;
  /// Autograd frees these tensors after the backward pass, so `backward` must not capture large tensors itself.
  TensorVector saved_tensors;
  /// Returns one gradient per input. The gradient is an undefined tensor if the input requires no gradient.
  std::function<TensorVector(const TensorVector& saved_tensors, const at::Tensor& output_gradient)> backward;
};

/// Runs `forward_function` with gradient recording disabled, and registers its output as a differentiable function of
/// `inputs`.
[[nodiscard]] at::Tensor apply_differentiable(at::TensorList inputs,
                                              const std::function<ForwardResult()>& forward_function);

inline constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast3d;

/// get_precision(), get_matrix_shape() and get_matrix() require a 5-dimensional `tensor` that is contiguous in
/// kChannelsLast.
[[nodiscard]] kernels::Precision get_precision(const at::Tensor& tensor);
[[nodiscard]] kernels::MatrixShape get_matrix_shape(const at::Tensor& tensor);
[[nodiscard]] kernels::Matrix get_matrix(const at::Tensor& tensor, std::int64_t first_channel = 0);

/// Zero-pads `axis` to a multiple of kernels::kPackSize, as vector loads and tensor cores require.
[[nodiscard]] at::Tensor pad_to_pack_multiple(const at::Tensor& tensor, std::int64_t axis);

}  // namespace augscope
