#include "compute/torch_cuda_runtime.h"

#ifdef AUGSCOPE_CUDA
#include <ATen/Version.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>

#include "base/text.h"

namespace augscope {
namespace {

c10::DeviceIndex to_device_index(int gpu_index) { return static_cast<c10::DeviceIndex>(gpu_index); }

c10::cuda::CUDAStream select_stream(int gpu_index) {
  c10::cuda::set_device(to_device_index(gpu_index));
  return c10::cuda::getCurrentCUDAStream(to_device_index(gpu_index));
}

CudaRuntime::Memory to_shared_memory(at::DataPtr pointer) {
  const auto owner = std::make_shared<at::DataPtr>(std::move(pointer));
  return {owner, owner->get()};
}

/// Prevents LibTorch from reusing the pinned allocation `host_data` until `stream` completes its current operations.
/// Does nothing for pageable memory.
void record_pinned_use(const void* host_data, const c10::cuda::CUDAStream& stream) {
  at::getHostAllocator(at::kCUDA)->record_event(const_cast<void*>(host_data), nullptr, stream.unwrap());
}

std::string format_cuda_version(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

class TorchCudaRuntime final : public CudaRuntime {
 public:
  std::vector<GpuProperties> list_gpus() override {
    std::vector<GpuProperties> gpus;
    for (int gpu_index = 0; gpu_index < c10::cuda::device_count(); ++gpu_index) {
      cudaDeviceProp properties{};
      C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, gpu_index));
      gpus.push_back({properties.name, std::string(properties.uuid.bytes, sizeof properties.uuid.bytes),
                      10 * properties.major + properties.minor, properties.totalGlobalMem});
    }
    return gpus;
  }

  std::vector<CompiledArchitectures> list_architectures() override {
    return {CompiledArchitectures::parse("augscope", AUGSCOPE_CUDA_CODE),
            CompiledArchitectures::parse("LibTorch", at::show_config())};
  }

  std::vector<std::pair<std::string, std::string>> list_versions() override {
    int driver_version = 0;
    C10_CUDA_CHECK(cudaDriverGetVersion(&driver_version));
    const long cudnn_version = at::detail::getCUDAHooks().versionCuDNN();
    return {
        {"driver", "CUDA " + format_cuda_version(driver_version)},
        {"cuda", format_cuda_version(CUDART_VERSION)},
        {"cudnn", fmt::format("{}.{}.{}", cudnn_version / 10000, cudnn_version % 10000 / 100, cudnn_version % 100)}};
  }

  kernels::Cuda get_launch_target(int gpu_index) override {
    thread_local std::map<std::pair<int, cudaStream_t>, Memory> workspaces;
    cudaStream_t stream = select_stream(gpu_index).stream();
    Memory& workspace = workspaces[{gpu_index, stream}];
    if (!workspace) {
      workspace = allocate(gpu_index, sizeof(kernels::Workspace));
      C10_CUDA_CHECK(cudaMemsetAsync(workspace.get(), 0, sizeof(kernels::Workspace), stream));
    }
    return {stream, static_cast<kernels::Workspace*>(workspace.get())};
  }

  void synchronize(int gpu_index) override { select_stream(gpu_index).synchronize(); }

  Memory allocate(int gpu_index, std::size_t size_bytes) override {
    select_device(gpu_index);
    return to_shared_memory(c10::cuda::CUDACachingAllocator::get()->allocate(size_bytes));
  }

  Memory allocate_pinned(int gpu_index, std::size_t size_bytes) override {
    select_device(gpu_index);
    return to_shared_memory(at::getHostAllocator(at::kCUDA)->allocate(size_bytes));
  }

  std::size_t take_peak_memory(int gpu_index) override {
    select_device(gpu_index);
    const auto peak =
        c10::cuda::CUDACachingAllocator::getDeviceStats(to_device_index(gpu_index)).allocated_bytes[0].peak;
    c10::cuda::CUDACachingAllocator::resetPeakStats(to_device_index(gpu_index));
    return peak;
  }

  void upload(int gpu_index, void* target, const void* host_data, std::size_t size_bytes) override {
    const c10::cuda::CUDAStream stream = select_stream(gpu_index);
    C10_CUDA_CHECK(cudaMemcpyAsync(target, host_data, size_bytes, cudaMemcpyHostToDevice, stream));
    record_pinned_use(host_data, stream);
  }

  Memory upload_concurrently(int gpu_index, const void* pinned_data, std::size_t size_bytes) override {
    select_device(gpu_index);
    thread_local std::map<int, c10::cuda::CUDAStream> copy_streams;
    if (!copy_streams.contains(gpu_index))
      copy_streams.emplace(gpu_index, c10::cuda::getStreamFromPool(false, to_device_index(gpu_index)));
    const c10::cuda::CUDAStream compute_stream = select_stream(gpu_index);
    const c10::cuda::CUDAStreamGuard guard(copy_streams.at(gpu_index));
    at::DataPtr target = c10::cuda::CUDACachingAllocator::get()->allocate(size_bytes);
    upload(gpu_index, target.get(), pinned_data, size_bytes);
    at::cuda::CUDAEvent copy_event;
    copy_event.record(copy_streams.at(gpu_index));
    copy_event.block(compute_stream);
    c10::cuda::CUDACachingAllocator::recordStream(target, compute_stream);
    return to_shared_memory(std::move(target));
  }

  void download(int gpu_index, void* host_data, const void* source, std::size_t size_bytes) override {
    c10::cuda::memcpy_and_sync(host_data, source, static_cast<std::int64_t>(size_bytes), cudaMemcpyDeviceToHost,
                               select_stream(gpu_index));
  }

  std::function<void()> start_download(int gpu_index, void* pinned_data, const void* source,
                                       std::size_t size_bytes) override {
    const c10::cuda::CUDAStream stream = select_stream(gpu_index);
    C10_CUDA_CHECK(cudaMemcpyAsync(pinned_data, source, size_bytes, cudaMemcpyDeviceToHost, stream));
    record_pinned_use(pinned_data, stream);
    const auto copy_event = std::make_shared<at::cuda::CUDAEvent>();
    copy_event->record(stream);
    return [copy_event] { copy_event->synchronize(); };
  }

  std::string get_tensor_device(int gpu_index) override { return fmt::format("cuda:{}", gpu_index); }

  at::Tensor view_bytes(int gpu_index, const Memory& memory, std::size_t size_bytes) override {
    return at::from_blob(
        memory.get(), {static_cast<std::int64_t>(size_bytes)}, [memory](void* /*data*/) {},
        at::TensorOptions(at::kByte).device(at::kCUDA, to_device_index(gpu_index)));
  }

 private:
  static void select_device(int gpu_index) {
    c10::cuda::set_device(to_device_index(gpu_index));
    at::globalContext().lazyInitDevice(at::kCUDA);
  }
};

}  // namespace

std::unique_ptr<CudaRuntime> create_torch_cuda_runtime() { return std::make_unique<TorchCudaRuntime>(); }

}  // namespace augscope
#else
std::unique_ptr<augscope::CudaRuntime> augscope::create_torch_cuda_runtime() { return nullptr; }
#endif
