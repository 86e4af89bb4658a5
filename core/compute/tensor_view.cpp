#include "compute/tensor_view.h"

#include <ATen/ops/from_blob.h>

#include "compute/cuda_runtime.h"

namespace augscope {

at::Device get_tensor_device(const Device& device) {
  return {device.is_cuda() ? get_cuda_runtime()->get_tensor_device(device.get_cuda_index()) : "cpu"};
}

at::Tensor view_as_tensor(const Device& device, const Buffer<void>& memory, at::IntArrayRef sizes,
                          at::ScalarType scalar_type) {
  if (!device.is_cuda()) return at::from_blob(memory.get(), sizes, [memory](void* /*data*/) {}, scalar_type);
  device.submit();
  const std::size_t size_bytes = c10::multiply_integers(sizes) * c10::elementSize(scalar_type);
  return get_cuda_runtime()->view_bytes(device.get_cuda_index(), memory, size_bytes).view(scalar_type).view(sizes);
}

Buffer<float> view_as_buffer(const Device& device, const at::Tensor& tensor) {
  const auto contiguous_tensor = std::make_shared<at::Tensor>(tensor.contiguous());
  device.retain(contiguous_tensor);
  return {contiguous_tensor, contiguous_tensor->data_ptr<float>()};
}

}  // namespace augscope
