#include "kernels/filter.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

AUG_HOST_DEVICE inline Shape pad_shape(Shape shape, int padding) {
  return {shape.d + 2 * padding, shape.h + 2 * padding, shape.w + 2 * padding};
}

/// Accesses the 3x3x3 neighborhoods of the voxels of one row in a volume padded by one voxel.
struct StencilWindow {
  const float* center_row;
  std::ptrdiff_t slice_stride;
  std::ptrdiff_t row_stride;

  AUG_DEVICE StencilWindow(const float* padded_input, Shape shape, Row row)
      : center_row(padded_input + pad_shape(shape, 1).get_row_offset(row.z + 1, row.y + 1) + 1),
        slice_stride(pad_shape(shape, 1).get_row_offset(1, 0)),
        row_stride(shape.w + 2) {}
  AUG_DEVICE float operator()(int dz, int dy, int x) const {
    return center_row[dz * slice_stride + dy * row_stride + x];
  }
};

/// Returns the three-tap blur of accessor(-1), accessor(0) and accessor(1). It sums differences from the center value,
/// so a constant input is reproduced exactly.
template <class Accessor>
AUG_DEVICE float apply_three_tap_blur(float outer_weight, Accessor accessor) {
  const float center_value = accessor(0);
  return center_value + outer_weight * ((accessor(-1) - center_value) + (accessor(1) - center_value));
}

template <class Accessor>
AUG_DEVICE float apply_scharr_smoothing(Accessor accessor) {
  return 3 * (accessor(-1) + accessor(1)) + 10 * accessor(0);
}

template <class Accessor>
AUG_DEVICE float sum_three_taps(Accessor accessor) {
  return accessor(-1) + accessor(0) + accessor(1);
}

/// Number of taps per pass over a row. Grouping avoids a load and a store of the row for each tap.
constexpr int kTapGroupSize = 4;

/// Filters along axis 0 or 1, where each tap has a single weight for the entire row.
AUG_DEVICE inline void filter_outer_axis(const FilterAxis& kernel, Row row, float* output_row) {
  const Shape shape = kernel.input.shape;
  const float* input_row = kernel.input.data + shape.get_row_offset(row.z, row.y);
  const std::ptrdiff_t axis_length = shape[kernel.axis];
  const std::ptrdiff_t stride = kernel.axis == 0 ? shape.get_row_offset(1, 0) : shape.w;
  const float* center_weights = kernel.weights + kernel.radius * axis_length + (kernel.axis == 0 ? row.z : row.y);
  const float* partial_sums = input_row;
  for (int k = -kernel.radius; k <= kernel.radius; partial_sums = output_row) {
    float weights[kTapGroupSize];
    const float* neighbor_rows[kTapGroupSize];
    AUG_UNROLL
    for (int tap = 0; tap < kTapGroupSize; ++tap, ++k) {
      while (k <= kernel.radius && (k == 0 || center_weights[k * axis_length] == 0)) ++k;
      weights[tap] = k <= kernel.radius ? center_weights[k * axis_length] : 0;
      neighbor_rows[tap] = k <= kernel.radius ? input_row + k * stride : input_row;
    }
    while (k <= kernel.radius && center_weights[k * axis_length] == 0) ++k;
    row.for_each([&, output_row, input_row, partial_sums,
                  partial_sum_weight = partial_sums == input_row ? *center_weights : 1](int x) {
      float sum = partial_sum_weight * partial_sums[x];
      AUG_UNROLL
      for (int tap = 0; tap < kTapGroupSize; ++tap) sum += weights[tap] * (neighbor_rows[tap][x] - input_row[x]);
      output_row[x] = sum;
    });
  }
}

