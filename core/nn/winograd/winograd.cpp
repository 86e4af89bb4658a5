#include "nn/winograd/winograd.h"

#include <utility>

#include "compute/device.h"
#include "compute/launch/launchers.h"

namespace augscope {
namespace {

using kernels::cpu::count_blocks;
using kernels::cpu::run_tasks;
using Offset = std::ptrdiff_t;

constexpr int kTilePointCount = 6 * 6 * 6;
constexpr int kTilesPerRegisterBlock = 6;  ///< Number of tiles that multiply_matrices() accumulates in registers.
constexpr int kTilesPerCacheBlock = 24;    ///< Number of tiles per block, chosen so that a block fits in the CPU cache.

template <int RowCount, int ColumnCount>
struct TransformMatrix {
  static constexpr int kRowCount = RowCount;
  static constexpr int kColumnCount = ColumnCount;
  double elements[RowCount][ColumnCount]{};

  [[nodiscard]] constexpr TransformMatrix<ColumnCount, RowCount> transpose() const {
    TransformMatrix<ColumnCount, RowCount> result;
    for (int i = 0; i < RowCount * ColumnCount; ++i)
      result.elements[i % ColumnCount][i / ColumnCount] = elements[i / ColumnCount][i % ColumnCount];
    return result;
  }
};

/// The finite interpolation nodes; the sixth node is infinity. These values cause less rounding error than the standard
/// nodes 0, ±1 and ±2.
constexpr std::array<double, 5> kInterpolationNodes{0, 0.625, -0.625, 1.5, -1.5};

/// Returns the matrix that evaluates a polynomial of `TermCount` terms at the nodes. If `divide_by_denominators` is
/// true, each row is divided by its Lagrange denominator.
template <int TermCount>
constexpr TransformMatrix<6, TermCount> make_evaluation_matrix(bool divide_by_denominators) {
  TransformMatrix<6, TermCount> matrix;
  for (int node_index = 0; node_index < 5; ++node_index) {
    double power = 1;
    for (int other_node_index = 0; divide_by_denominators && other_node_index < 5; ++other_node_index)
      power /=
          other_node_index == node_index ? 1 : kInterpolationNodes[node_index] - kInterpolationNodes[other_node_index];
    for (int term_index = 0; term_index < TermCount; ++term_index, power *= kInterpolationNodes[node_index])
      matrix.elements[node_index][term_index] = power;
  }
  matrix.elements[5][TermCount - 1] = 1;
  return matrix;
}

/// Returns the matrix whose row j contains the coefficients of the product of (x - node) over all kInterpolationNodes
/// except node j.
constexpr TransformMatrix<6, 6> make_interpolation_matrix() {
  TransformMatrix<6, 6> matrix;
  for (int row = 0; row < 6; ++row) {
    auto& coefficients = matrix.elements[row];
    coefficients[0] = 1;
    for (int node_index = 0; node_index < 5; ++node_index) {
      for (int term_index = 5; node_index != row && term_index >= 0; --term_index)
        coefficients[term_index] = (term_index > 0 ? coefficients[term_index - 1] : 0) -
                                   kInterpolationNodes[node_index] * coefficients[term_index];
    }
  }
  return matrix;
}

constexpr auto kInputTransform = make_interpolation_matrix();
constexpr auto kWeightTransform = make_evaluation_matrix<3>(true);
constexpr auto kWeightGradientTransform = kWeightTransform.transpose();
constexpr auto kOutputGradientTransform = make_evaluation_matrix<4>(false);
constexpr auto kOutputTransform = kOutputGradientTransform.transpose();

template <int LaneCount>
class WinogradKernel {
 public:
  explicit WinogradKernel(const WinogradConvolution& convolution)
      : convolution_(convolution),
        tile_grid_{count_blocks(convolution.shape.d, 4), count_blocks(convolution.shape.h, 4),
                   count_blocks(convolution.shape.w, 4)},
        tile_count_(convolution.sample_count * tile_grid_.get_voxel_count()) {}

