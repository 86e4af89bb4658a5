// CPU implementation of the launchers in launchers.h: OpenMP threads process fixed-size blocks, with a SIMD loop per
// block. The block partition, and therefore every sum, is independent of the thread count.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "compute/launch/instruction_set.h"

#define AUG_LANES _Pragma("omp simd")
#ifdef __clang__
#define AUG_SIMD _Pragma("clang loop vectorize(assume_safety)")
#else
#define AUG_SIMD _Pragma("GCC ivdep")
#endif

namespace augscope::kernels {

using LaunchTarget = Cpu;

namespace cpu {

inline constexpr int kBlockSize = 4096;
/// Below this block count, the OpenMP overhead exceeds the parallel speedup.
inline constexpr int kMinParallelBlockCount = 6;

// `flatten` inlines `body` completely into each wrapper, so it is compiled for that wrapper's instruction set.
template <class Body>
[[gnu::flatten]] void run_baseline(const Body& body, int task_index) {
  body(task_index);
}

#ifdef __x86_64__
template <class Body>
[[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2")]] void run_avx2(const Body& body, int task_index) {
  body(task_index);
}

template <class Body>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,avx512dq,avx2,fma,bmi,bmi2")]] void run_avx512(const Body& body,
                                                                                                      int task_index) {
  body(task_index);
}
#endif

template <class Body>
void run_tasks(int thread_count, int task_count, const Body& body) {
  auto* run_task = &run_baseline<Body>;
#ifdef __x86_64__
  if (get_instruction_set() == InstructionSet::Avx2) run_task = &run_avx2<Body>;
  if (get_instruction_set() == InstructionSet::Avx512) run_task = &run_avx512<Body>;
#endif
  if (thread_count <= 1 || task_count <= 1) {
    for (int task_index = 0; task_index < task_count; ++task_index) run_task(body, task_index);
    return;
  }
#pragma omp parallel for num_threads(thread_count) schedule(static)
  for (int task_index = 0; task_index < task_count; ++task_index) run_task(body, task_index);
}

inline int count_blocks(int element_count, int block_size = kBlockSize) {
  return (element_count + block_size - 1) / block_size;
}
inline int select_thread_count(Cpu launch_target, int block_count) {
  return block_count < kMinParallelBlockCount ? 1 : std::min(launch_target.thread_count, block_count);
}

Moments compute_block_moments(const float* values, int element_count, bool skip_nan);
/// Mixes `values` with output.mix_source in place, if set, and returns their moments if output.moments is set. `begin`
/// is the offset of `values` in the output.
Moments mix_and_reduce_block(const KernelOutput& output, float* values, std::ptrdiff_t begin, int element_count);

/// Calls body(block_index), which returns the block's moments, and merges the moments in block order into
/// `*total_moments` unless `total_moments` is null.
template <class Body>
void run_and_reduce_blocks(Cpu launch_target, int block_count, Moments* total_moments, const Body& body) {
  std::vector<Moments> block_moments(block_count);
  run_tasks(select_thread_count(launch_target, block_count), block_count,
            [&](int block_index) { block_moments[block_index] = body(block_index); });
  if (total_moments == nullptr) return;
  *total_moments = {};
  for (const Moments& partial_moments : block_moments) total_moments->merge(partial_moments);
}

/// Writes sample_voxel_noise(rng_key, begin + i) to values[i] for i < element_count. `values` must have capacity for
/// kBlockSize elements.
void fill_noise(std::uint64_t rng_key, int begin, int element_count, float* values);

inline constexpr int kLaneCount = 16;
/// Increments table[i] for each non-negative i in `bin_indices`. `table` must have table_size + kLaneCount entries, and
/// `bin_indices` must have capacity for `element_count` rounded up to a multiple of kLaneCount.
void add_counts(int* bin_indices, int element_count, int* table, int table_size);
void add_region_contributions(const int* region_indices, const int* values, const std::uint32_t* region_masks,
                              int element_count, RegionMoments* table);

/// Calls body(begin, block_size, thread_table) for each block with a per-thread table, then merges those tables into
/// `table`.
template <class Entry, class Body>
void run_with_thread_tables(Cpu launch_target, int element_count, int table_size, Entry* table, const Body& body) {
  const int block_count = count_blocks(element_count);
  const int thread_count =
      std::max(1, std::min(select_thread_count(launch_target, block_count), element_count / std::max(table_size, 1)));
  std::vector<std::vector<Entry>> thread_tables(thread_count);
  run_tasks(thread_count, thread_count, [&](int thread_index) {
    thread_tables[thread_index].resize(table_size + kLaneCount);
    for (int block_index = block_count * thread_index / thread_count;
         block_index < block_count * (thread_index + 1) / thread_count; ++block_index) {
      body(block_index * kBlockSize, std::min(kBlockSize, element_count - block_index * kBlockSize),
           thread_tables[thread_index].data());
    }
  });
  std::copy_n(thread_tables[0].begin(), table_size, table);
  for (int thread_index = 1; thread_index < thread_count; ++thread_index) {
    for (int i = 0; i < table_size; ++i) merge_entry(table[i], thread_tables[thread_index][i]);
  }
}

}  // namespace cpu

struct Row {
  int z;
  int y;
  int width;