/// Filters along axis 2. A tap outside the row has zero weight and reads the adjacent row; its index is clamped only if
/// it would be outside the volume.
AUG_DEVICE inline void filter_inner_axis(const FilterAxis& kernel, Row row, float* output_row) {
  const std::ptrdiff_t begin = kernel.input.shape.get_row_offset(row.z, row.y);
  const float* input_row = kernel.input.data + begin;
  const std::ptrdiff_t axis_length = row.width;
  const float* center_weights = kernel.weights + kernel.radius * axis_length;
  const bool is_interior_row =
      begin >= kernel.radius && begin + axis_length + kernel.radius <= kernel.input.shape.size();
  row.for_each([=](int x) { output_row[x] = center_weights[x] * input_row[x]; });
  for (int inner_offset = 1; inner_offset <= kernel.radius; inner_offset += 2) {
    const int outer_offset = inner_offset < kernel.radius ? inner_offset + 1 : 0;
    const auto add_taps = [&](auto read_neighbor) {
      row.for_each([=](int x) {
        const auto compute_term = [=](int k) {
          return center_weights[k * axis_length + x] * (read_neighbor(x, k) - input_row[x]);
        };
        output_row[x] += (compute_term(-outer_offset) + compute_term(-inner_offset)) +
                         (compute_term(inner_offset) + compute_term(outer_offset));
      });
    };
    if (is_interior_row) {
      add_taps([input_row](int x, int k) { return input_row[x + k]; });
    } else {
      add_taps([input_row, last_index = row.width - 1](int x, int k) { return input_row[clip(x + k, 0, last_index)]; });
    }
  }
}

/// Accumulates one 2D slice of the filter kernel into kRowCount output rows, which reuse most of the loaded input
/// values.
template <int kKernelSize, int kRowCount>
AUG_DEVICE void accumulate_kernel_slice(Row row, const float* input_rows, std::ptrdiff_t row_stride,
                                        const float* weights, float* output_rows) {
  float tap_weights[kKernelSize * kKernelSize];
  for (int i = 0; i < kKernelSize * kKernelSize; ++i) tap_weights[i] = weights[i];
  row.for_each([&, input_rows, row_stride, output_rows, width = row.width](int x) {
    float sums[kRowCount];
    AUG_UNROLL
    for (int row_index = 0; row_index < kRowCount; ++row_index)
      sums[row_index] = output_rows[std::ptrdiff_t{row_index} * width + x];
    AUG_UNROLL
    for (int dx = 0; dx < kKernelSize; ++dx) {
      AUG_UNROLL
      for (int y = 0; y < kKernelSize + kRowCount - 1; ++y) {
        const float value = input_rows[y * row_stride + x + dx];
        AUG_UNROLL
        for (int row_index = 0; row_index < kRowCount; ++row_index) {
          if (y >= row_index && y - row_index < kKernelSize)
            sums[row_index] += tap_weights[(y - row_index) * kKernelSize + dx] * value;
        }
      }
    }
    AUG_UNROLL
    for (int row_index = 0; row_index < kRowCount; ++row_index)
      output_rows[std::ptrdiff_t{row_index} * width + x] = sums[row_index];
  });
}

/// Processes a filter kernel of size kKernelSize one 2D slice at a time. kKernelSize == 1 handles any size, one tap at
/// a time.
template <int kKernelSize, int kRowCount>
void correlate_rows(LaunchTarget launch_target, const CrossCorrelation3d& kernel, int first_row, int group_count) {
  if (group_count == 0) return;
  for_each_row(launch_target, Shape{kernel.shape.d, group_count, kernel.shape.w}, [=] AUG_DEVICE(Row row) {
    const int y = first_row + row.y * kRowCount;
    const Shape padded_shape = pad_shape(kernel.shape, kernel.kernel_size / 2);
    float* output_rows = kernel.output.data + kernel.shape.get_row_offset(row.z, y);
    for (std::ptrdiff_t row_index = 0; row_index < kRowCount; ++row_index) {
      row.for_each(
          [output_row = output_rows + row_index * row.width, bias = kernel.bias](int x) { output_row[x] = bias; });
    }
    const float* weights = kernel.weights;
    const int tile_count = kernel.kernel_size / kKernelSize;
    for (int input_index = 0; input_index < kernel.input_channel_count; ++input_index) {
      for (int dz = 0; dz < kernel.kernel_size; ++dz) {
        for (int dy = 0; dy < tile_count; ++dy) {
          for (int dx = 0; dx < tile_count; ++dx, weights += std::ptrdiff_t{kKernelSize} * kKernelSize) {
            accumulate_kernel_slice<kKernelSize, kRowCount>(
                row, kernel.padded_inputs[input_index] + padded_shape.get_row_offset(row.z + dz, y + dy) + dx,
                padded_shape.w, weights, output_rows);
          }
        }
      }
    }
  });
}

