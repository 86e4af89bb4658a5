#include "nn/tensors.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <mutex>

#include "compute/host_memory.h"

namespace augscope {
namespace {

/// Pools host memory: every step frees and reallocates the same large blocks, and page faults on new memory are slow.
class PooledAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t size_bytes) override {
    Buffer<void> block = allocate_host_memory(size_bytes + kHeaderBytes);
    char* data = static_cast<char*>(block.get()) + kHeaderBytes;
    std::construct_at(get_owning_buffer(data), std::move(block));
    return {data, data, release_block, at::kCPU};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release_block; }
  void copy_data(void* destination, const void* source, std::size_t size_bytes) const override {
    default_copy_data(destination, source, size_bytes);
  }

 private:
  /// Size of the header at the start of each block, which stores the block's owning Buffer.
  static constexpr std::size_t kHeaderBytes = 64;

  static Buffer<void>* get_owning_buffer(void* data) {
    return reinterpret_cast<Buffer<void>*>(static_cast<char*>(data) - kHeaderBytes);
  }
  static void release_block(void* data) {
    if (data != nullptr) std::exchange(*get_owning_buffer(data), nullptr);
  }
};

}  // namespace

void configure_torch(const Device& device, std::optional<bool> deterministic) {
  // Install the allocator only once, because another thread may be running a network.
  static PooledAllocator allocator;
  static std::once_flag once_flag;
  std::call_once(once_flag, [] { c10::SetCPUAllocator(&allocator, 1); });
  at::set_num_threads(device.get_thread_count());
  static std::atomic<bool> is_deterministic = true;
  if (deterministic) is_deterministic = *deterministic;
  if (!device.is_cuda()) return;
  at::globalContext().setBenchmarkCuDNN(!is_deterministic);
  at::globalContext().setDeterministicCuDNN(is_deterministic);
  // By default cuDNN rounds float32 operands to TF32, which has 10 bits of mantissa.
  at::globalContext().setAllowTF32CuDNN(false);
}

at::ScalarType parse_precision(const std::string& precision_name, const Device& device) {
  return precision_name == "bfloat16"                                                    ? at::kBFloat16
         : precision_name == "float16" || (precision_name == "auto" && device.is_cuda()) ? at::kHalf
                                                                                         : at::kFloat;
}

Tensor view_image_tensor(const Batch& batch, const Device& device) {
  return view_as_tensor(device, batch.image, {batch.size, batch.channels, batch.shape.d, batch.shape.h, batch.shape.w});
}

Tensor view_label_tensor(const Batch& batch, const Device& device) {
  return view_as_tensor(device, batch.labels.voxels, {batch.size, 1, batch.shape.d, batch.shape.h, batch.shape.w});
}

Tensor make_visibility_mask(const Batch& batch, const Device& device) {
  if (std::ranges::none_of(batch.kept, &std::optional<Box>::has_value)) return {};
  const Tensor mask = at::zeros({batch.size, 1, batch.shape.d, batch.shape.h, batch.shape.w},
                                at::dtype<float>().device(get_tensor_device(device)));
  for (int sample_index = 0; sample_index < batch.size; ++sample_index) {
    Tensor visible_region = mask[sample_index][0];
    if (sample_index < std::ssize(batch.kept_masks) && batch.kept_masks[sample_index]) {
      visible_region.copy_(
          view_as_tensor(device, batch.kept_masks[sample_index], {batch.shape.d, batch.shape.h, batch.shape.w}));
      continue;
    }
    for (int axis = 0; batch.kept[sample_index] && axis < 3; ++axis)
      visible_region =
          visible_region.narrow(axis, batch.kept[sample_index]->start[axis], batch.kept[sample_index]->size[axis]);
    visible_region.fill_(1);
  }
  return mask;
}

std::vector<double> to_host_vector(const Tensor& tensor) {
  const Tensor host_tensor = tensor.detach().to(at::kCPU, at::kDouble).contiguous();
  return {host_tensor.data_ptr<double>(), host_tensor.data_ptr<double>() + host_tensor.numel()};
}

}  // namespace augscope
