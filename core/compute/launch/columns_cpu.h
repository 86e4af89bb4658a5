// CPU implementation of the launchers in columns.h: OpenMP threads process blocks of rows, with a SIMD loop per row.
#pragma once

namespace augscope::kernels {
namespace cpu {

inline constexpr int kRowsPerBlock = 256;

/// Calls make_visitor(block_index)(row, column, result) for every element, where `result` is the value of the bound
/// functor. Block indices run over all samples.
template <class T, int kInputCount, class Binder, class VisitorFactory>
void visit_elements(Cpu launch_target, MatrixShape shape, const InputMatrices<kInputCount>& inputs,
                    const Binder& binder, const VisitorFactory& make_visitor) {
  const int blocks_per_sample = count_blocks(shape.row_count, kRowsPerBlock);
  run_tasks(launch_target.thread_count, shape.sample_count * blocks_per_sample, [&](int block_index) {
    const Binder local_binder = binder;
    const auto visitor = make_visitor(block_index);
    const int column_count = shape.column_count;
    const int sample_index = block_index / blocks_per_sample;
    const int first_row = block_index % blocks_per_sample * kRowsPerBlock;
    const std::ptrdiff_t begin = std::ptrdiff_t{sample_index} * shape.row_count + first_row;
    const std::ptrdiff_t end = begin + std::min(kRowsPerBlock, shape.row_count - first_row);
    for (std::ptrdiff_t row = begin; row < end; ++row) {
      const T* first_input_row = inputs.matrices[0].template get_row<T>(row);
      const T* second_input_row = inputs.matrices[kInputCount - 1].template get_row<T>(row);
      AUG_SIMD
      for (int column = 0; column < column_count; ++column)
        visitor(row, column,
                local_binder(sample_index, column)(row, to_float(first_input_row[column]),
                                                   kInputCount > 1 ? to_float(second_input_row[column]) : 0.0F));
    }
  });
}

}  // namespace cpu

template <class T, int kInputCount, class Binder>
void map_columns(Cpu launch_target, MatrixShape shape, const InputMatrices<kInputCount>& inputs, Matrix output,
                 const Binder& binder) {
  cpu::visit_elements<T>(launch_target, shape, inputs, binder, [output](int /*block_index*/) {
    return
        [output](std::ptrdiff_t row, int column, float value) { store_float(value, output.get_row<T>(row)[column]); };
  });
}

template <class T, int kTermCount, int kInputCount, class Binder, class Finalizer>
void sum_columns(Cpu launch_target, MatrixShape shape, const InputMatrices<kInputCount>& inputs, const Binder& binder,
                 const Finalizer& finalizer) {
  const int blocks_per_sample = cpu::count_blocks(shape.row_count, cpu::kRowsPerBlock);
  const std::ptrdiff_t column_count = shape.column_count;
  const std::ptrdiff_t sums_per_block = kTermCount * column_count;
  std::vector<float> block_sums(sums_per_block * blocks_per_sample * shape.sample_count);
  cpu::visit_elements<T>(launch_target, shape, inputs, binder, [&](int block_index) {
    return [column_count, sums = block_sums.data() + sums_per_block * block_index](std::ptrdiff_t /*row*/, int column,
                                                                                   const SumTerms<kTermCount>& terms) {
      AUG_UNROLL
      for (int k = 0; k < kTermCount; ++k) sums[k * column_count + column] += terms.values[k];
    };
  });
  cpu::run_tasks(launch_target.thread_count, shape.sample_count, [&](int sample_index) {
    std::vector<double> column_totals(sums_per_block);
    for (int block_index = sample_index * blocks_per_sample; block_index < (sample_index + 1) * blocks_per_sample;
         ++block_index) {
      for (std::ptrdiff_t i = 0; i < sums_per_block; ++i)
        column_totals[i] += block_sums[sums_per_block * block_index + i];
    }
    for (int column = 0; column < column_count; ++column) {
      double sums[kTermCount];
      for (int k = 0; k < kTermCount; ++k) sums[k] = column_totals[k * column_count + column];
      finalizer(sample_index, column, sums);
    }
  });
}

}  // namespace augscope::kernels