template <int kKernelSize>
void launch_correlation(LaunchTarget launch_target, const CrossCorrelation3d& kernel) {
  constexpr int kRowCount = 4;
  correlate_rows<kKernelSize, kRowCount>(launch_target, kernel, 0, kernel.shape.h / kRowCount);
  correlate_rows<kKernelSize, 1>(launch_target, kernel, kernel.shape.h / kRowCount * kRowCount,
                                 kernel.shape.h % kRowCount);
}

}  // namespace

void FilterAxis::run(LaunchTarget launch_target) const {
  map_rows(launch_target, input.shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    if (axis == 2) {
      filter_inner_axis(*this, row, output_row);
    } else {
      filter_outer_axis(*this, row, output_row);
    }
  });
}

void BlendSeparableBlur::run(LaunchTarget launch_target) const {
  map_rows(launch_target, shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    row.for_each([output_row, window = StencilWindow(padded_input, shape, row), z_weight = outer_weights[0],
                  y_weight = outer_weights[1], x_weight = outer_weights[2], blend_weight = blend_factor](int x) {
      const float blurred_value = apply_three_tap_blur(z_weight, [&](int dz) {
        return apply_three_tap_blur(y_weight, [&](int dy) {
          return apply_three_tap_blur(x_weight, [&](int dx) { return window(dz, dy, x + dx); });
        });
      });
      output_row[x] = lerp(window(0, 0, x), blurred_value, blend_weight);
    });
  });
}

void LaplaceFilter::run(LaunchTarget launch_target) const {
  map_rows(launch_target, shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    row.for_each([output_row, window = StencilWindow(padded_input, shape, row)](int x) {
      output_row[x] = sum_three_taps([&](int dz) {
        return sum_three_taps(
            [&](int dy) { return sum_three_taps([&](int dx) { return window(0, 0, x) - window(dz, dy, x + dx); }); });
      });
    });
  });
}

void ScharrFilter::run(LaunchTarget launch_target) const {
  map_rows(launch_target, shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    row.for_each(
        [output_row, window = StencilWindow(padded_input, shape, row), sign = use_absolute ? -1.0F : 1.0F](int x) {
          const float gradient_z = apply_scharr_smoothing([&](int first_offset) {
            return apply_scharr_smoothing([&](int second_offset) {
              return window(1, first_offset, x + second_offset) - window(-1, first_offset, x + second_offset);
            });
          });
          const float gradient_y = apply_scharr_smoothing([&](int first_offset) {
            return apply_scharr_smoothing([&](int second_offset) {
              return window(first_offset, 1, x + second_offset) - window(first_offset, -1, x + second_offset);
            });
          });
          const float gradient_x = apply_scharr_smoothing([&](int first_offset) {
            return apply_scharr_smoothing([&](int second_offset) {
              return window(first_offset, second_offset, x + 1) - window(first_offset, second_offset, x - 1);
            });
          });
          output_row[x] = maximum(gradient_z, sign * gradient_z) + maximum(gradient_y, sign * gradient_y) +
                          maximum(gradient_x, sign * gradient_x);
        });
  });
}

void CrossCorrelation3d::run(LaunchTarget launch_target) const {
  switch (kernel_size) {
    case 3:
      launch_correlation<3>(launch_target, *this);
      break;
    case 5:
      launch_correlation<5>(launch_target, *this);
      break;
    case 7:
      launch_correlation<7>(launch_target, *this);
      break;
    default:
      launch_correlation<1>(launch_target, *this);
  }
  map_elements(launch_target, shape.get_voxel_count(), output,
               [data = output.data, slope = negative_slope]
               AUG_DEVICE(int i) { return data[i] * (data[i] < 0 ? slope : 1.0F); });
}

}  // namespace augscope::kernels