  /// Convolves `input` with `weights` into `output`. If `is_backward` is true, the weights are mirrored and their input
  /// and output channel axes are swapped.
  void convolve(const float* input, const float* weights, float* output, bool is_backward) const {
    const int source_channel_count = is_backward ? convolution_.output_channel_count : convolution_.input_channel_count;
    const int target_channel_count = is_backward ? convolution_.input_channel_count : convolution_.output_channel_count;
    const PointMatrices transformed_weights =
        transform_weights(weights, source_channel_count, target_channel_count, is_backward);
    for_each_tile_range([&](int /*thread_index*/, int first_tile, int end_tile) {
      const PointMatrices transformed_inputs(kTilesPerCacheBlock, source_channel_count);
      const PointMatrices products(kTilesPerCacheBlock, target_channel_count);
      for (; first_tile < end_tile; first_tile += kTilesPerCacheBlock) {
        const int tile_count = std::min(kTilesPerCacheBlock, end_tile - first_tile);
        gather_tiles<kInputTransform>(input, first_tile, tile_count, transformed_inputs);
        for (int point_index = 0; point_index < kTilePointCount; ++point_index)
          multiply_matrices<kTilesPerRegisterBlock>(transformed_inputs.get_row(point_index), source_channel_count, 1,
                                                    transformed_weights.get_row(point_index),
                                                    products.get_row(point_index), tile_count, source_channel_count,
                                                    target_channel_count, false);
        scatter_tiles(products, first_tile, tile_count, output);
      }
    });
  }

  void compute_weight_gradient(const float* input, const float* output_gradient, float* weight_gradient) const {
    const int source_channel_count = convolution_.input_channel_count;
    const int target_channel_count = convolution_.output_channel_count;
    std::vector<PointMatrices> partial_sums;
    for (int thread_index = 0; thread_index < get_task_count(); ++thread_index)
      partial_sums.emplace_back(target_channel_count, source_channel_count);
    for_each_tile_range([&](int thread_index, int begin_tile, int end_tile) {
      const PointMatrices transformed_inputs(2 * kTilesPerCacheBlock, source_channel_count);
      const PointMatrices transformed_gradients(2 * kTilesPerCacheBlock, target_channel_count);
      for (int first_tile = begin_tile; first_tile < end_tile; first_tile += 2 * kTilesPerCacheBlock) {
        const int tile_count = std::min(2 * kTilesPerCacheBlock, end_tile - first_tile);
        gather_tiles<kInputTransform>(input, first_tile, tile_count, transformed_inputs);
        gather_tiles<kOutputGradientTransform>(output_gradient, first_tile, tile_count, transformed_gradients);
        for (int point_index = 0; point_index < kTilePointCount; ++point_index)
          multiply_matrices<4>(transformed_gradients.get_row(point_index), 1, target_channel_count,
                               transformed_inputs.get_row(point_index), partial_sums[thread_index].get_row(point_index),
                               target_channel_count, tile_count, source_channel_count, first_tile > begin_tile);
      }
    });
    run_tasks(convolution_.thread_count, target_channel_count, [&](Offset output_channel) {
      for (int channel = 0; channel < source_channel_count; channel += LaneCount) {
        transform_tile<kWeightGradientTransform>(
            [&](int z, int j, int i, FloatVector& value) {
              value = FloatVector{};
              for (const PointMatrices& partial_sum : partial_sums)
                value += as_vector(partial_sum.get_row((z * 6 + j) * 6 + i, output_channel) + channel);
            },
            [&](int z, int j, int i, const FloatVector& value) {
              as_vector(weight_gradient + (output_channel * 27 + (z * 3 + j) * 3 + i) * source_channel_count +
                        channel) = value;
            });
      }
    });
  }

 private:
  // NOLINTNEXTLINE(modernize-use-using): GCC drops these attributes from an alias in a template.
  typedef float FloatVector __attribute__((vector_size(4 * LaneCount), aligned(4), may_alias));

