// Conversions between augscope buffers and LibTorch tensors.
#pragma once

#include <optional>

#include "compute/tensor_view.h"
#include "pipeline/batch.h"

namespace augscope {

using at::Tensor;

/// Configures LibTorch's thread count, allocator and cuDNN algorithms for `device`. Call it on the thread that runs the
/// network. If `deterministic` is nullopt, the last explicit value stays in effect; initially it is true.
void configure_torch(const Device& device, std::optional<bool> deterministic = std::nullopt);

/// Parses `precision_name`: "float32", "float16", "bfloat16" or "auto". "auto" selects float16 on a GPU and float32
/// otherwise.
[[nodiscard]] at::ScalarType parse_precision(const std::string& precision_name, const Device& device);

/// Return the image or the labels of `batch` as a read-only tensor that shares ownership of the batch's memory.
[[nodiscard]] Tensor view_image_tensor(const Batch& batch, const Device& device);
[[nodiscard]] Tensor view_label_tensor(const Batch& batch, const Device& device);
/// Returns a mask that is 1 in the unoccluded region of each sample and 0 outside, or an undefined tensor if no sample
/// was occluded.
[[nodiscard]] Tensor make_visibility_mask(const Batch& batch, const Device& device);

/// Copies all elements of `tensor` to the host. Synchronizes with the device.
[[nodiscard]] std::vector<double> to_host_vector(const Tensor& tensor);

}  // namespace augscope
