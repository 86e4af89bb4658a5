#include "ops/fields.h"

#include <algorithm>

#include "kernels/field.h"
#include "kernels/pointwise.h"

namespace augscope {
namespace {

std::array<double, 4> compute_spline_weights(int tap_count, double t) {
  if (tap_count == 2) return {1 - t, t, 0, 0};
  const double s = 1 - t;
  return {s * s * s / 6, (4 - 3 * t * t * (1 + s)) / 6, (4 - 3 * s * s * (1 + t)) / 6, t * t * t / 6};
}

ChannelBuffer upsample_control_grid(const Device& device, Shape shape, KernelInput control_grid, int tap_count) {
  ChannelBuffer field = ChannelBuffer::allocate(device, shape);
  kernels::UpsampleGrid kernel{control_grid, shape, field.as_output(), tap_count, {}};
  std::vector<Buffer<void>> device_tables;
  for (int axis = 0; axis < 3; ++axis) {
    const int axis_length = shape[axis];
    const int cell_count = control_grid.shape[axis] + 1 - tap_count;
    std::vector<int> first_tap_indices(axis_length);
    std::vector<int> run_ends(axis_length);
    std::vector<float> spline_weights(static_cast<std::size_t>(tap_count) * axis_length);
    for (int i = axis_length - 1; i >= 0; --i) {
      const double position =
          cell_count * (tap_count == 2 ? i / std::max(axis_length - 1.0, 1.0) : (i + 0.5) / axis_length);
      first_tap_indices[i] = std::min(static_cast<int>(position), cell_count - 1);
      run_ends[i] = i + 1 < axis_length && first_tap_indices[i + 1] == first_tap_indices[i] ? run_ends[i + 1] : i + 1;
      for (int tap = 0; tap < tap_count; ++tap)
        spline_weights[tap * axis_length + i] =
            static_cast<float>(compute_spline_weights(tap_count, position - first_tap_indices[i])[tap]);
    }
    const auto upload_table = [&](const auto& table) {
      const auto device_table = device.upload(table);
      device_tables.push_back(device_table);
      return device_table.get();
    };
    kernel.bases[axis] = {upload_table(first_tap_indices), upload_table(run_ends), upload_table(spline_weights)};
  }
  device.run(kernel);
  return field;
}

}  // namespace

ChannelBuffer generate_smooth_noise(const Device& device, Shape shape, float grid_scale, std::uint64_t rng_key,
                                    float stddev) {
  Shape grid_shape;
  // The epsilon prevents floating-point error from rounding up an integer product such as 0.025 * 120.
  for (int axis = 0; axis < 3; ++axis)
    grid_shape[axis] = std::max(2, static_cast<int>(std::ceil(double{grid_scale} * shape[axis] - 1e-5)));
  const ChannelBuffer control_grid = ChannelBuffer::allocate(device, grid_shape);
  device.run(kernels::AddGaussianNoise{{.shape = grid_shape}, control_grid.as_output(), rng_key, 0, stddev});
  return upsample_control_grid(device, shape, control_grid, 2);
}

ChannelBuffer evaluate_cubic_spline(const Device& device, Shape shape, KernelInput control_points) {
  return upsample_control_grid(device, shape, control_points, 4);
}

}  // namespace augscope
