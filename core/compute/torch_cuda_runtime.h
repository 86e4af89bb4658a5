#pragma once

#include "compute/cuda_runtime.h"

namespace augscope {

/// Returns a CudaRuntime that uses LibTorch's allocators and streams, or null in a build without CUDA.
[[nodiscard]] std::unique_ptr<CudaRuntime> create_torch_cuda_runtime();

}  // namespace augscope
