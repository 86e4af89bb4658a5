// SIMT emulator that runs the CUDA build of the kernels on the CPU. Linking it replaces the program's CudaRuntime.
//
// The kernels are instrumented with a callback before every load and store and in every basic block. An out-of-bounds
// access, a read of uninitialized memory or an access to host memory aborts the launch with an error. The threads of a
// block are fibers that switch at barriers. The thread order is randomized at each barrier, and the block order at each
// launch.
//
//   AUGSCOPE_EMULATED_GPUS       compute capabilities of the GPUs, such as 70,90 (default: 90)
//   AUGSCOPE_EMULATED_MEMORY_MB  GPU memory capacity (default: 8192)
//   AUGSCOPE_EMULATOR_REPORT     path to which the Statistics are written as JSON at exit
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <typeinfo>

namespace augscope::emulator {

struct KernelStatistics {
  std::string name;  ///< Name of the kernel struct or the launching function.
  std::int64_t launch_count = 0;
  /// Critical path length in basic blocks: the maximum over the threads between consecutive barriers, summed over a
  /// block, then maximized over all blocks and launches.
  std::int64_t max_path_length = 0;
  /// The maximum number of atomic operations on one 32-byte sector of global memory in one launch.
  std::int64_t max_atomics_per_sector = 0;
};

struct Statistics {
  std::int64_t launch_count = 0;  ///< Number of kernel launches and memsets.
  std::int64_t upload_count = 0;
  std::int64_t concurrent_upload_count = 0;
  std::int64_t allocation_count = 0;
  /// Number of host synchronizations that leave the device idle.
  std::int64_t synchronization_count = 0;
  std::int64_t total_path_length = 0;  ///< Sum of the critical path lengths of all launches.
  /// The statistics of every kernel of the program, including kernels that were never launched, keyed by C++ signature.
  std::map<std::string, KernelStatistics> kernels;
};

[[nodiscard]] Statistics get_statistics();
void reset_statistics();

// The declarations below are internal to the emulator.

struct Launch {
  unsigned block_count;
  unsigned thread_count;
  std::size_t shared_bytes;
  KernelStatistics* statistics;
  void (*run_thread)(const void* parameters);
  const void* parameters;
  std::size_t parameter_bytes;
};

/// Locks the mutex that guards the statistics, the allocations and kernel execution.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_device();
[[nodiscard]] Statistics& get_mutable_statistics();
[[nodiscard]] KernelStatistics* register_kernel(const std::type_info& signature);

/// run_kernel() and run_memset() return false on failure; get_last_error() returns the error message.
[[nodiscard]] bool run_kernel(const Launch& launch);
[[nodiscard]] bool run_memset(void* target, int value, std::size_t size_bytes);
[[nodiscard]] const char* get_last_error();

/// Functions called from device code. wait_at_barrier() returns true if `predicate` is true in any thread of the block.
bool wait_at_barrier(bool predicate);
void record_atomic(const void* address);
[[noreturn]] void abort_kernel(const std::string& message);

extern thread_local constinit bool is_in_kernel;
/// Number of basic blocks that the current thread has entered since its last barrier.
extern thread_local constinit std::int64_t path_length;

}  // namespace augscope::emulator
