// Emulation of cub::BlockReduce. As in CUB, the result is valid only in thread 0, and reuse requires a barrier.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

namespace cub {

/// Path length assigned to a block collective, in basic blocks: 5 shuffle steps plus one step for each of 16 warps.
inline constexpr int kCollectivePathLength = 21;

template <class T, int kBlockThreadCount>
class BlockReduce {
 public:
  struct TempStorage {};
  explicit BlockReduce(TempStorage& /*storage*/) {}

  template <class ReductionOp>
  T Reduce(T value, ReductionOp reduction_op) {
    static T values[kBlockThreadCount];
    values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x != 0) {
      std::memset(static_cast<void*>(&value), 0xFF, sizeof value);
      return value;
    }
    for (int stride = 1; stride < kBlockThreadCount; stride *= 2) {
      for (int i = 0; i < kBlockThreadCount; i += 2 * stride) values[i] = reduction_op(values[i], values[i + stride]);
    }
    augscope::emulator::path_length = kCollectivePathLength;
    return values[0];
  }
};

}  // namespace cub
