// CudaRuntime implementation backed by the emulator. All operations are synchronous.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>
#include <sstream>

#include "base/text.h"
#include "compute/cuda_runtime.h"
#include "compute/host_memory.h"
#include "emulator/emulator.h"
#include "emulator/memory.h"

namespace augscope::emulator {
namespace {

void release_memory_with_lock(void* memory) {
  const auto lock = lock_device();
  if (memory != nullptr) release_memory(memory);
}

void* allocate_memory_with_lock(Arena arena, std::size_t size_bytes) {
  const auto lock = lock_device();
  return allocate_memory(arena, size_bytes);
}

void copy_bytes(void* target, const void* source, std::size_t size_bytes, bool is_upload) {
  const auto lock = lock_device();
  if (const char* error_message = check_device_range(is_upload ? target : source, size_bytes, is_upload))
    throw std::runtime_error(
        fmt::format("CUDA error: {} of {} bytes {}", is_upload ? "upload" : "download", size_bytes, error_message));
  const DeviceAccess access_guard;
  std::memcpy(target, source, size_bytes);
}

void increment_counter(std::int64_t Statistics::* counter) {
  const auto lock = lock_device();
  ++(get_mutable_statistics().*counter);
}

std::int64_t get_launch_count() {
  const auto lock = lock_device();
  return get_mutable_statistics().launch_count;
}

class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t size_bytes) override {
    void* memory = allocate_memory_with_lock(Arena::Tensors, size_bytes);
    return {memory, memory, release_memory_with_lock, at::kCPU};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release_memory_with_lock; }
  void copy_data(void* target, const void* source, std::size_t size_bytes) const override {
    default_copy_data(target, source, size_bytes);
  }
};

class EmulatedRuntime final : public CudaRuntime {
 public:
  std::vector<GpuProperties> list_gpus() override {
    const char* capability_list = std::getenv("AUGSCOPE_EMULATED_GPUS");
    std::istringstream capability_stream(capability_list != nullptr ? capability_list : "90");
    std::vector<GpuProperties> gpus;
    for (std::string capability; std::getline(capability_stream, capability, ',');)
      gpus.push_back(
          {"Emulated GPU", fmt::format("emulated-{}", gpus.size()), std::stoi(capability), get_memory_capacity()});
    return gpus;
  }

  std::vector<CompiledArchitectures> list_architectures() override {
    return {CompiledArchitectures::parse("augscope", "code=sm_75;code=sm_80;code=compute_90")};
  }

  std::vector<std::pair<std::string, std::string>> list_versions() override { return {{"driver", "emulator"}}; }

  kernels::Cuda get_launch_target(int /*gpu_index*/) override {
    thread_local const Memory workspace = [] {
      Memory memory(allocate_memory_with_lock(Arena::Buffers, sizeof(kernels::Workspace)), release_memory_with_lock);
      const int zero = 0;
      copy_bytes(memory.get(), &zero, sizeof zero, true);
      return memory;
    }();
    return {nullptr, static_cast<kernels::Workspace*>(workspace.get())};
  }

  void synchronize(int /*gpu_index*/) override { increment_counter(&Statistics::synchronization_count); }

  Memory allocate(int /*gpu_index*/, std::size_t size_bytes) override {
    increment_counter(&Statistics::allocation_count);
    return {allocate_memory_with_lock(Arena::Buffers, size_bytes), release_memory_with_lock};
  }

  Memory allocate_pinned(int /*gpu_index*/, std::size_t size_bytes) override {
    return allocate_host_memory(size_bytes);
  }

  std::size_t take_peak_memory(int /*gpu_index*/) override {
    const auto lock = lock_device();
    return get_and_reset_peak_bytes();
  }

  void upload(int /*gpu_index*/, void* target, const void* host_pointer, std::size_t size_bytes) override {
    increment_counter(&Statistics::upload_count);
    copy_bytes(target, host_pointer, size_bytes, true);
  }

  Memory upload_concurrently(int gpu_index, const void* pinned_pointer, std::size_t size_bytes) override {
    increment_counter(&Statistics::concurrent_upload_count);
    Memory target = allocate(gpu_index, size_bytes);
    copy_bytes(target.get(), pinned_pointer, size_bytes, true);
    return target;
  }

  void download(int gpu_index, void* host_pointer, const void* source, std::size_t size_bytes) override {
    synchronize(gpu_index);
    copy_bytes(host_pointer, source, size_bytes, false);
  }

  /// `pinned_pointer` is filled with 0xFF until the returned function is called, which exposes premature reads.
  std::function<void()> start_download(int gpu_index, void* pinned_pointer, const void* source,
                                       std::size_t size_bytes) override {
    std::vector<char> downloaded_bytes(size_bytes);
    copy_bytes(downloaded_bytes.data(), source, size_bytes, false);
    std::memset(pinned_pointer, 0xFF, size_bytes);
    return [this, gpu_index, pinned_pointer, downloaded_bytes, initial_launch_count = get_launch_count()] {
      if (get_launch_count() == initial_launch_count) synchronize(gpu_index);
      std::memcpy(pinned_pointer, downloaded_bytes.data(), downloaded_bytes.size());
    };
  }

  std::string get_tensor_device(int /*gpu_index*/) override { return "cpu"; }

  at::Tensor view_bytes(int /*gpu_index*/, const Memory& memory, std::size_t size_bytes) override {
    at::Tensor tensor_copy = at::empty({static_cast<std::int64_t>(size_bytes)}, at::kByte);
    copy_bytes(tensor_copy.data_ptr(), memory.get(), size_bytes, false);
    return tensor_copy;
  }
};

[[maybe_unused]] const bool kIsInstalled = [] {
  static TensorAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/2);
  get_cuda_runtime() = std::make_unique<EmulatedRuntime>();
  return true;
}();

}  // namespace
}  // namespace augscope::emulator
