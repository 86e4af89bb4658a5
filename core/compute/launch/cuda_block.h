// Common code of the CUDA launchers: kernel launch and the CUDA implementations of Row and Block. Included through
// launchers.h.
#pragma once

#include <cuda_runtime.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <stdexcept>
#include <string>

namespace augscope::kernels {
namespace gpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kThreadCount = 256;
/// The number of CUDA threads that execute one Block.
inline constexpr int kCooperativeThreadCount = 512;
inline constexpr int kMaxBlockCount = 2048;

/// Dynamic shared memory. Block uses the first kBroadcastBytes bytes to broadcast results.
extern __shared__ __align__(16) unsigned char shared_memory[];
inline constexpr int kBroadcastBytes = sizeof(SumTriple) * kCooperativeThreadCount / kWarpSize;

template <class T>
__device__ T* get_shared_memory(std::size_t byte_offset = 0) {
  return reinterpret_cast<T*>(shared_memory + byte_offset);
}

inline void check_status(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

inline cudaStream_t get_stream(Cuda launch_target) { return static_cast<cudaStream_t>(launch_target.stream); }

inline int count_blocks(long long item_count, int items_per_block, int max_count = kMaxBlockCount) {
  return static_cast<int>(clip<long long>((item_count + items_per_block - 1) / items_per_block, 1, max_count));
}

struct LaunchConfig {
  int block_count;
  int thread_count = kThreadCount;
  std::size_t shared_bytes = 0;
};

template <class... Arguments>
void launch(Cuda launch_target, LaunchConfig launch_config, void (*kernel)(Arguments...), Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(launch_config.block_count);
  config.blockDim = dim3(launch_config.thread_count);
  config.dynamicSmemBytes = launch_config.shared_bytes;
  config.stream = get_stream(launch_target);
  check_status(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ inline int get_thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int get_block_index() { return static_cast<int>(blockIdx.x); }
__device__ inline int get_block_count() { return static_cast<int>(gridDim.x); }

/// Reduces `value` over the block with `binary_op`. The result is valid only in thread 0. Consecutive calls must be
/// separated by a barrier.
template <int kBlockThreadCount, class T, class BinaryOp>
__device__ T reduce_block(const T& value, BinaryOp binary_op) {
  using Reduce = cub::BlockReduce<T, kBlockThreadCount>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Reduce(value, binary_op);
}

}  // namespace gpu

// The inline namespace gives these symbols distinct mangled names, so the linker does not merge them with the CPU
// implementations.
inline namespace cuda_backend {

/// One warp processes a row; lane k processes the columns x with x % kWarpSize == k.
struct Row {
  int z;
  int y;
  int width;

  template <class Functor>
  __device__ void for_each(int begin, int end, Functor functor) const {
    const int lane_offset = (gpu::get_thread_index() - begin) & (gpu::kWarpSize - 1);
    for (int x = begin + lane_offset; x < end; x += gpu::kWarpSize) functor(x);
  }
  template <class Functor>
  __device__ void for_each(Functor functor) const {
    for_each(0, width, functor);
  }
  template <class IndexFunctor, class Consumer>
  __device__ void for_each_staged(IndexFunctor index_functor, Consumer consumer) const {
    for_each([&](int x) { consumer(x, index_functor(x)); });
  }
  template <class Functor>
  __device__ void for_each_channel(int channel_count, Functor functor) const {
    for_each(0, width * channel_count, [&](int i) { functor(i / channel_count, i % channel_count); });
  }
};

struct Block {
  static constexpr int kBlockThreadCount = gpu::kCooperativeThreadCount;

  template <class Functor>
  __device__ void for_each(int element_count, Functor functor) const {
    for (int i = gpu::get_thread_index(); i < element_count; i += kBlockThreadCount) functor(i);
  }
  template <class T, class Binder>
  __device__ void fold_elementwise(int element_count, int step_count, T* results, T initial_value,
                                   Binder binder) const {
    for_each(element_count, [&](int i) {
      T result = initial_value;
      for (int step = 0; step < step_count; ++step) result = binder(step)(result, i);
      results[i] = result;
    });
  }
  __device__ void synchronize() const { __syncthreads(); }
  template <class Functor>
  __device__ void run_once(Functor functor) const {
    __syncthreads();
    if (gpu::get_thread_index() == 0) functor();
    __syncthreads();
  }
  template <class T, class Functor, class BinaryOp>
  [[nodiscard]] __device__ T reduce(int element_count, T accumulator, Functor functor, BinaryOp binary_op) const {
    for_each(element_count, [&](int i) { accumulator = binary_op(accumulator, functor(i)); });
    return all_reduce_threads(accumulator, binary_op);
  }
  template <class Functor>
  [[nodiscard]] __device__ SumTriple compute_sum(int element_count, Functor functor) const {
    return reduce(element_count, SumTriple{}, functor, [](const SumTriple& a, const SumTriple& b) { return a + b; });
  }
  /// Distributes the tasks over the warps of the block.
  template <class Binder, class Finalizer>
  __device__ void compute_task_sums(int task_count, int element_count, Binder binder, Finalizer finalizer) const {
    constexpr int kWarpCount = kBlockThreadCount / gpu::kWarpSize;
    using Reduce = cub::WarpReduce<SumTriple>;
    __shared__ Reduce::TempStorage storage[kWarpCount];
    const int thread_index = gpu::get_thread_index();
    const int warp_index = thread_index / gpu::kWarpSize;
    const int warps_per_task = maximum(1, kWarpCount / task_count);
    const int threads_per_task = warps_per_task * gpu::kWarpSize;
    auto* warp_sums = gpu::get_shared_memory<SumTriple>();
    __syncthreads();
    for (int first_task_index = 0; first_task_index < task_count; first_task_index += kWarpCount) {
      SumTriple total;
      if (const int task_index = first_task_index + warp_index / warps_per_task; task_index < task_count) {
        const auto functor = binder(task_index);
        for (int i = thread_index % threads_per_task; i < element_count; i += threads_per_task)
          total = total + functor(i);
      }
      total = Reduce(storage[warp_index]).Reduce(total, [](const SumTriple& a, const SumTriple& b) { return a + b; });
      if (thread_index % gpu::kWarpSize == 0) warp_sums[warp_index] = total;
      __syncthreads();
      if (thread_index < kWarpCount && first_task_index + thread_index < task_count) {
        SumTriple task_total;
        for (int k = 0; k < warps_per_task; ++k) task_total = task_total + warp_sums[thread_index * warps_per_task + k];
        finalizer(first_task_index + thread_index, task_total);
      }
      __syncthreads();
    }
  }
  /// Each thread processes a contiguous chunk, so one cub::BlockScan call handles any `element_count`.
  template <class Functor, class Visitor>
  __device__ int exclusive_scan(int element_count, Functor functor,  // NOLINT(modernize-use-nodiscard)
                                Visitor visitor) const {
    using Scan = cub::BlockScan<int, kBlockThreadCount, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage storage;
    const int chunk_size = (element_count + kBlockThreadCount - 1) / kBlockThreadCount;
    const int begin = minimum(element_count, gpu::get_thread_index() * chunk_size);
    const int end = minimum(element_count, begin + chunk_size);
    __syncthreads();
    int chunk_sum = 0;
    for (int i = begin; i < end; ++i) chunk_sum += functor(i);
    int prefix_sum = 0;
    int total = 0;
    Scan(storage).ExclusiveSum(chunk_sum, prefix_sum, total);
    for (int i = begin; i < end; ++i) {
      const int value = functor(i);
      visitor(i, prefix_sum, value);
      prefix_sum += value;
    }
    __syncthreads();
    return total;
  }
  template <class Functor>
  [[nodiscard]] __device__ BinPosition find_rank(int bin_count, Functor functor, int rank) const {
    BinPosition preceding_bins;  // Number and total count of the bins that end at or before `rank`.
    exclusive_scan(bin_count - 1, functor, [&](int /*bin*/, int prefix_sum, int value) {
      if (prefix_sum + value <= rank)
        preceding_bins = {preceding_bins.bin_index + 1, preceding_bins.rank_in_bin + value};
    });
    preceding_bins = all_reduce_threads(preceding_bins, [](const BinPosition& a, const BinPosition& b) {
      return BinPosition{a.bin_index + b.bin_index, a.rank_in_bin + b.rank_in_bin};
    });
    return {preceding_bins.bin_index, rank - preceding_bins.rank_in_bin};
  }

 private:
  template <class T, class BinaryOp>
  [[nodiscard]] __device__ T all_reduce_threads(const T& value, BinaryOp binary_op) const {
    static_assert(sizeof(T) <= gpu::kBroadcastBytes);
    const T total = gpu::reduce_block<kBlockThreadCount>(value, binary_op);
    run_once([&] { *gpu::get_shared_memory<T>() = total; });
    return *gpu::get_shared_memory<T>();
  }
};

__device__ inline int load_relaxed(int& target) { return *static_cast<volatile int*>(&target); }
__device__ inline int fetch_min(int& target, int value) { return atomicMin(&target, value); }

}  // namespace cuda_backend
}  // namespace augscope::kernels
