#pragma once

#include "ops/channel_buffer.h"

namespace augscope {

/// Returns Gaussian noise sampled on a grid of max(2, ceil(grid_scale * shape[axis])) points per axis and upsampled
/// linearly to `shape` with aligned corners.
[[nodiscard]] ChannelBuffer generate_smooth_noise(const Device& device, Shape shape, float grid_scale,
                                                  std::uint64_t rng_key, float stddev = 1);

/// Evaluates a uniform cubic B-spline over `shape`. On each axis, `control_points` has three more points than the
/// spline has cells.
[[nodiscard]] ChannelBuffer evaluate_cubic_spline(const Device& device, Shape shape, KernelInput control_points);

}  // namespace augscope
