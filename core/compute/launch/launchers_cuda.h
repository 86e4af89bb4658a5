// CUDA implementation of the launchers in launchers.h. No launcher allocates memory or synchronizes with the device.
// Grid sizes depend only on the element count and atomics add only integers, so results are bitwise reproducible.
#pragma once

#include "compute/launch/cuda_block.h"
#include "compute/launch/cuda_histogram.h"
#include "compute/launch/philox.h"

#define AUG_LANES AUG_UNROLL

namespace augscope::kernels {

using LaunchTarget = Cuda;

namespace gpu {

/// Number of values that a map_elements thread computes before the first store, so that their loads overlap.
inline constexpr int kMapUnrollFactor = 4;
inline constexpr int kRowsPerBlock = kThreadCount / kWarpSize;

/// Mixes `value` with output.mix_source[index] if set, accumulates the result into `moments`, and returns it.
__device__ inline float mix_and_accumulate(const KernelOutput& output, std::ptrdiff_t index, float value,
                                           Moments& moments) {
  if (output.mix_source != nullptr)
    value = output.mix_weight * output.mix_source[index] + (1 - output.mix_weight) * value;
  if (output.moments != nullptr && !(output.skip_nan && isnan(value)))
    moments.merge({1, value, double{value} * value, value, value});
  return value;
}

/// Reduces `thread_moments` over the grid into `*result`. The last block to finish merges the moments of all blocks in
/// a fixed order.
__device__ inline void store_moments(const Moments& thread_moments, Workspace* workspace, Moments* result) {
  const auto merge_moments = [](Moments a, const Moments& b) {
    a.merge(b);
    return a;
  };
  const Moments block_moments = reduce_block<kThreadCount>(thread_moments, merge_moments);
  bool is_last_block = false;
  if (get_thread_index() == 0) {
    workspace->block_moments[get_block_index()] = block_moments;
    __threadfence();
    is_last_block = atomicAdd(&workspace->finished_block_count, 1) == get_block_count() - 1;
    __threadfence();
  }
  if (__syncthreads_or(is_last_block ? 1 : 0) == 0) return;
  Moments total_moments;
  for (int block_index = get_thread_index(); block_index < get_block_count(); block_index += kThreadCount) {
    // Volatile loads bypass this multiprocessor's L1 cache.
    const volatile Moments& partial_moments = workspace->block_moments[block_index];
    total_moments.merge({partial_moments.count, partial_moments.sum, partial_moments.sum_of_squares,
                         partial_moments.min, partial_moments.max});
  }
  total_moments = reduce_block<kThreadCount>(total_moments, merge_moments);
  if (get_thread_index() != 0) return;
  *result = total_moments;
  workspace->finished_block_count = 0;
}

template <class Functor>
__global__ void run_once(Functor functor) {
  functor();
}

template <class Functor>
__global__ void __launch_bounds__(kThreadCount) for_each(int element_count, Functor functor) {
  const auto element_functor = bind_statistics(functor);
  for (int i = get_block_index() * kThreadCount + get_thread_index(); i < element_count;
       i += get_block_count() * kThreadCount)
    element_functor(i);
}

template <class SharedMemory, class Functor>
__global__ void __launch_bounds__(kCooperativeThreadCount, 1) for_each_block(Functor functor) {
  functor(Block{}, get_block_index(), *get_shared_memory<SharedMemory>(kBroadcastBytes));
}

template <class Functor, class Prologue>
__global__ void __launch_bounds__(kThreadCount)
    map_elements(int element_count, KernelOutput output, Workspace* workspace, Functor functor, Prologue prologue) {
  if constexpr (!std::is_same_v<Prologue, NoPrologue>) Block{}.run_once(prologue);
  if (output.enable_flag != nullptr && *output.enable_flag == 0) return;
  constexpr int kTileSize = kMapUnrollFactor * kThreadCount;
  const auto compute_value = bind_statistics(functor);
  Moments moments;
  for (int first_index = get_block_index() * kTileSize + get_thread_index(); first_index < element_count;
       first_index += get_block_count() * kTileSize) {
    float values[kMapUnrollFactor];
    AUG_UNROLL
    for (int k = 0; k < kMapUnrollFactor; ++k) {
      const int i = first_index + k * kThreadCount;
      values[k] = i < element_count ? compute_value(i) : 0.0F;
    }
    AUG_UNROLL
    for (int k = 0; k < kMapUnrollFactor; ++k) {
      const int i = first_index + k * kThreadCount;
      if (i >= element_count) continue;
      const float value = mix_and_accumulate(output, i, values[k], moments);
      if (output.data != nullptr) output.data[i] = value;
    }
  }
  if (output.moments != nullptr) store_moments(moments, workspace, output.moments);
}

template <class Visitor>
__device__ void visit_rows(Shape shape, Visitor visitor) {
  for (int row_index = get_block_index() * kRowsPerBlock + get_thread_index() / kWarpSize;
       row_index < shape.d * shape.h; row_index += get_block_count() * kRowsPerBlock) {
    visitor(Row{row_index / shape.h, row_index % shape.h, shape.w});
  }
}

template <class Functor>
__global__ void __launch_bounds__(kThreadCount) for_each_row(Shape shape, Functor functor) {
  visit_rows(shape, [&](Row row) { functor(row); });
}

template <class Functor>
__global__ void __launch_bounds__(kThreadCount)
    map_rows(Shape shape, KernelOutput output, Workspace* workspace, Functor functor) {
  Moments moments;
  visit_rows(shape, [&](Row row) {
    const std::ptrdiff_t begin = shape.get_row_offset(row.z, row.y);
    functor(row, output.data + begin);
    if (output.moments == nullptr && output.mix_source == nullptr) return;
    row.for_each([&](int x) {
      const float value = mix_and_accumulate(output, begin + x, output.data[begin + x], moments);
      if (output.mix_source != nullptr) output.data[begin + x] = value;
    });
  });
  if (output.moments != nullptr) store_moments(moments, workspace, output.moments);
}

struct LoadValue {
  const float* data;
  __device__ float operator()(int i) const { return data[i]; }
};

template <class Functor>
struct NoiseFunctor {
  std::uint64_t rng_key;
  Functor functor;
  __device__ float operator()(int i) const { return functor(i, sample_voxel_noise(rng_key, i)); }
};

}  // namespace gpu

template <class Functor>
void run_once(Cuda launch_target, const Functor& functor) {
  gpu::launch(launch_target, {1, 1}, gpu::run_once<Functor>, functor);
}

template <class Functor>
void for_each(Cuda launch_target, int element_count, const Functor& functor) {
  gpu::launch(launch_target, {gpu::count_blocks(element_count, gpu::kThreadCount)}, gpu::for_each<Functor>,
              element_count, functor);
}

template <class Functor>
void for_each_task(Cuda launch_target, int task_count, const Functor& functor) {
  for_each(launch_target, task_count, functor);
}

template <class SharedMemory = NoSharedMemory, class Functor>
void for_each_block(Cuda launch_target, int task_count, const Functor& functor) {
  if (task_count == 0) return;
  gpu::launch(launch_target, {task_count, gpu::kCooperativeThreadCount, gpu::kBroadcastBytes + sizeof(SharedMemory)},
              gpu::for_each_block<SharedMemory, Functor>, functor);
}

template <class Functor, class Prologue = NoPrologue>
void map_elements(Cuda launch_target, int element_count, const KernelOutput& output, const Functor& functor,
                  const Prologue& prologue = {}) {
  const int block_count =
      gpu::count_blocks(element_count, gpu::kMapUnrollFactor * gpu::kThreadCount, Workspace::kMaxMapBlocks);
  gpu::launch(launch_target, {block_count}, gpu::map_elements<Functor, Prologue>, element_count, output,
              launch_target.workspace, functor, prologue);
}

inline void reduce_moments(Cuda launch_target, int element_count, const float* values, const KernelOutput& output) {
  map_elements(launch_target, element_count, output, gpu::LoadValue{values});
}

template <class Functor>
void map_noise(Cuda launch_target, int element_count, std::uint64_t rng_key, const KernelOutput& output,
               const Functor& functor) {
  map_elements(launch_target, element_count, output, gpu::NoiseFunctor<Functor>{rng_key, functor});
}

template <class Functor>
void for_each_row(Cuda launch_target, Shape shape, const Functor& functor) {
  gpu::launch(launch_target, {gpu::count_blocks(1LL * shape.d * shape.h, gpu::kRowsPerBlock)},
              gpu::for_each_row<Functor>, shape, functor);
}

template <class Functor>
void map_rows(Cuda launch_target, Shape shape, const KernelOutput& output, const Functor& functor) {
  const int max_block_count = output.moments != nullptr ? Workspace::kMaxMapBlocks : gpu::kMaxBlockCount;
  gpu::launch(launch_target, {gpu::count_blocks(1LL * shape.d * shape.h, gpu::kRowsPerBlock, max_block_count)},
              gpu::map_rows<Functor>, shape, output, launch_target.workspace, functor);
}

}  // namespace augscope::kernels
