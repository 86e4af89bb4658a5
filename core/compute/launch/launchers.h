// Launchers for the files that define kernels. Each has a CPU and a CUDA implementation with the same semantics.
//
//   run_once(target, f)
//       Calls f() on one thread.
//   for_each_task(target, n, f)
//       Calls f(i) for a small number of expensive or divergent tasks.
//   for_each(target, n, f)
//       Calls f(i) for a large number of inexpensive elements.
//   map_elements(target, n, output, f)
//       Sets output[i] = f(i), then mixes and reduces moments as KernelOutput specifies.
//   map_noise(target, n, key, output, f)
//       Like map_elements, with f(i, sample_voxel_noise(key, i)).
//   reduce_moments(target, n, values, output)
//       Computes only output.moments.
//   for_each_row(target, shape, f)
//       Calls f(row) for each Row.
//   map_rows(target, shape, output, f)
//       Calls f(row, values) to write one output row, then mixes and reduces moments like map_elements.
//   compute_histogram(target, n, bin_count, table, f)
//       Computes the histogram of the bin indices f(i). Negative indices are ignored.
//   reduce_region_moments(target, n, region_count, table, f)
//       Accumulates the RegionContribution f(i) into one RegionMoments per region.
//   for_each_block<S>(target, n, f)
//       Calls f(block, task_index, shared_memory) for each task, with uninitialized shared memory of type S.
//
// for_each, map_elements, compute_histogram and reduce_region_moments also accept a two-step functor: f() loads
// statistics and returns the functor of i.
// map_elements accepts a prologue as its last argument. The prologue runs before any input is read, possibly multiple
// times and concurrently, so it must be idempotent.
//
// Methods of Row:
//
//   row.for_each(g)
//       Calls g(x). A given x is always assigned to the same thread.
//   row.for_each_staged(g, h)
//       Calls h(x, g(x)) in two loops, so that g vectorizes even if h does not.
//   row.for_each_channel(n, g)
//       Calls g(x, channel) for n channels. The assignment of x to threads differs from row.for_each.
//
// Methods of Block. All threads of a block execute f and must make the same sequence of calls:
//
//   block.for_each(n, g)
//       Calls g(i). A given i is always assigned to the same thread. No barrier follows.
//   block.fold_elementwise(n, m, results, initial_value, g)
//       Sets results[i] = initial_value, then results[i] = g(k)(results[i], i) for k in [0, m), with the thread
//       assignment of block.for_each.
//   block.synchronize()
//       Barrier; afterwards each thread sees the writes of all others.
//   block.run_once(g)
//       Calls g() on one thread, between two barriers.
//   block.reduce(n, identity, g, op)
//       Reduces g(i) with the associative operation op and returns the result to every thread.
//   block.compute_sum(n, g)
//       Like block.reduce, for the sum of SumTriple values. Vectorized on the CPU.
//   block.compute_task_sums(m, n, g, h)
//       Calls h(k, sum over i of g(k)(i)) for k in [0, m) in parallel, between two barriers.
//   block.exclusive_scan(n, g, h)
//       Calls h(i, exclusive prefix sum of g at i, g(i)) between two barriers, and returns the total.
//   block.find_rank(n, g, rank)
//       Returns the BinPosition of the item with index `rank` in n bins with counts g(i).
//
// columns.h declares the launchers for channels-last tensors.
#pragma once

#include "compute/launch/scalar_math.h"

namespace augscope::kernels {

/// Contribution of one voxel to reduce_region_moments: `value` is added to region `region_index` + k for each set bit k
/// of `region_mask`.
struct RegionContribution {
  int region_index;  ///< The first region's index; negative if the voxel belongs to no region.
  float value;
  std::uint32_t region_mask = 1;
};

/// Three sums that are accumulated together. Double precision makes the result, once rounded to float, independent of
/// the summation order.
struct SumTriple {
  double first_sum = 0;
  double second_sum = 0;
  double third_sum = 0;

  AUG_HOST_DEVICE SumTriple operator+(const SumTriple& other) const {
    return {first_sum + other.first_sum, second_sum + other.second_sum, third_sum + other.third_sum};
  }
};

/// Result of Block::find_rank. A negative rank maps to the first bin, and a rank beyond the total count to the last
/// bin.
struct BinPosition {
  int bin_index = 0;
  int rank_in_bin = 0;
};

struct NoSharedMemory {};

struct NoPrologue {
  AUG_DEVICE void operator()() const {}
};

AUG_HOST_DEVICE inline int to_fixed_point(float value) {
  return static_cast<int>(saturate(value) * static_cast<float>(RegionMoments::kFixedPointOne));
}

AUG_HOST_DEVICE inline unsigned long long square_fixed_point(int value) {
  const auto value_u64 = static_cast<unsigned long long>(static_cast<std::uint32_t>(value));
  return (value_u64 * value_u64) >> static_cast<unsigned>(RegionMoments::kFractionBits);
}

AUG_HOST_DEVICE inline void merge_entry(int& destination, int source) { destination += source; }

AUG_HOST_DEVICE inline void merge_entry(RegionMoments& destination, const RegionMoments& source) {
  destination.count += source.count;
  destination.sum += source.sum;
  destination.sum_of_squares += source.sum_of_squares;
  destination.max_value = maximum(destination.max_value, source.max_value);
  destination.min_complement = maximum(destination.min_complement, source.min_complement);
}

/// Returns the per-element functor: `functor` itself if it accepts an index, otherwise the result of functor().
template <class Functor>
AUG_DEVICE auto bind_statistics(const Functor& functor) {
  if constexpr (requires { functor(0); }) {
    return functor;
  } else {
    return functor();
  }
}

}  // namespace augscope::kernels

#ifdef __CUDACC__
#include "compute/launch/launchers_cuda.h"
#else
#include "compute/launch/launchers_cpu.h"
#endif
