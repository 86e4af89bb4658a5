// Conversions between Buffer and at::Tensor. Include this header only in targets that link LibTorch.
#pragma once

#include <ATen/core/Tensor.h>

#include "compute/device.h"

namespace augscope {

/// Returns the LibTorch device of the tensors that the kernels of `device` can access.
[[nodiscard]] at::Device get_tensor_device(const Device& device);

/// Submits pending launches and returns a contiguous tensor that shares ownership of `memory`. On an emulated GPU the
/// tensor is a copy, so treat it as read-only.
[[nodiscard]] at::Tensor view_as_tensor(const Device& device, const Buffer<void>& memory, at::IntArrayRef sizes,
                                        at::ScalarType scalar_type);

template <class T>
[[nodiscard]] at::Tensor view_as_tensor(const Device& device, const Buffer<T>& values, at::IntArrayRef sizes) {
  return view_as_tensor(device, values, sizes, c10::CppTypeToScalarType<T>::value);
}

/// Returns the values of the float32 `tensor` in row-major order.
[[nodiscard]] Buffer<float> view_as_buffer(const Device& device, const at::Tensor& tensor);

}  // namespace augscope
