// CUDA implementation of the launchers in columns.h. Each thread holds the constants of one column pack in registers
// and iterates over the rows of one sample.
#pragma once

namespace augscope::kernels {
namespace gpu {

/// Grid layout with sample_count x tile_count x chunk_count blocks. A tile is a subset of the columns, and a chunk is a
/// subset of the rows.
struct ColumnGrid {
  MatrixShape shape;
  int first_sample;
  int packs_per_tile;
  int tile_count;
  int chunk_count;
  bool is_aligned;  ///< True if every pack is complete and 16-byte aligned.

  [[nodiscard]] __host__ __device__ int get_rows_per_pass() const { return kThreadCount / packs_per_tile; }
  [[nodiscard]] int get_block_count() const { return shape.sample_count * tile_count * chunk_count; }
};

inline bool is_pack_aligned(Matrix matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0 && matrix.row_stride % kPackSize == 0;
}

template <int kInputCount>
ColumnGrid make_column_grid(MatrixShape shape, const InputMatrices<kInputCount>& inputs, int max_block_count) {
  constexpr int kMinRowsPerThread = 4;
  const int pack_count = (shape.column_count + kPackSize - 1) / kPackSize;
  ColumnGrid grid{shape, 0, 0, count_blocks(pack_count, 64), 1, shape.column_count % kPackSize == 0};
  grid.packs_per_tile = count_blocks(pack_count, grid.tile_count);
  grid.chunk_count = count_blocks(shape.row_count, kMinRowsPerThread * grid.get_rows_per_pass(),
                                  maximum(1, max_block_count / grid.get_block_count()));
  for (const Matrix& matrix : inputs.matrices) grid.is_aligned = grid.is_aligned && is_pack_aligned(matrix);
  return grid;
}

/// The sample, row chunk and column pack assigned to one thread of a ColumnGrid.
struct ColumnThread {
  int sample_index;
  int chunk_index;
  int first_column;
  int column_count;  ///< The thread's column count: at most kPackSize, and 0 for an idle thread.
  int row_in_pass;
  bool is_aligned;

  __device__ explicit ColumnThread(const ColumnGrid& grid)
      : sample_index(grid.first_sample + get_block_index() / grid.chunk_count / grid.tile_count),
        chunk_index(get_block_index() % grid.chunk_count),
        first_column(kPackSize * (get_block_index() / grid.chunk_count % grid.tile_count * grid.packs_per_tile +
                                  get_thread_index() % grid.packs_per_tile)),
        row_in_pass(get_thread_index() / grid.packs_per_tile),
        is_aligned(grid.is_aligned) {
    const int remaining_column_count = grid.shape.column_count - first_column;
    column_count = row_in_pass < grid.get_rows_per_pass() ? clip(remaining_column_count, 0, int{kPackSize}) : 0;
  }

  /// Returns the column index of pack element `element_index`, clamped to the last column of an incomplete pack.
  [[nodiscard]] __device__ int get_column(int element_index) const {
    return first_column + minimum(element_index, column_count - 1);
  }

  template <class T>
  [[nodiscard]] __device__ Pack<T> load_row_pack(Matrix matrix, std::ptrdiff_t row) const {
    if (is_aligned) return load_pack(matrix.get_row<T>(row) + first_column);
    Pack<T> pack;
    AUG_UNROLL
    for (int k = 0; k < kPackSize; ++k) pack.values[k] = matrix.get_row<T>(row)[get_column(k)];
    return pack;
  }

  template <class T>
  __device__ void store_row_pack(const Pack<T>& pack, Matrix matrix, std::ptrdiff_t row) const {
    T* elements = matrix.get_row<T>(row) + first_column;
    if (is_aligned) {
      *reinterpret_cast<Pack<T>*>(elements) = pack;
      return;
    }
    AUG_UNROLL
    for (int k = 0; k < kPackSize; ++k) {
      if (k < column_count) elements[k] = pack.values[k];
    }
  }

