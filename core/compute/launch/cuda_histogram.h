// CUDA implementation of compute_histogram and reduce_region_moments. Included through launchers.h.
//
// Sums are accumulated at three levels to avoid atomic contention on a constant background: each thread sums runs of
// equal keys in registers, each block sums the runs in shared memory, and only block totals are added to the global
// table. All sums are integers, so the result is independent of the summation order.
#pragma once

#include "compute/launch/cuda_block.h"

namespace augscope::kernels {
namespace gpu {

/// Adds `value` to `target` with two native 32-bit atomics, because a 64-bit atomicAdd in shared memory is a
/// compare-and-swap loop.
__device__ inline void atomic_add_split64(unsigned long long& target, unsigned long long value) {
  auto* words = reinterpret_cast<unsigned*>(&target);
  const auto low_word = static_cast<unsigned>(value);
  const unsigned carry = atomicAdd(words, low_word) + low_word < low_word ? 1 : 0;
  if (const unsigned high_word = static_cast<unsigned>(value >> 32U) + carry; high_word != 0)
    atomicAdd(words + 1, high_word);
}

template <bool kIsSharedMemory>
__device__ void merge_atomically(int& target, int value) {
  atomicAdd(&target, value);
}

template <bool kIsSharedMemory>
__device__ void merge_atomically(RegionMoments& target, const RegionMoments& value) {
  const auto add_atomically = [](unsigned long long& sum, unsigned long long term) {
    if constexpr (kIsSharedMemory) {
      atomic_add_split64(sum, term);
    } else {
      atomicAdd(&sum, term);
    }
  };
  add_atomically(target.count, value.count);
  add_atomically(target.sum, value.sum);
  add_atomically(target.sum_of_squares, value.sum_of_squares);
  atomicMax(&target.max_value, value.max_value);
  atomicMax(&target.min_complement, value.min_complement);
}

/// Contribution of one element: `entry` is added to table[first_index + k] for each set bit k of `index_mask`.
template <class Entry>
struct Contribution {
  int first_index;
  std::uint32_t index_mask;
  Entry entry;
};

__device__ inline Contribution<int> make_contribution(int bin_index) { return {bin_index, bin_index < 0 ? 0U : 1U, 1}; }

__device__ inline Contribution<RegionMoments> make_contribution(const RegionContribution& contribution) {
  const int value = to_fixed_point(contribution.value);
  return {contribution.region_index,
          contribution.region_index < 0 ? 0U : contribution.region_mask,
          {1, static_cast<unsigned long long>(value), square_fixed_point(value), value,
           RegionMoments::kFixedPointOne - value}};
}

/// Layout of a direct-mapped shared-memory cache of a global table. The first index mapped to a slot owns it; colliding
/// indices update the global table directly. For a small table, each slot is replicated per lane to avoid bank
/// conflicts.
struct CacheLayout {
  int slot_count;
  int copy_count;

  template <class Entry>
  static CacheLayout from_table_size(int table_size) {
    constexpr int kMaxSlotCount = (36 << 10) / (sizeof(Entry) + sizeof(int));
    const int slot_count = clip(table_size, 1, kMaxSlotCount);
    return {slot_count, clip(kMaxSlotCount / 2 / slot_count, 1, kWarpSize)};
  }
};

template <class Entry, class Functor>
__global__ void __launch_bounds__(kThreadCount)
    accumulate_table(int element_count, Entry* table, CacheLayout cache_layout, Functor functor) {
  constexpr int kUnowned = -1;
  const int thread_index = get_thread_index();
  const int entry_count = cache_layout.slot_count * cache_layout.copy_count;
  auto* entries = get_shared_memory<Entry>();
  int* slot_owners = get_shared_memory<int>(sizeof(Entry) * entry_count);
  for (int i = thread_index; i < entry_count; i += kThreadCount) entries[i] = Entry{};
  for (int i = thread_index; i < cache_layout.slot_count; i += kThreadCount) slot_owners[i] = kUnowned;
  __syncthreads();

  const int copy_index = thread_index % cache_layout.copy_count;
  const auto flush_run = [&](const Contribution<Entry>& run_contribution) {
    for (unsigned remaining_mask = run_contribution.index_mask; remaining_mask != 0;
         remaining_mask &= remaining_mask - 1) {
      const int table_index = run_contribution.first_index + __ffs(static_cast<int>(remaining_mask)) - 1;
      const int slot_index =
          table_index < cache_layout.slot_count ? table_index : table_index % cache_layout.slot_count;
      int owner_index = load_relaxed(slot_owners[slot_index]);
      if (owner_index == kUnowned) owner_index = atomicCAS(slot_owners + slot_index, kUnowned, table_index);
      if (owner_index == kUnowned || owner_index == table_index) {
        merge_atomically<true>(entries[slot_index * cache_layout.copy_count + copy_index], run_contribution.entry);
      } else {
        merge_atomically<false>(table[table_index], run_contribution.entry);
      }
    }
  };
  // Each block processes a contiguous chunk, which typically contains few distinct regions.
  const auto element_functor = bind_statistics(functor);
  const int chunk_size = ((element_count - 1) / get_block_count() / kThreadCount + 1) * kThreadCount;
  const int end = minimum(element_count, (get_block_index() + 1) * chunk_size);
  Contribution<Entry> run_contribution{};
  for (int i = get_block_index() * chunk_size + thread_index; i < end; i += kThreadCount) {
    const Contribution<Entry> contribution = make_contribution(element_functor(i));
    if (contribution.index_mask == 0) continue;
    if (contribution.first_index == run_contribution.first_index &&
        contribution.index_mask == run_contribution.index_mask) {
      merge_entry(run_contribution.entry, contribution.entry);
    } else {
      flush_run(run_contribution);
      run_contribution = contribution;
    }
  }
  flush_run(run_contribution);
  __syncthreads();

  for (int slot_index = thread_index; slot_index < cache_layout.slot_count; slot_index += kThreadCount) {
    if (slot_owners[slot_index] == kUnowned) continue;
    Entry total{};
    for (int k = 0; k < cache_layout.copy_count; ++k)
      merge_entry(total, entries[slot_index * cache_layout.copy_count + k]);
    merge_atomically<false>(table[slot_owners[slot_index]], total);
  }
}

template <class Entry, class Functor>
void launch_accumulate(Cuda launch_target, int element_count, int table_size, Entry* table, const Functor& functor) {
  const CacheLayout cache_layout = CacheLayout::from_table_size<Entry>(table_size);
  const std::size_t shared_bytes = cache_layout.slot_count * (sizeof(Entry) * cache_layout.copy_count + sizeof(int));
  check_status(cudaMemsetAsync(table, 0, sizeof(Entry) * table_size, get_stream(launch_target)));
  launch(launch_target, {count_blocks(element_count, 8 * kThreadCount, 512), kThreadCount, shared_bytes},
         accumulate_table<Entry, Functor>, element_count, table, cache_layout, functor);
}

}  // namespace gpu

template <class Functor>
void compute_histogram(Cuda launch_target, int element_count, int bin_count, int* table, const Functor& functor) {
  gpu::launch_accumulate(launch_target, element_count, bin_count, table, functor);
}

template <class Functor>
void reduce_region_moments(Cuda launch_target, int element_count, int region_count, RegionMoments* table,
                           const Functor& functor) {
  gpu::launch_accumulate(launch_target, element_count, region_count, table, functor);
}

}  // namespace augscope::kernels
