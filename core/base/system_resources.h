// Queries for the CPU count and the memory available to this process.
#pragma once

namespace augscope {

/// Returns the number of CPUs in the affinity mask of this process, limited by its cgroup CPU quota.
[[nodiscard]] int get_available_thread_count();
/// Returns the physical memory size in bytes, limited by the cgroup memory limit of this process.
[[nodiscard]] double get_available_memory_bytes();
/// Returns the peak resident set size of this process in bytes.
[[nodiscard]] double get_peak_memory_bytes();

}  // namespace augscope
