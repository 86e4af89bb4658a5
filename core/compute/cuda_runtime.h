// The host's interface to CUDA, excluding kernel launches. The CUDA emulator in the tests also implements it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compute/launch/kernel_types.h"

namespace at {
class Tensor;
}

namespace augscope {

struct GpuProperties {
  std::string name;
  std::string uuid;
  int compute_capability = 0;  ///< 10 * major + minor version, such as 86 for 8.6.
  std::size_t memory_bytes = 0;
};

/// The GPU architectures for which one binary was compiled.
struct CompiledArchitectures {
  std::string binary_name;
  /// The compute capabilities with machine code. Each runs on a GPU with the same major version and an equal or higher
  /// minor version.
  std::vector<int> cubin_capabilities;
  /// The compute capabilities with PTX code. Each runs on a GPU with an equal or higher compute capability.
  std::vector<int> ptx_capabilities;

  /// Extracts every option of the form `code=sm_80` or `code=compute_90` from `nvcc_flags`.
  [[nodiscard]] static CompiledArchitectures parse(std::string binary_name, const std::string& nvcc_flags);
  [[nodiscard]] bool supports_capability(int compute_capability) const;
};

/// `gpu_index` is a CUDA device index. Operations are issued to the calling thread's current stream on that device, and
/// memory may be released as soon as the last operation on it has been issued.
class CudaRuntime {
 public:
  using Memory = std::shared_ptr<void>;

  virtual ~CudaRuntime() = default;

  /// list_gpus(), list_architectures() and list_versions() do not create a CUDA context.
  [[nodiscard]] virtual std::vector<GpuProperties> list_gpus() = 0;
  [[nodiscard]] virtual std::vector<CompiledArchitectures> list_architectures() = 0;
  /// Returns (name, version) pairs for the driver and the libraries.
  [[nodiscard]] virtual std::vector<std::pair<std::string, std::string>> list_versions() = 0;

  /// Returns the stream and workspace for kernel launches, and makes `gpu_index` the current device.
  [[nodiscard]] virtual kernels::Cuda get_launch_target(int gpu_index) = 0;
  virtual void synchronize(int gpu_index) = 0;

  [[nodiscard]] virtual Memory allocate(int gpu_index, std::size_t size_bytes) = 0;
  [[nodiscard]] virtual Memory allocate_pinned(int gpu_index, std::size_t size_bytes) = 0;
  /// Returns the peak bytes allocated by tensors and buffers since the previous call, and resets the peak.
  [[nodiscard]] virtual std::size_t take_peak_memory(int gpu_index) = 0;

  /// Copies `host_data` to `target`. The copy is asynchronous if `host_data` is the start of a pinned allocation, which
  /// must then remain unmodified.
  virtual void upload(int gpu_index, void* target, const void* host_data, std::size_t size_bytes) = 0;
  /// Copies `pinned_data` on a second stream, concurrently with the operations already issued. Subsequent operations
  /// wait for the copy.
  [[nodiscard]] virtual Memory upload_concurrently(int gpu_index, const void* pinned_data, std::size_t size_bytes) = 0;
  /// Copies `source` to `host_data` and synchronizes the stream.
  virtual void download(int gpu_index, void* host_data, const void* source, std::size_t size_bytes) = 0;
  /// Starts an asynchronous copy. The returned function waits for this copy, but not for subsequent operations.
  [[nodiscard]] virtual std::function<void()> start_download(int gpu_index, void* pinned_data, const void* source,
                                                             std::size_t size_bytes) = 0;

  /// Returns the LibTorch device string of the tensors that this GPU's kernels can access.
  [[nodiscard]] virtual std::string get_tensor_device(int gpu_index) = 0;
  /// Returns a read-only 1D byte tensor over `memory` that shares ownership of `memory`.
  [[nodiscard]] virtual at::Tensor view_bytes(int gpu_index, const Memory& memory, std::size_t size_bytes) = 0;
};

/// Returns the process-wide runtime: LibTorch's in a CUDA build, and otherwise null. To replace it, assign to the
/// reference before the first Device is constructed.
[[nodiscard]] std::unique_ptr<CudaRuntime>& get_cuda_runtime();

}  // namespace augscope
