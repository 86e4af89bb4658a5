#include "kernels/field.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

AUG_DEVICE inline float get_coordinate_step(int length) { return 2 / static_cast<float>(maximum(length - 1, 1)); }

template <int kTapCount>
void launch_upsample_grid(LaunchTarget launch_target, const UpsampleGrid& kernel) {
  map_rows(launch_target, kernel.shape, kernel.output, [=] AUG_DEVICE(Row row, float* output_row) {
    const InterpolationBasis& x_basis = kernel.bases[2];
    const auto interpolate_column = [&](int grid_x) {
      float sum = 0;
      for (int dz = 0; dz < kTapCount; ++dz) {
        for (int dy = 0; dy < kTapCount; ++dy) {
          const float* grid_row =
              kernel.grid.data + kernel.grid.shape.get_row_offset(kernel.bases[0].first_indices[row.z] + dz,
                                                                  kernel.bases[1].first_indices[row.y] + dy);
          sum += kernel.bases[0].weights[dz * kernel.shape.d + row.z] *
                 kernel.bases[1].weights[dy * kernel.shape.h + row.y] * grid_row[grid_x];
        }
      }
      return sum;
    };
    for (int begin = 0; begin < row.width; begin = x_basis.run_ends[begin]) {
      float column_values[kTapCount];
      for (int tap = 0; tap < kTapCount; ++tap)
        column_values[tap] = interpolate_column(x_basis.first_indices[begin] + tap);
      row.for_each(begin, x_basis.run_ends[begin],
                   [&, output_row, weights = x_basis.weights, width = row.width](int x) {
                     float sum = 0;
                     AUG_UNROLL
                     for (int tap = 0; tap < kTapCount; ++tap) sum += column_values[tap] * weights[tap * width + x];
                     output_row[x] = sum;
                   });
    }
  });
}

}  // namespace

void PolynomialBias::run(LaunchTarget launch_target) const {
  map_rows(launch_target, input.shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    const float z = static_cast<float>(row.z) * get_coordinate_step(input.shape.d) - 1;
    const float y = static_cast<float>(row.y) * get_coordinate_step(input.shape.h) - 1;
    const float coordinate_step = get_coordinate_step(row.width);
    const float* next_coefficient = coefficients;
    row.for_each([=](int x) { output_row[x] = 0; });
    for (int i = polynomial_order; i >= 0; --i) {
      float x_coefficient = 0;
      for (int j = polynomial_order - i; j >= 0; --j) {
        float y_coefficient = 0;
        for (int k = polynomial_order - i - j; k >= 0; --k) y_coefficient = y_coefficient * z + *next_coefficient++;
        x_coefficient = x_coefficient * y + y_coefficient;
      }
      row.for_each([=](int x) {
        output_row[x] = output_row[x] * (static_cast<float>(x) * coordinate_step - 1) + x_coefficient;
      });
    }
    const float* input_row = input.data + input.shape.get_row_offset(row.z, row.y);
    if (invert) {
      row.for_each([=](int x) { output_row[x] = input_row[x] / (fast_exp(output_row[x]) + 1e-8F); });
    } else {
      row.for_each([=](int x) { output_row[x] = input_row[x] * fast_exp(output_row[x]); });
    }
  });
}

void AddSinusoid::run(LaunchTarget launch_target) const {
  map_rows(launch_target, input.shape, output, [*this] AUG_DEVICE(Row row, float* output_row) {
    const auto compute_phase = [this](int axis, int index) {
      return static_cast<float>(frequency[axis] * index % input.shape[axis]) / static_cast<float>(input.shape[axis]);
    };
    const float phase_turns = compute_phase(0, row.z) + compute_phase(1, row.y) + 0.25F;
    const float* input_row = input.data + input.shape.get_row_offset(row.z, row.y);
    row.for_each([=, scaled_amplitude = amplitude.get_value() * gain, phase_step = compute_phase(2, 1)](int x) {
      output_row[x] = input_row[x] + scaled_amplitude * fast_sin_2pi(phase_turns + static_cast<float>(x) * phase_step);
    });
  });
}

void UpsampleGrid::run(LaunchTarget launch_target) const {
  if (tap_count == 2) {
    launch_upsample_grid<2>(launch_target, *this);
  } else {
    launch_upsample_grid<4>(launch_target, *this);
  }
}

void ApplyBiasField::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE(int i) {
    return clip(input.data[i] * fast_exp(strength * field[i]), lower_bound, upper_bound);
  });
}

}  // namespace augscope::kernels
