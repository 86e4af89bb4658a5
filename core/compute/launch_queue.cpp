#include "compute/launch_queue.h"

#include <algorithm>

namespace augscope {
namespace {

constexpr std::size_t kSlabBytes = 512 << 10;
constexpr std::size_t kMaxSlabAllocationBytes = 4 << 10;

/// Rounds `size_bytes` up to a multiple of 16, the alignment of the widest vector load.
std::size_t align_size(std::size_t size_bytes) { return (std::max<std::size_t>(size_bytes, 1) + 15) / 16 * 16; }

}  // namespace

LaunchQueue::Memory LaunchQueue::allocate_from_slab(Slab& slab, std::size_t size_bytes) {
  if (slab.used_bytes + size_bytes > slab.capacity_bytes) {
    const std::size_t capacity_bytes = std::max(size_bytes, kSlabBytes);
    slab = {retained_memory_.emplace_back(get_cuda_runtime()->allocate(gpu_index_, capacity_bytes)), capacity_bytes};
  }
  slab.used_bytes += size_bytes;
  return {slab.memory, static_cast<char*>(slab.memory.get()) + slab.used_bytes - size_bytes};
}

LaunchQueue::Memory LaunchQueue::allocate(std::size_t size_bytes) {
  if (size_bytes <= kMaxSlabAllocationBytes) return allocate_from_slab(scratch_slab_, align_size(size_bytes));
  const ScratchBlock* best_block = nullptr;
  for (const ScratchBlock& block : scratch_blocks_) {
    const bool is_suitable_size =
        block.size_bytes >= size_bytes && block.size_bytes <= std::max(4 * size_bytes, kSlabBytes);
    if (is_suitable_size && block.memory.use_count() == 1 &&
        (best_block == nullptr || block.size_bytes < best_block->size_bytes))
      best_block = &block;
  }
  if (best_block != nullptr) return best_block->memory;
  return scratch_blocks_.emplace_back(ScratchBlock{get_cuda_runtime()->allocate(gpu_index_, size_bytes), size_bytes})
      .memory;
}

LaunchQueue::Memory LaunchQueue::stage_upload(const void* host_data, std::size_t size_bytes) {
  const std::size_t aligned_bytes = align_size(size_bytes);
  if (!staged_bytes_.empty() && upload_slab_.used_bytes + aligned_bytes > upload_slab_.capacity_bytes) submit();
  Memory device_memory = allocate_from_slab(upload_slab_, aligned_bytes);
  staged_bytes_.resize(staged_bytes_.size() + aligned_bytes);
  std::copy_n(static_cast<const char*>(host_data), size_bytes,
              staged_bytes_.data() + staged_bytes_.size() - aligned_bytes);
  return device_memory;
}

void LaunchQueue::submit() {
  CudaRuntime& runtime = *get_cuda_runtime();
  if (!staged_bytes_.empty()) {
    const Memory pinned_buffer = runtime.allocate_pinned(gpu_index_, staged_bytes_.size());
    std::ranges::copy(staged_bytes_, static_cast<char*>(pinned_buffer.get()));
    runtime.upload(gpu_index_,
                   static_cast<char*>(upload_slab_.memory.get()) + upload_slab_.used_bytes - staged_bytes_.size(),
                   pinned_buffer.get(), staged_bytes_.size());
    staged_bytes_.clear();
  }
  const kernels::Cuda launch_target = runtime.get_launch_target(gpu_index_);
  for (const Launch& launch : launches_) launch(launch_target);
  launches_.clear();
}

}  // namespace augscope
