#include "compute/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <ranges>
#include <vector>

namespace augscope {
namespace {

constexpr std::size_t kCacheLineBytes = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kMinPooledBytes = -1;  // Pooling would hide buffer overflows from ASan.
#else
constexpr std::size_t kMinPooledBytes = 64 << 10;
#endif
constexpr std::size_t kHugePageBytes = 2 << 20;
constexpr std::size_t kMaxIdleBlocks = 1024;
constexpr std::size_t kMaxExcessBytes = 1 << 30;

struct HostMemoryBlock {
  void* memory;
  std::size_t size_bytes;
};

/// A thread-safe pool of mapped blocks. Used plus idle bytes are limited to the peak usage plus the smaller of the peak
/// usage and 1 GiB.
class HostMemoryPool {
 public:
  HostMemoryBlock acquire_block(std::size_t size_bytes) {
    const std::scoped_lock lock(mutex_);
    // The most recently released block is the most likely to be in the CPU cache.
    const auto blocks_newest_first = idle_blocks_ | std::views::reverse;
    const auto match = std::ranges::find_if(blocks_newest_first, [=](HostMemoryBlock block) {
      return block.size_bytes >= size_bytes && block.size_bytes <= size_bytes + size_bytes / 8;
    });
    HostMemoryBlock block{};
    if (match != blocks_newest_first.end()) {
      block = *match;
      idle_bytes_ -= block.size_bytes;
      idle_blocks_.erase(std::next(match).base());
    } else {
      // Over-allocate by 1/16, so that the block can be reused for a padded copy. Pages that are never accessed use no
      // physical memory.
      size_bytes += size_bytes / 16;
      peak_bytes_ = std::max(peak_bytes_, used_bytes_ + size_bytes);
      while (!idle_blocks_.empty() &&
             (used_bytes_ + size_bytes + idle_bytes_ > peak_bytes_ + std::min(peak_bytes_, kMaxExcessBytes) ||
              idle_blocks_.size() > kMaxIdleBlocks)) {
        evict_oldest_block();
      }
      block = {mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size_bytes};
      if (block.memory == MAP_FAILED) throw std::bad_alloc();
      if (size_bytes >= kHugePageBytes) madvise(block.memory, size_bytes, MADV_HUGEPAGE);
    }
    used_bytes_ += block.size_bytes;
    return block;
  }

  void release_block(HostMemoryBlock block) {
    const std::scoped_lock lock(mutex_);
    used_bytes_ -= block.size_bytes;
    idle_bytes_ += block.size_bytes;
    idle_blocks_.push_back(block);
  }

 private:
  void evict_oldest_block() {
    munmap(idle_blocks_.front().memory, idle_blocks_.front().size_bytes);
    idle_bytes_ -= idle_blocks_.front().size_bytes;
    idle_blocks_.erase(idle_blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<HostMemoryBlock> idle_blocks_;
  std::size_t idle_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace

std::shared_ptr<void> allocate_host_memory(std::size_t size_bytes) {
  if (size_bytes < kMinPooledBytes) {
    constexpr std::align_val_t kAlignment{kCacheLineBytes};
    return {operator new(size_bytes, kAlignment), [](void* memory) { operator delete(memory, kAlignment); }};
  }
  static const auto shared_pool = std::make_shared<HostMemoryPool>();
  const HostMemoryBlock block = shared_pool->acquire_block(size_bytes);
  return {block.memory, [pool = shared_pool, block](void* /*memory*/) { pool->release_block(block); }};
}

}  // namespace augscope
