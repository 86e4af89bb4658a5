// Emulation of cub::WarpReduce. The result is valid only in lane 0. Unlike in CUB, every warp of the block must call
// Reduce().
#pragma once

#include <cuda_runtime.h>

#include <cstring>

namespace cub {

template <class T>
class WarpReduce {
 public:
  struct TempStorage {};
  explicit WarpReduce(TempStorage& /*storage*/) {}

  template <class ReductionOp>
  T Reduce(T value, ReductionOp reduction_op) {
    static T values[1024];
    values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x % 32 != 0) std::memset(static_cast<void*>(&value), 0xFF, sizeof value);
    for (unsigned lane = 1; threadIdx.x % 32 == 0 && lane < 32; ++lane) value = reduction_op(value, values[threadIdx.x + lane]);
    augscope::emulator::path_length = 5;  // Number of shuffle steps.
    return value;
  }
};

}  // namespace cub
