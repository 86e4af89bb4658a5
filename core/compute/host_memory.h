#pragma once

#include <memory>

namespace augscope {

/// Returns `size_bytes` of uninitialized, cache-line-aligned memory. Large blocks return to a pool when their last
/// reference is released, because page faults on new memory take longer than most transforms.
[[nodiscard]] std::shared_ptr<void> allocate_host_memory(std::size_t size_bytes);

}  // namespace augscope
