// Emulation of cub::BlockScan.
#pragma once

#include <cub/block/block_reduce.cuh>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };

template <class T, int kBlockThreadCount, BlockScanAlgorithm kAlgorithm>
class BlockScan {
 public:
  struct TempStorage {};
  explicit BlockScan(TempStorage& /*storage*/) {}

  void ExclusiveSum(T value, T& prefix_sum, T& total) {
    static T prefix_sums[kBlockThreadCount + 1];
    prefix_sums[threadIdx.x + 1] = value;
    __syncthreads();
    for (int i = 0; threadIdx.x == 0 && i < kBlockThreadCount; ++i) prefix_sums[i + 1] += prefix_sums[i];
    augscope::emulator::path_length = kCollectivePathLength;
    __syncthreads();
    prefix_sum = prefix_sums[threadIdx.x];
    total = prefix_sums[kBlockThreadCount];
  }
};

}  // namespace cub