  /// One matrix per tile point. The padding between matrices maps the points of a tile to different cache sets.
  struct PointMatrices {
    PointMatrices(int row_count, int matrix_width)
        : column_count(matrix_width),
          stride(Offset{row_count} * matrix_width + 16),
          values(Device("cpu", 1).allocate<float>(kTilePointCount * stride)) {}
    [[nodiscard]] float* get_row(int point_index, Offset row = 0) const {
      return values.get() + point_index * stride + row * column_count;
    }

    int column_count;
    Offset stride;
    Buffer<float> values;
  };

  static FloatVector& as_vector(float* address) { return *reinterpret_cast<FloatVector*>(address); }
  static const FloatVector& as_vector(const float* address) { return *reinterpret_cast<const FloatVector*>(address); }

  template <const auto& Matrix, class Reader, class Writer>
  static void multiply_vector(const Reader& read_element, const Writer& write_element) {
    FloatVector operands[Matrix.kColumnCount];
    AUG_UNROLL
    for (int column = 0; column < Matrix.kColumnCount; ++column) read_element(column, operands[column]);
    AUG_UNROLL
    for (int row = 0; row < Matrix.kRowCount; ++row) {
      FloatVector sum = -FloatVector{};
      AUG_UNROLL
      for (int column = 0; column < Matrix.kColumnCount; ++column) {
        if (Matrix.elements[row][column] != 0)
          sum += static_cast<float>(Matrix.elements[row][column]) * operands[column];
      }
      write_element(row, sum);
    }
  }

  /// Multiplies a tile of vectors by `Matrix` along each of the three axes.
  template <const auto& Matrix, class Reader, class Writer>
  static void transform_tile(const Reader& read_element, const Writer& write_element) {
    FloatVector tile_buffer[Matrix.kColumnCount][Matrix.kRowCount][Matrix.kRowCount];
    for (int z = 0; z < Matrix.kColumnCount; ++z) {
      FloatVector slice_buffer[Matrix.kColumnCount][Matrix.kRowCount];
      for (int y = 0; y < Matrix.kColumnCount; ++y)
        multiply_vector<Matrix>([&](int x, FloatVector& value) { read_element(z, y, x, value); },
                                [&](int x, const FloatVector& value) { slice_buffer[y][x] = value; });
      for (int x = 0; x < Matrix.kRowCount; ++x)
        multiply_vector<Matrix>([&](int y, FloatVector& value) { value = slice_buffer[y][x]; },
                                [&](int y, const FloatVector& value) { tile_buffer[z][y][x] = value; });
    }
    for (int y = 0; y < Matrix.kRowCount; ++y) {
      for (int x = 0; x < Matrix.kRowCount; ++x)
        multiply_vector<Matrix>([&](int z, FloatVector& value) { value = tile_buffer[z][y][x]; },
                                [&](int z, const FloatVector& value) { write_element(z, y, x, value); });
    }
  }

  /// Stores the matrix product of `a` and `b` in `product`, or adds it to `product` if `accumulate` is true. Element
  /// (i, k) of `a` is at offset i * row_stride + k * column_stride. `row_count` is rounded up to a multiple of
  /// `RowCount`.
  template <int RowCount>
  static void multiply_matrices(const float* a, Offset row_stride, Offset column_stride, const float* b, float* product,
                                int row_count, int inner_size, Offset column_count, bool accumulate) {
    for (Offset column = 0; column < column_count; column += 2 * LaneCount) {
      for (int row = 0; row < row_count; row += RowCount) {
        FloatVector sums[2 * RowCount];
        const auto get_result_address = [&](int i) {
          return product + (row + i / 2) * column_count + column + i % 2 * LaneCount;
        };
        AUG_UNROLL
        for (int i = 0; i < 2 * RowCount; ++i) sums[i] = accumulate ? as_vector(get_result_address(i)) : FloatVector{};
        for (int k = 0; k < inner_size; ++k) {
          const FloatVector rhs[2]{as_vector(b + k * column_count + column),
                                   as_vector(b + k * column_count + column + LaneCount)};
          AUG_UNROLL
          for (int i = 0; i < 2 * RowCount; ++i)
            sums[i] += a[(row + i / 2) * row_stride + k * column_stride] * rhs[i % 2];
        }
        AUG_UNROLL
        for (int i = 0; i < 2 * RowCount; ++i) as_vector(get_result_address(i)) = sums[i];
      }
    }
  }

