#include "compute/device.h"

#include <algorithm>

#include "base/error.h"
#include "base/system_resources.h"
#include "base/text.h"
#include "compute/gpu_inventory.h"
#include "compute/host_memory.h"
#include "compute/launch/instruction_set.h"
#include "compute/launch_queue.h"

namespace augscope {
namespace {

int get_default_thread_count() {
  static const int thread_count = get_available_thread_count();
  return thread_count;
}

/// Returns the index of the GPU that `device_name` selects, or -1 if it selects no GPU.
int find_gpu_index(const std::string& device_name) {
  const std::vector<VisibleGpu>& gpus = list_visible_gpus();
  for (int gpu_index = 0; gpu_index < std::ssize(gpus); ++gpu_index) {
    const bool accepts_any_gpu = device_name == "auto" || device_name == "cuda";
    if (accepts_any_gpu ? gpus[gpu_index].incompatibility_reason.empty()
                        : device_name == fmt::format("cuda:{}", gpu_index))
      return gpu_index;
  }
  return device_name == "cuda" && !gpus.empty() ? 0 : -1;
}

}  // namespace

Device::Device(const std::string& name, int thread_count)
    : thread_count_(thread_count > 0 ? thread_count : get_default_thread_count()) {
  if (name == "cpu") return;
  cuda_index_ = find_gpu_index(name);
  const std::string cause = is_cuda()            ? list_visible_gpus()[cuda_index_].incompatibility_reason
                            : name == "auto"     ? ""
                            : get_cuda_runtime() ? "no such CUDA device is visible"
                                                 : "this build has no CUDA support";
  if (cause.empty()) return;
  const std::string message =
      fmt::format("cannot use {}: {}. Available: {}", quote_text(name), cause, join(list_available()));
  if (is_cuda() || !get_cuda_runtime()) throw EnvironmentError(message);
  throw InputError(message);
}

std::vector<std::string> Device::list_available() {
  std::vector<std::string> device_names{"cpu"};
  for (int gpu_index = 0; const VisibleGpu& gpu : list_visible_gpus()) {
    if (gpu.incompatibility_reason.empty()) device_names.push_back(fmt::format("cuda:{}", gpu_index));
    ++gpu_index;
  }
  return device_names;
}

std::vector<std::string> Device::describe_unsupported_gpus() {
  std::vector<std::string> reasons;
  for (const VisibleGpu& gpu : list_visible_gpus()) {
    if (!gpu.incompatibility_reason.empty()) reasons.push_back(gpu.incompatibility_reason);
  }
  return reasons;
}

const GpuProperties& Device::get_gpu_properties() const { return list_visible_gpus().at(cuda_index_).properties; }

std::string Device::get_name() const { return is_cuda() ? fmt::format("cuda:{}", cuda_index_) : "cpu"; }

std::string Device::get_description() const {
  if (is_cuda()) return fmt::format("CUDA device {}, {}", cuda_index_, get_gpu_properties().name);
  return fmt::format("CPU, {} {}, {}", thread_count_, thread_count_ == 1 ? "thread" : "threads",
                     kernels::get_instruction_set_name());
}

Device Device::with_single_thread() const {
  Device device_copy = *this;
  device_copy.thread_count_ = 1;
  return device_copy;
}

Device Device::with_launch_queue() const {
  Device device_copy = *this;
  if (is_cuda() && !queue_) device_copy.queue_ = std::make_shared<LaunchQueue>(cuda_index_);
  return device_copy;
}

void Device::submit() const {
  if (queue_) queue_->submit();
}

void Device::retain(const Buffer<void>& memory) const {
  if (queue_) queue_->retain(memory);
}

void Device::launch(std::function<void(kernels::Cuda)> launch_function) const {
  if (queue_) {
    queue_->enqueue(std::move(launch_function));
  } else {
    launch_function(get_cuda_runtime()->get_launch_target(cuda_index_));
  }
}

Buffer<void> Device::allocate_bytes(std::size_t size_bytes) const {
  return queue_      ? queue_->allocate(size_bytes)
         : is_cuda() ? get_cuda_runtime()->allocate(cuda_index_, size_bytes)
                     : allocate_host_memory(size_bytes);
}

Buffer<void> Device::allocate_staging_bytes(std::size_t size_bytes) const {
  return is_cuda() ? get_cuda_runtime()->allocate_pinned(cuda_index_, size_bytes) : allocate_host_memory(size_bytes);
}

Buffer<void> Device::upload_table(const void* host_data, std::size_t size_bytes) const {
  if (queue_) return queue_->stage_upload(host_data, size_bytes);
  Buffer<void> staging_buffer = allocate_staging_bytes(size_bytes);
  std::copy_n(static_cast<const char*>(host_data), size_bytes, static_cast<char*>(staging_buffer.get()));
  return is_cuda() ? upload_bytes(staging_buffer.get(), size_bytes) : staging_buffer;
}

Buffer<void> Device::upload_bytes(const void* host_data, std::size_t size_bytes) const {
  Buffer<void> device_buffer = allocate_bytes(size_bytes);
  submit();
  get_cuda_runtime()->upload(cuda_index_, device_buffer.get(), host_data, size_bytes);
  return device_buffer;
}

Buffer<void> Device::upload_staging(const void* staging_buffer, std::size_t size_bytes) const {
  Buffer<void> device_buffer = get_cuda_runtime()->upload_concurrently(cuda_index_, staging_buffer, size_bytes);
  retain(device_buffer);
  return device_buffer;
}

Buffer<void> Device::download_bytes(const void* source, std::size_t size_bytes) const {
  Buffer<void> host_buffer = allocate_host_memory(size_bytes);
  submit();
  get_cuda_runtime()->download(cuda_index_, host_buffer.get(), source, size_bytes);
  return host_buffer;
}

std::function<std::vector<float>()> Device::start_download(const float* values, int element_count) const {
  if (!is_cuda()) return [host_values = std::vector(values, values + element_count)] { return host_values; };
  const Buffer<float> pinned_buffer = allocate_staging<float>(element_count);
  submit();
  return [=, wait_for_copy = get_cuda_runtime()->start_download(cuda_index_, pinned_buffer.get(), values,
                                                                element_count * sizeof(float))] {
    wait_for_copy();
    return std::vector(pinned_buffer.get(), pinned_buffer.get() + element_count);
  };
}

void Device::synchronize() const {
  submit();
  if (is_cuda()) get_cuda_runtime()->synchronize(cuda_index_);
}

std::size_t Device::take_peak_gpu_memory() const {
  return is_cuda() ? get_cuda_runtime()->take_peak_memory(cuda_index_) : 0;
}

// LibTorch's allocator, the driver, cuDNN, cuBLAS and cuFFT throw different exception types, so an out-of-memory error
// is identified by its message.
bool Device::is_out_of_gpu_memory(const std::exception& error) const {
  const std::string_view message = error.what();
  const auto message_contains = [&](std::string_view substring) {
    return message.find(substring) != std::string_view::npos;
  };
  return is_cuda() && dynamic_cast<const Error*>(&error) == nullptr &&
         (message_contains("out of memory") || message_contains("ALLOC_FAILED") ||
          message_contains("ALLOCATION_FAILED"));
}

GpuMemoryError Device::make_memory_error(const std::string& context) const {
  const GpuProperties& gpu_properties = get_gpu_properties();
  return GpuMemoryError{fmt::format("{} ({}, {} GiB) ran out of memory {}", get_name(), gpu_properties.name,
                                    format_number(static_cast<double>(gpu_properties.memory_bytes) / (1 << 30)),
                                    context)};
}

}  // namespace augscope