  template <class Functor>
  void for_each(int begin, int end, Functor functor) const {
    AUG_SIMD
    for (int x = begin; x < end; ++x) functor(x);
  }
  template <class Functor>
  void for_each(Functor functor) const {
    for_each(0, width, functor);
  }
  template <class IndexFunctor, class Consumer>
  void for_each_staged(IndexFunctor index_functor, Consumer consumer) const {
    constexpr int kChunkSize = 256;
    alignas(64) std::array<int, kChunkSize> indices;
    for (int begin = 0; begin < width; begin += kChunkSize) {
      const int chunk_size = std::min(kChunkSize, width - begin);
      for_each(0, chunk_size, [&](int i) { indices[i] = index_functor(begin + i); });
      for (int i = 0; i < chunk_size; ++i) consumer(begin + i, indices[i]);
    }
  }
  template <class Functor>
  void for_each_channel(int channel_count, Functor functor) const {
    for (int x = 0; x < width; ++x) for_each(0, channel_count, [&](int channel) { functor(x, channel); });
  }
};

/// CPU implementation of Block: a single thread executes the entire block.
struct Block {
  template <class Functor>
  void for_each(int element_count, Functor functor) const {
    AUG_SIMD
    for (int i = 0; i < element_count; ++i) functor(i);
  }
  template <class T, class Binder>
  void fold_elementwise(int element_count, int step_count, T* results, T initial_value, Binder binder) const {
    std::fill_n(results, element_count, initial_value);
    for (int step = 0; step < step_count; ++step)
      for_each(element_count, [results, functor = binder(step)](int i) { results[i] = functor(results[i], i); });
  }
  void synchronize() const {}
  template <class Functor>
  void run_once(Functor functor) const {
    functor();
  }
  template <class T, class Functor, class BinaryOp>
  [[nodiscard]] T reduce(int element_count, T accumulator, Functor functor, BinaryOp binary_op) const {
    for (int i = 0; i < element_count; ++i) accumulator = binary_op(accumulator, functor(i));
    return accumulator;
  }
  template <class Functor>
  [[nodiscard]] SumTriple compute_sum(int element_count, Functor functor) const {
    alignas(64) double lane_sums[3][cpu::kLaneCount] = {};
    const int grouped_count = element_count - element_count % cpu::kLaneCount;
    for (int group_begin = 0; group_begin < grouped_count; group_begin += cpu::kLaneCount) {
#pragma GCC unroll 1
      AUG_SIMD
      for (int lane = 0; lane < cpu::kLaneCount; ++lane) {
        const SumTriple term = functor(group_begin + lane);
        lane_sums[0][lane] += term.first_sum;
        lane_sums[1][lane] += term.second_sum;
        lane_sums[2][lane] += term.third_sum;
      }
    }
    SumTriple total;
    for (int lane = 0; lane < cpu::kLaneCount; ++lane)
      total = total + SumTriple{lane_sums[0][lane], lane_sums[1][lane], lane_sums[2][lane]};
    for (int i = grouped_count; i < element_count; ++i) total = total + functor(i);
    return total;
  }
  template <class Binder, class Finalizer>
  void compute_task_sums(int task_count, int element_count, Binder binder, Finalizer finalizer) const {
    for (int task_index = 0; task_index < task_count; ++task_index)
      finalizer(task_index, compute_sum(element_count, binder(task_index)));
  }
  template <class Functor, class Visitor>
  int exclusive_scan(int element_count, Functor functor, Visitor visitor) const {  // NOLINT(modernize-use-nodiscard)
    int total = 0;
    for (int i = 0; i < element_count; ++i) {
      const int value = functor(i);
      visitor(i, total, value);
      total += value;
    }
    return total;
  }
  template <class Functor>
  [[nodiscard]] BinPosition find_rank(int bin_count, Functor functor, int rank) const {
    int bin = 0;
    while (bin + 1 < bin_count && rank >= functor(bin)) rank -= functor(bin++);
    return {bin, rank};
  }
};

inline int load_relaxed(int& target) { return std::atomic_ref(target).load(std::memory_order_relaxed); }

/// Atomically sets `target` to min(target, value) and returns the previous value.
inline int fetch_min(int& target, int value) {
  int old_value = load_relaxed(target);
  while (value < old_value &&
         !std::atomic_ref(target).compare_exchange_weak(old_value, value, std::memory_order_relaxed)) {
  }
  return old_value;
}

template <class Functor>
void run_once(Cpu /*launch_target*/, const Functor& functor) {
  functor();
}

template <class Functor>
void for_each_task(Cpu launch_target, int task_count, const Functor& functor) {
  cpu::run_tasks(launch_target.thread_count, task_count, functor);
}

template <class SharedMemory = NoSharedMemory, class Functor>
void for_each_block(Cpu launch_target, int task_count, const Functor& functor) {
  cpu::run_tasks(launch_target.thread_count, task_count, [&](int task_index) {
    alignas(64) SharedMemory shared_memory;
    functor(Block{}, task_index, shared_memory);
  });
}

template <class Functor>
void for_each(Cpu launch_target, int element_count, const Functor& functor) {
  const int block_count = cpu::count_blocks(element_count);
  cpu::run_tasks(cpu::select_thread_count(launch_target, block_count), block_count, [&](int block_index) {
    const auto element_functor = bind_statistics(functor);
    const int end = std::min(element_count, (block_index + 1) * cpu::kBlockSize);
    AUG_SIMD
    for (int i = block_index * cpu::kBlockSize; i < end; ++i) element_functor(i);
  });
}

namespace cpu {

/// Calls block_writer(begin, block_size, values) to write each block of `output`, then mixes and reduces the block.
template <class BlockWriter>
void map_blocks(Cpu launch_target, int element_count, const KernelOutput& output, const BlockWriter& block_writer) {
  if (output.enable_flag != nullptr && *output.enable_flag == 0) return;
  run_and_reduce_blocks(launch_target, count_blocks(element_count), output.moments, [&](int block_index) {
    alignas(64) std::array<float, kBlockSize> scratch_buffer;
    const int begin = block_index * kBlockSize;
    const int block_size = std::min(kBlockSize, element_count - begin);
    float* values = output.data != nullptr ? output.data + begin : scratch_buffer.data();
    block_writer(begin, block_size, values);
    return mix_and_reduce_block(output, values, begin, block_size);
  });
}

}  // namespace cpu

template <class Functor, class Prologue = NoPrologue>
void map_elements(Cpu launch_target, int element_count, const KernelOutput& output, const Functor& functor,
                  const Prologue& prologue = {}) {
  prologue();
  cpu::map_blocks(launch_target, element_count, output, [&](int begin, int block_size, float* values) {
    const auto element_functor = bind_statistics(functor);
    AUG_SIMD
    for (int i = 0; i < block_size; ++i) values[i] = element_functor(begin + i);
  });
}

inline void reduce_moments(Cpu launch_target, int element_count, const float* values, const KernelOutput& output) {
  cpu::run_and_reduce_blocks(launch_target, cpu::count_blocks(element_count), output.moments, [&](int block_index) {
    const int begin = block_index * cpu::kBlockSize;
    return cpu::compute_block_moments(values + begin, std::min(cpu::kBlockSize, element_count - begin),
                                      output.skip_nan);
  });
}

template <class Functor>
void map_noise(Cpu launch_target, int element_count, std::uint64_t rng_key, const KernelOutput& output,
               const Functor& functor) {
  cpu::map_blocks(launch_target, element_count, output, [&](int begin, int block_size, float* values) {
    alignas(64) std::array<float, cpu::kBlockSize> noise;
    cpu::fill_noise(rng_key, begin, block_size, noise.data());
    const Functor element_functor = functor;
    AUG_SIMD
    for (int i = 0; i < block_size; ++i) values[i] = element_functor(begin + i, noise[i]);
  });
}

template <class Functor>
void map_rows(Cpu launch_target, Shape shape, const KernelOutput& output, const Functor& functor) {
  const int row_count = shape.d * shape.h;
  const int rows_per_block = std::max(1, cpu::kBlockSize / shape.w);
  cpu::run_and_reduce_blocks(
      launch_target, cpu::count_blocks(row_count, rows_per_block), output.moments, [&](int block_index) {
        const Functor row_functor = functor;
        const int first_row = block_index * rows_per_block;
        const int block_row_count = std::min(rows_per_block, row_count - first_row);
        const std::ptrdiff_t begin = shape.get_row_offset(0, first_row);
        Row row{first_row / shape.h, first_row % shape.h, shape.w};
        for (int i = 0; i < block_row_count; ++i) {
          row_functor(row, output.data != nullptr ? output.data + shape.get_row_offset(row.z, row.y) : nullptr);
          if (++row.y == shape.h) row = {row.z + 1, 0, shape.w};
        }
        return output.data != nullptr
                   ? cpu::mix_and_reduce_block(output, output.data + begin, begin, block_row_count * shape.w)
                   : Moments{};
      });
}

template <class Functor>
void for_each_row(Cpu launch_target, Shape shape, const Functor& functor) {
  map_rows(launch_target, shape, {}, [functor](Row row, float* /*values*/) { functor(row); });
}

template <class Functor>
void compute_histogram(Cpu launch_target, int element_count, int bin_count, int* table, const Functor& functor) {
  cpu::run_with_thread_tables(launch_target, element_count, bin_count, table,
                              [&](int begin, int block_size, int* thread_table) {
                                alignas(64) std::array<int, cpu::kBlockSize> bin_indices;
                                const auto bin_functor = bind_statistics(functor);
                                AUG_SIMD
                                for (int i = 0; i < block_size; ++i) bin_indices[i] = bin_functor(begin + i);
                                cpu::add_counts(bin_indices.data(), block_size, thread_table, bin_count);
                              });
}

template <class Functor>
void reduce_region_moments(Cpu launch_target, int element_count, int region_count, RegionMoments* table,
                           const Functor& functor) {
  cpu::run_with_thread_tables(launch_target, element_count, region_count, table,
                              [&](int begin, int block_size, RegionMoments* thread_table) {
                                alignas(64) std::array<int, cpu::kBlockSize> region_indices;
                                alignas(64) std::array<int, cpu::kBlockSize> values;
                                alignas(64) std::array<std::uint32_t, cpu::kBlockSize> region_masks;
                                const auto contribution_functor = bind_statistics(functor);
                                AUG_SIMD
                                for (int i = 0; i < block_size; ++i) {
                                  const RegionContribution contribution = contribution_functor(begin + i);
                                  region_indices[i] = contribution.region_mask != 0 ? contribution.region_index : -1;
                                  values[i] = to_fixed_point(contribution.value);
                                  region_masks[i] = contribution.region_mask;
                                }
                                cpu::add_region_contributions(region_indices.data(), values.data(), region_masks.data(),
                                                              block_size, thread_table);
                              });
}

}  // namespace augscope::kernels