  [[nodiscard]] int get_task_count() const {
    return std::min(convolution_.thread_count, count_blocks(tile_count_, kTilesPerRegisterBlock));
  }

  template <class Function>
  void for_each_tile_range(const Function& function) const {
    run_tasks(get_task_count(), get_task_count(), [&](int thread_index) {
      function(thread_index, static_cast<int>(Offset{tile_count_} * thread_index / get_task_count()),
               static_cast<int>(Offset{tile_count_} * (thread_index + 1) / get_task_count()));
    });
  }

  /// Returns the linear offset of each voxel in the cube of `EdgeLength` centered on the tile. Offsets outside the
  /// volume are negative.
  template <int EdgeLength>
  [[nodiscard]] std::array<Offset, EdgeLength * EdgeLength * EdgeLength> compute_voxel_offsets(int tile_index) const {
    const Shape shape = convolution_.shape;
    const std::array<int, 3> tile_position{tile_index / (tile_grid_.h * tile_grid_.w) % tile_grid_.d,
                                           tile_index / tile_grid_.w % tile_grid_.h, tile_index % tile_grid_.w};
    std::array<std::array<Offset, EdgeLength>, 3> offsets{};
    for (int axis = 0; axis < 3; ++axis) {
      for (int i = 0; i < EdgeLength; ++i) {
        const int coordinate = 4 * tile_position[axis] + i - (EdgeLength - 4) / 2;
        offsets[axis][i] = coordinate < 0 || coordinate >= shape[axis] ? -(Offset{1} << 60U)
                           : axis == 0                                 ? shape.get_row_offset(coordinate, 0)
                           : axis == 1                                 ? shape.get_row_offset(0, coordinate)
                                                                       : coordinate;
      }
    }
    std::array<Offset, EdgeLength * EdgeLength * EdgeLength> voxel_offsets;
    auto output_iterator = voxel_offsets.begin();
    for (const Offset z : offsets[0]) {
      for (const Offset y : offsets[1]) {
        for (const Offset x : offsets[2])
          *output_iterator++ = tile_index / tile_grid_.get_voxel_count() * shape.size() + z + y + x;
      }
    }
    return voxel_offsets;
  }

  template <const auto& Matrix>
  void gather_tiles(const float* volume, int first_tile, int tile_count, const PointMatrices& matrices) const {
    const Offset channel_count = matrices.column_count;
    const Offset stride = matrices.stride;
    for (int row = 0; row < tile_count; ++row) {
      const auto voxel_offsets = compute_voxel_offsets<Matrix.kColumnCount>(first_tile + row);
      for (int channel = 0; channel < channel_count; channel += LaneCount) {
        float* destination = matrices.get_row(0, row) + channel;
        transform_tile<Matrix>(
            [&](int z, int y, int x, FloatVector& value) {
              const Offset voxel_offset = voxel_offsets[(z * Matrix.kColumnCount + y) * Matrix.kColumnCount + x];
              value = voxel_offset < 0 ? FloatVector{} : as_vector(volume + voxel_offset * channel_count + channel);
            },
            [=](int z, int y, int x, const FloatVector& value) {
              as_vector(destination + ((z * 6 + y) * 6 + x) * stride) = value;
            });
      }
    }
    // Zero the padding rows: multiply_matrices() reads complete row groups, and stale values could be slow denormals.
    for (int point_index = 0; tile_count % kTilesPerRegisterBlock != 0 && point_index < kTilePointCount; ++point_index)
      std::fill_n(matrices.get_row(point_index, tile_count),
                  (kTilesPerRegisterBlock - tile_count % kTilesPerRegisterBlock) * channel_count, 0.0F);
  }

