// Separable linear filters. Each axis filter is a banded matrix that is built and composed on the host, and then
// applied in one pass.
#pragma once

#include <optional>

#include "compute/launch/scalar_math.h"
#include "ops/channel_buffer.h"

namespace augscope {

class AxisFilter {
 public:
  /// Returns a Gaussian filter whose weight at offset k is proportional to exp(-k^2 / (2 sigma^2)) for |k| <= radius.
  [[nodiscard]] static AxisFilter make_gaussian(int axis_length, double sigma, int radius,
                                                kernels::BorderMode border_mode);
  /// Returns a Gaussian filter with radius max(1, ceil(3 sigma)) and mirrored borders, or nullopt if `sigma` <= 0.
  [[nodiscard]] static std::optional<AxisFilter> make_gaussian(int axis_length, double sigma);
  /// Returns a filter whose output i is the input interpolated linearly at start_position + i * step_size, clamped to
  /// the edge voxels.
  [[nodiscard]] static AxisFilter make_linear(int input_length, int output_length, double start_position,
                                              double step_size);
  /// Returns a linear resize that aligns the outer voxel faces of both grids (align_corners=False).
  [[nodiscard]] static AxisFilter make_linear(int input_length, int output_length);
  /// Returns a linear resize that aligns the outer voxel centers of both grids (align_corners=True).
  [[nodiscard]] static AxisFilter make_linear_align_corners(int input_length, int output_length);
  /// Returns a filter whose output i is the input at index floor(start_position + i * step_size).
  [[nodiscard]] static AxisFilter make_nearest(int input_length, int output_length, double start_position,
                                               double step_size);
  /// Returns a nearest-neighbor resize: each output is the input voxel that contains the output voxel's center.
  [[nodiscard]] static AxisFilter make_nearest(int input_length, int output_length);

  /// Returns the composition that applies `rhs` first and this filter second.
  [[nodiscard]] AxisFilter operator*(const AxisFilter& rhs) const;
  /// Sets all weights of output `row_index` to zero.
  void clear_row(int row_index) { rows_[row_index].clear(); }
  /// Filters `input` along `axis`. The filter's input and output lengths must be equal.
  void apply(const Device& device, KernelInput input, int axis, const KernelOutput& output) const;

 private:
  struct Tap {
    int input_index;
    double weight;
  };
  explicit AxisFilter(int output_length) : rows_(output_length) {}

  std::vector<std::vector<Tap>> rows_;
};

using SeparableFilter = std::array<std::optional<AxisFilter>, 3>;

/// Applies each non-null element of `axis_filters` along its axis. `output` must not alias `input`.
void apply_separable_filter(const Device& device, KernelInput input, const SeparableFilter& axis_filters,
                            const KernelOutput& output);

/// Returns AxisFilter::make_gaussian() for each axis of `shape`.
[[nodiscard]] SeparableFilter make_gaussian_filters(Shape shape, const std::array<float, 3>& sigmas);
/// Returns `input` blurred isotropically, or `input` itself without a copy if `sigma` <= 0.
[[nodiscard]] ChannelBuffer apply_gaussian_blur(const Device& device, const ChannelBuffer& input, float sigma);

/// Returns `axis_length` * `scale_factor`, rounded half to even, with a minimum of 1.
[[nodiscard]] int compute_scaled_length(int axis_length, float scale_factor);

}  // namespace augscope
