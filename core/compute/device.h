// The CPU or GPU that stores buffers and runs kernels. LibTorch provides CUDA memory and streams, but this header does
// not include it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "compute/launch/kernel_types.h"

namespace augscope {

class LaunchQueue;
struct GpuProperties;

/// Shared ownership of device memory. It may be released as soon as the last kernel that uses it has been launched.
template <class T>
using Buffer = std::shared_ptr<T>;

/// Thrown when a GPU runs out of memory. The message names the operation and a remedy. The device remains usable.
class GpuMemoryError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

class Device {
 public:
  /// Constructs a single-threaded CPU device.
  Device() : thread_count_(1) {}
  /// `name` is auto, cpu, cuda or cuda:N; auto and cuda select the first GPU that this build supports. A `thread_count`
  /// of 0 uses all available threads. Throws InputError if no such GPU is visible, and EnvironmentError if this build
  /// lacks CUDA or does not support the GPU.
  explicit Device(const std::string& name, int thread_count = 0);

  /// Returns the names of the devices that this build supports on this machine, starting with "cpu".
  [[nodiscard]] static std::vector<std::string> list_available();
  /// Returns one message with the reason for each visible GPU that this build does not support.
  [[nodiscard]] static std::vector<std::string> describe_unsupported_gpus();

  [[nodiscard]] bool is_cuda() const { return cuda_index_ >= 0; }
  /// Returns the CUDA device index, or -1 for the CPU.
  [[nodiscard]] int get_cuda_index() const { return cuda_index_; }
  /// Returns the properties of this device's GPU. Requires is_cuda().
  [[nodiscard]] const GpuProperties& get_gpu_properties() const;
  [[nodiscard]] int get_thread_count() const { return thread_count_; }
  [[nodiscard]] std::string get_name() const;
  /// Returns a description of the device, such as "CPU, 8 threads, avx2" or "CUDA device 0, NVIDIA H100".
  [[nodiscard]] std::string get_description() const;
  [[nodiscard]] Device with_single_thread() const;

  /// On a GPU, returns a copy of this device that defers launches and uploads until submit() and reuses scratch memory.
  /// The copy is not thread-safe, and memory that it did not allocate must outlive the next submit(). On the CPU,
  /// returns an unmodified copy.
  [[nodiscard]] Device with_launch_queue() const;
  /// Issues the queued uploads and launches. Downloads and synchronize() call it implicitly.
  void submit() const;
  /// Keeps `memory` alive for the lifetime of the launch queue. Does nothing without a launch queue.
  void retain(const Buffer<void>& memory) const;

  template <class Kernel>
  void run(const Kernel& kernel) const {
    if (is_cuda()) {
      launch([kernel](kernels::Cuda target) { kernel.run(target); });
    } else {
      kernel.run(kernels::Cpu{thread_count_});
    }
  }

  /// Returns uninitialized device memory for `element_count` elements.
  template <class T>
  [[nodiscard]] Buffer<T> allocate(std::ptrdiff_t element_count) const {
    return std::static_pointer_cast<T>(allocate_bytes(element_count * sizeof(T)));
  }

  /// Copies `values` to the device without synchronizing.
  template <class T>
  [[nodiscard]] Buffer<T> upload(const std::vector<T>& values) const {
    return std::static_pointer_cast<T>(
        upload_table(static_cast<const void*>(values.data()), values.size() * sizeof(T)));
  }

  /// Makes `host_data` accessible to this device: returns the same buffer on the CPU, and a copy on a GPU.
  template <class T>
  [[nodiscard]] Buffer<T> from_host(const Buffer<T>& host_data, std::ptrdiff_t element_count) const {
    return is_cuda() && host_data
               ? std::static_pointer_cast<T>(upload_bytes(host_data.get(), element_count * sizeof(T)))
               : host_data;
  }

  /// Returns uninitialized host memory for from_staging(). The memory is pinned if this device is a GPU.
  template <class T>
  [[nodiscard]] Buffer<T> allocate_staging(std::ptrdiff_t element_count) const {
    return std::static_pointer_cast<T>(allocate_staging_bytes(element_count * sizeof(T)));
  }

  /// Makes `staging_buffer` accessible to this device, as from_host() does. A GPU copies it on a second stream,
  /// concurrently with earlier operations. Do not modify `staging_buffer` afterwards.
  template <class T>
  [[nodiscard]] Buffer<T> from_staging(const Buffer<T>& staging_buffer, std::ptrdiff_t element_count) const {
    return is_cuda() && staging_buffer
               ? std::static_pointer_cast<T>(upload_staging(staging_buffer.get(), element_count * sizeof(T)))
               : staging_buffer;
  }

  /// Makes `buffer` accessible to the host: returns the same buffer on the CPU, and a synchronous copy on a GPU.
  template <class T>
  [[nodiscard]] Buffer<T> to_host(const Buffer<T>& buffer, std::ptrdiff_t element_count) const {
    return is_cuda() && buffer ? std::static_pointer_cast<T>(download_bytes(buffer.get(), element_count * sizeof(T)))
                               : buffer;
  }

  /// Starts copying `element_count` elements of `values` to the host. The returned function waits for this copy, but
  /// not for subsequent operations.
  [[nodiscard]] std::function<std::vector<float>()> start_download(const float* values, int element_count) const;

  /// Blocks until all queued and issued operations have completed.
  void synchronize() const;
  /// Returns the peak GPU bytes allocated by buffers and tensors since the previous call, or 0 on the CPU.
  [[nodiscard]] std::size_t take_peak_gpu_memory() const;

  /// Returns function(). If it runs out of GPU memory, throws GpuMemoryError with the text of describe_context(), which
  /// names the operation and a remedy. In nested calls, the innermost context is reported.
  template <class Function, class DescribeContext>
  auto with_memory_context(const Function& function,  // NOLINT(modernize-use-nodiscard)
                           const DescribeContext& describe_context) const {
    try {
      return function();
    } catch (const std::exception& error) {
      if (is_out_of_gpu_memory(error)) throw make_memory_error(describe_context());
      throw;
    }
  }

 private:
  void launch(std::function<void(kernels::Cuda)> launch_function) const;
  [[nodiscard]] Buffer<void> allocate_bytes(std::size_t size_bytes) const;
  [[nodiscard]] Buffer<void> allocate_staging_bytes(std::size_t size_bytes) const;
  [[nodiscard]] Buffer<void> upload_table(const void* host_data, std::size_t size_bytes) const;
  [[nodiscard]] Buffer<void> upload_bytes(const void* host_data, std::size_t size_bytes) const;
  [[nodiscard]] Buffer<void> upload_staging(const void* staging_buffer, std::size_t size_bytes) const;
  [[nodiscard]] Buffer<void> download_bytes(const void* source, std::size_t size_bytes) const;
  [[nodiscard]] bool is_out_of_gpu_memory(const std::exception& error) const;
  [[nodiscard]] GpuMemoryError make_memory_error(const std::string& context) const;

  int cuda_index_ = -1;
  int thread_count_;
  std::shared_ptr<LaunchQueue> queue_;
};

}  // namespace augscope
