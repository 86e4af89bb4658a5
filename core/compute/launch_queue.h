// Deferred kernel launches on one GPU. Deferring them combines their parameter tables into one upload and allows
// scratch memory to be reused without calling the allocator.
#pragma once

#include "compute/cuda_runtime.h"

namespace augscope {

/// A queue of kernel launches and uploads for one GPU. Not thread-safe. Allocations are ordered by this queue's
/// launches: a released block may be reused by the next launch.
class LaunchQueue {
 public:
  using Memory = CudaRuntime::Memory;
  using Launch = std::function<void(kernels::Cuda)>;

  explicit LaunchQueue(int gpu_index) : gpu_index_(gpu_index) {}

  [[nodiscard]] Memory allocate(std::size_t size_bytes);
  /// Returns device memory that contains a copy of `host_data` by the time the queued launches run.
  [[nodiscard]] Memory stage_upload(const void* host_data, std::size_t size_bytes);
  void enqueue(Launch launch) { launches_.push_back(std::move(launch)); }
  /// Keeps externally allocated `memory` alive for the lifetime of the queue, because pending launches may use it.
  void retain(Memory memory) { retained_memory_.push_back(std::move(memory)); }
  /// Issues the staged upload and the queued launches without synchronizing.
  void submit();

 private:
  struct ScratchBlock {
    Memory memory;
    std::size_t size_bytes;
  };
  /// A block for bump allocation. Its memory is never reused.
  struct Slab {
    Memory memory;
    std::size_t capacity_bytes = 0;
    std::size_t used_bytes = 0;
  };

  [[nodiscard]] Memory allocate_from_slab(Slab& slab, std::size_t size_bytes);

  int gpu_index_;
  std::vector<Launch> launches_;
  std::vector<Memory> retained_memory_;
  std::vector<ScratchBlock> scratch_blocks_;  ///< A block is free if its use_count() is 1.
  Slab scratch_slab_;
  Slab upload_slab_;
  std::vector<char> staged_bytes_;  ///< The trailing bytes of `upload_slab_` that are not yet uploaded.
};

}  // namespace augscope
