// The visible GPUs and their compatibility with this build.
#pragma once

#include "compute/cuda_runtime.h"

namespace augscope {

struct VisibleGpu {
  GpuProperties properties;
  /// The reason that this build does not support the GPU, with a remedy. Empty if the GPU is supported.
  std::string incompatibility_reason;
};

/// Returns the GPUs in CUDA device index order, cached after the first call. Empty without a driver or in a build
/// without CUDA.
[[nodiscard]] const std::vector<VisibleGpu>& list_visible_gpus();

}  // namespace augscope