  void scatter_tiles(const PointMatrices& matrices, int first_tile, int tile_count, float* volume) const {
    const Offset channel_count = matrices.column_count;
    const Offset stride = matrices.stride;
    for (int row = 0; row < tile_count; ++row) {
      const auto voxel_offsets = compute_voxel_offsets<4>(first_tile + row);
      for (int channel = 0; channel < channel_count; channel += LaneCount) {
        const float* source = matrices.get_row(0, row) + channel;
        transform_tile<kOutputTransform>(
            [=](int z, int y, int x, FloatVector& value) {
              value = as_vector(source + ((z * 6 + y) * 6 + x) * stride);
            },
            [&](int z, int y, int x, const FloatVector& value) {
              if (const Offset voxel_offset = voxel_offsets[(z * 4 + y) * 4 + x]; voxel_offset >= 0)
                as_vector(volume + voxel_offset * channel_count + channel) = value;
            });
      }
    }
  }

  [[nodiscard]] PointMatrices transform_weights(const float* weights, Offset source_channel_count,
                                                Offset target_channel_count, bool is_backward) const {
    PointMatrices transformed_weights(static_cast<int>(source_channel_count), static_cast<int>(target_channel_count));
    run_tasks(convolution_.thread_count, static_cast<int>(source_channel_count), [&](Offset input_channel) {
      for (Offset channel = 0; channel < target_channel_count; channel += LaneCount) {
        transform_tile<kWeightTransform>(
            [&](int z, int y, int x, FloatVector& value) {
              const int tap_index = (z * 3 + y) * 3 + x;
              float tap_weights[LaneCount];
              for (int i = 0; i < LaneCount; ++i)
                tap_weights[i] =
                    is_backward ? weights[(input_channel * 27 + 26 - tap_index) * target_channel_count + channel + i]
                                : weights[((channel + i) * 27 + tap_index) * source_channel_count + input_channel];
              value = as_vector(tap_weights);
            },
            [&](int z, int y, int x, const FloatVector& value) {
              as_vector(transformed_weights.get_row((z * 6 + y) * 6 + x, input_channel) + channel) = value;
            });
      }
    });
    return transformed_weights;
  }

  WinogradConvolution convolution_;
  Shape tile_grid_;
  int tile_count_;
};

template <class Function>
void dispatch_winograd_kernel(const WinogradConvolution& convolution, const Function& function) {
  if (kernels::get_instruction_set() == kernels::InstructionSet::Avx512) {
    function(WinogradKernel<16>(convolution));
  } else {
    function(WinogradKernel<8>(convolution));
  }
}

}  // namespace

bool WinogradConvolution::is_applicable() const {
  // The condition excludes `sample_count`, so that a sample's result does not depend on how the batch is split across
  // ranks.
  return kernels::get_instruction_set() != kernels::InstructionSet::Baseline && input_channel_count % 32 == 0 &&
         output_channel_count % 32 == 0 && shape.get_voxel_count() >= 1000;
}

void WinogradConvolution::forward(const float* input, const float* weights, float* output) const {
  dispatch_winograd_kernel(*this, [&](const auto& kernel) { kernel.convolve(input, weights, output, false); });
}

void WinogradConvolution::compute_input_gradient(const float* output_gradient, const float* weights,
                                                 float* input_gradient) const {
  dispatch_winograd_kernel(
      *this, [&](const auto& kernel) { kernel.convolve(output_gradient, weights, input_gradient, true); });
}

void WinogradConvolution::compute_weight_gradient(const float* input, const float* output_gradient,
                                                  float* weight_gradient) const {
  dispatch_winograd_kernel(
      *this, [&](const auto& kernel) { kernel.compute_weight_gradient(input, output_gradient, weight_gradient); });
}

}  // namespace augscope