  /// Calls visitor(row, compute_column) for each row of this thread, where compute_column(k) returns the functor's
  /// result for element `k` of the pack.
  template <class T, int kInputCount, class Binder, class Visitor>
  __device__ void visit_rows(const ColumnGrid& grid, const InputMatrices<kInputCount>& inputs, const Binder& binder,
                             Visitor visitor) const {
    if (column_count == 0) return;
    const auto bind_column = [&](int k) { return binder(sample_index, get_column(k)); };
    const decltype(bind_column(0)) functors[kPackSize] = {bind_column(0), bind_column(1), bind_column(2),
                                                          bind_column(3), bind_column(4), bind_column(5),
                                                          bind_column(6), bind_column(7)};
    // Load two rows before using either, to hide memory latency.
    constexpr int kRowsInFlight = 2;
    const int row_step = grid.chunk_count * grid.get_rows_per_pass();
    const std::ptrdiff_t begin = std::ptrdiff_t{sample_index} * grid.shape.row_count;
    const std::ptrdiff_t end = begin + grid.shape.row_count;
    for (std::ptrdiff_t first_row = begin + chunk_index * grid.get_rows_per_pass() + row_in_pass; first_row < end;
         first_row += kRowsInFlight * row_step) {
      Pack<T> packs[kRowsInFlight][kInputCount];
      AUG_UNROLL
      for (int row_offset = 0; row_offset < kRowsInFlight; ++row_offset) {
        AUG_UNROLL
        for (int input_index = 0; input_index < kInputCount; ++input_index)
          packs[row_offset][input_index] =
              load_row_pack<T>(inputs.matrices[input_index],
                               first_row + row_offset * row_step < end ? first_row + row_offset * row_step : first_row);
      }
      AUG_UNROLL
      for (int row_offset = 0; row_offset < kRowsInFlight; ++row_offset) {
        const std::ptrdiff_t row = first_row + row_offset * row_step;
        if (row >= end) continue;
        visitor(row, [&](int k) {
          return functors[k](row, to_float(packs[row_offset][0].values[k]),
                             kInputCount > 1 ? to_float(packs[row_offset][kInputCount - 1].values[k]) : 0.0F);
        });
      }
    }
  }
};

template <class T, int kInputCount, class Binder>
__global__ void __launch_bounds__(kThreadCount, 2)
    map_columns(ColumnGrid grid, InputMatrices<kInputCount> inputs, Matrix output, Binder binder) {
  const ColumnThread thread(grid);
  thread.visit_rows<T>(grid, inputs, binder, [&](std::ptrdiff_t row, const auto& compute_column) {
    Pack<T> pack;
    AUG_UNROLL
    for (int k = 0; k < kPackSize; ++k) store_float(compute_column(k), pack.values[k]);
    thread.store_row_pack(pack, output, row);
  });
}

/// Sums the terms of each row chunk into `chunk_sums`, which has the layout [sample][chunk][term][column].
template <class T, int kTermCount, int kInputCount, class Binder>
__global__ void __launch_bounds__(kThreadCount, 2)
    sum_chunks(ColumnGrid grid, InputMatrices<kInputCount> inputs, float* chunk_sums, Binder binder) {
  const ColumnThread thread(grid);
  float sums[kTermCount][kPackSize] = {};
  thread.visit_rows<T>(grid, inputs, binder, [&](std::ptrdiff_t /*row*/, const auto& compute_column) {
    AUG_UNROLL
    for (int k = 0; k < kPackSize; ++k) {
      const SumTerms<kTermCount> terms = compute_column(k);
      AUG_UNROLL
      for (int term_index = 0; term_index < kTermCount; ++term_index) sums[term_index][k] += terms.values[term_index];
    }
  });
  auto* shared_sums = get_shared_memory<float>();  // `shared_sums` has the layout [term][thread][pack element].
  AUG_UNROLL
  for (int term_index = 0; term_index < kTermCount; ++term_index) {
    AUG_UNROLL
    for (int k = 0; k < kPackSize; ++k)
      shared_sums[(term_index * kThreadCount + get_thread_index()) * kPackSize + k] = sums[term_index][k];
  }
  __syncthreads();
  const int tile_width = grid.packs_per_tile * kPackSize;
  const int tile_begin = thread.first_column / tile_width * tile_width;
  const int chunk_index = (thread.sample_index - grid.first_sample) * grid.chunk_count + thread.chunk_index;
  for (int i = get_thread_index(); i < kTermCount * tile_width; i += kThreadCount) {
    const int term_index = i / tile_width;
    const int column = i % tile_width;
    if (tile_begin + column >= grid.shape.column_count) continue;
    double total = 0;
    for (int row = 0; row < grid.get_rows_per_pass(); ++row)
      total += shared_sums[term_index * kThreadCount * kPackSize + row * tile_width + column];
    chunk_sums[(chunk_index * kTermCount + term_index) * grid.shape.column_count + tile_begin + column] =
        static_cast<float>(total);
  }
}

/// Reduces `chunk_sums` over the chunks and calls `finalizer`. Each block processes one pack of one sample, with the
/// chunks distributed over its threads.
template <int kTermCount, class Finalizer>
__global__ void __launch_bounds__(kThreadCount)
    reduce_chunk_sums(ColumnGrid grid, const float* chunk_sums, Finalizer finalizer) {
  constexpr int kSliceCount = kThreadCount / kPackSize;
  const int column_count = grid.shape.column_count;
  const int pack_count = (column_count + kPackSize - 1) / kPackSize;
  const int sample_index = get_block_index() / pack_count;
  const int column = get_block_index() % pack_count * kPackSize + get_thread_index() % kPackSize;
  const int slice_index = get_thread_index() / kPackSize;
  double sums[kTermCount] = {};
  for (int chunk_index = slice_index; column < column_count && chunk_index < grid.chunk_count;
       chunk_index += kSliceCount) {
    AUG_UNROLL
    for (int term_index = 0; term_index < kTermCount; ++term_index)
      sums[term_index] +=
          chunk_sums[((sample_index * grid.chunk_count + chunk_index) * kTermCount + term_index) * column_count +
                     column];
  }
  auto* shared_sums = get_shared_memory<double>();
  AUG_UNROLL
  for (int term_index = 0; term_index < kTermCount; ++term_index)
    shared_sums[term_index * kThreadCount + get_thread_index()] = sums[term_index];
  __syncthreads();
  if (slice_index > 0 || column >= column_count) return;
  for (int other_slice_index = 1; other_slice_index < minimum(int{kSliceCount}, grid.chunk_count);
       ++other_slice_index) {
    AUG_UNROLL
    for (int term_index = 0; term_index < kTermCount; ++term_index)
      sums[term_index] += shared_sums[term_index * kThreadCount + other_slice_index * kPackSize + get_thread_index()];
  }
  finalizer(grid.first_sample + sample_index, column, sums);
}

}  // namespace gpu

template <class T, int kInputCount, class Binder>
void map_columns(Cuda launch_target, MatrixShape shape, const InputMatrices<kInputCount>& inputs, Matrix output,
                 const Binder& binder) {
  gpu::ColumnGrid grid = gpu::make_column_grid(shape, inputs, 2 * gpu::kMaxBlockCount);
  grid.is_aligned = grid.is_aligned && gpu::is_pack_aligned(output);
  gpu::launch(launch_target, {grid.get_block_count()}, gpu::map_columns<T, kInputCount, Binder>, grid, inputs, output,
              binder);
}

template <class T, int kTermCount, int kInputCount, class Binder, class Finalizer>
void sum_columns(Cuda launch_target, MatrixShape shape, const InputMatrices<kInputCount>& inputs, const Binder& binder,
                 const Finalizer& finalizer) {
  // The workspace capacity limits the total chunk count of all samples in one launch.
  const int max_chunk_count = Workspace::kColumnSumCapacity / (kTermCount * shape.column_count);
  float* chunk_sums = &launch_target.workspace->column_sums[0];
  for (int first_sample = 0; first_sample < shape.sample_count; first_sample += max_chunk_count) {
    const MatrixShape group_shape{minimum(max_chunk_count, shape.sample_count - first_sample), shape.row_count,
                                  shape.column_count};
    gpu::ColumnGrid grid = gpu::make_column_grid(group_shape, inputs, minimum(max_chunk_count, 1024));
    grid.first_sample = first_sample;
    gpu::launch(launch_target,
                {grid.get_block_count(), gpu::kThreadCount, sizeof(float) * kTermCount * gpu::kThreadCount * kPackSize},
                gpu::sum_chunks<T, kTermCount, kInputCount, Binder>, grid, inputs, chunk_sums, binder);
    const int pack_count = (shape.column_count + kPackSize - 1) / kPackSize;
    gpu::launch(
        launch_target,
        {group_shape.sample_count * pack_count, gpu::kThreadCount, sizeof(double) * kTermCount * gpu::kThreadCount},
        gpu::reduce_chunk_sums<kTermCount, Finalizer>, grid, static_cast<const float*>(chunk_sums), finalizer);
  }
}

}  // namespace augscope::kernels
