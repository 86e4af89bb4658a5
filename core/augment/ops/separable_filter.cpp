#include "ops/separable_filter.h"

#include <algorithm>

#include "kernels/filter.h"
#include "kernels/pointwise.h"

namespace augscope {

AxisFilter AxisFilter::make_gaussian(int axis_length, double sigma, int radius, kernels::BorderMode border_mode) {
  std::vector<double> weights(2 * radius + 1, 1);
  double weight_sum = 0;
  for (int k = -radius; k <= radius; ++k) {
    if (k != 0) weights[k + radius] = std::exp(-0.5 * k * k / (sigma * sigma));
    weight_sum += weights[k + radius];
  }
  AxisFilter filter(axis_length);
  for (int i = 0; i < axis_length; ++i) {
    filter.rows_[i].reserve(weights.size());
    for (int k = -radius; k <= radius; ++k)
      filter.rows_[i].push_back(
          {kernels::resolve_border_index(i + k, axis_length, border_mode), weights[k + radius] / weight_sum});
  }
  return filter;
}

std::optional<AxisFilter> AxisFilter::make_gaussian(int axis_length, double sigma) {
  if (sigma <= 0) return std::nullopt;
  return make_gaussian(axis_length, sigma, std::max(1, static_cast<int>(std::ceil(3 * sigma))),
                       kernels::BorderMode::Mirror);
}

AxisFilter AxisFilter::make_linear(int input_length, int output_length, double start_position, double step_size) {
  AxisFilter filter(output_length);
  for (int i = 0; i < output_length; ++i) {
    const double position = std::clamp(start_position + i * step_size, 0.0, input_length - 1.0);
    const int lower_index = static_cast<int>(position);
    filter.rows_[i] = {{lower_index, 1 - (position - lower_index)},
                       {std::min(lower_index + 1, input_length - 1), position - lower_index}};
  }
  return filter;
}

AxisFilter AxisFilter::make_linear(int input_length, int output_length) {
  return make_linear(input_length, output_length, 0.5 * input_length / output_length - 0.5,
                     1.0 * input_length / output_length);
}

AxisFilter AxisFilter::make_linear_align_corners(int input_length, int output_length) {
  return make_linear(input_length, output_length, 0, (input_length - 1.0) / std::max(output_length - 1, 1));
}

AxisFilter AxisFilter::make_nearest(int input_length, int output_length, double start_position, double step_size) {
  AxisFilter filter(output_length);
  // The epsilon prevents floating-point error from truncating an integer position to the previous index.
  for (int i = 0; i < output_length; ++i)
    filter.rows_[i] = {{std::clamp(static_cast<int>(start_position + i * step_size + 1e-9), 0, input_length - 1), 1}};
  return filter;
}

AxisFilter AxisFilter::make_nearest(int input_length, int output_length) {
  return make_nearest(input_length, output_length, 0.5 * input_length / output_length,
                      1.0 * input_length / output_length);
}

AxisFilter AxisFilter::operator*(const AxisFilter& rhs) const {
  AxisFilter composed_filter(static_cast<int>(rows_.size()));
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (const Tap outer_tap : rows_[i]) {
      for (const Tap inner_tap : rhs.rows_[outer_tap.input_index])
        composed_filter.rows_[i].push_back({inner_tap.input_index, outer_tap.weight * inner_tap.weight});
    }
  }
  return composed_filter;
}

void AxisFilter::apply(const Device& device, KernelInput input, int axis, const KernelOutput& output) const {
  const int axis_length = input.shape[axis];
  int band_radius = 0;
  for (int i = 0; i < axis_length; ++i) {
    for (const Tap tap : rows_[i])
      band_radius = std::max(band_radius, tap.weight > 0 ? std::abs(tap.input_index - i) : 0);
  }
  std::vector<float> weights(static_cast<std::size_t>(2 * band_radius + 1) * axis_length);
  const auto get_weight = [&](int tap_offset, int row_index) -> float& {
    return weights[static_cast<std::size_t>(tap_offset + band_radius) * axis_length + row_index];
  };
  for (int i = 0; i < axis_length; ++i) {
    for (const Tap tap : rows_[i]) {
      if (tap.weight > 1e-12) get_weight(tap.input_index - i, i) += static_cast<float>(tap.weight);
    }
    get_weight(0, i) = rows_[i].empty() ? 0 : 1;
  }
  device.run(kernels::FilterAxis{input, output, axis, band_radius, device.upload(weights).get()});
}

void apply_separable_filter(const Device& device, KernelInput input, const SeparableFilter& axis_filters,
                            const KernelOutput& output) {
  auto remaining_pass_count =
      std::ranges::count_if(axis_filters, [](const auto& filter) { return filter.has_value(); });
  if (remaining_pass_count == 0) device.run(kernels::Identity{input, output});
  // The passes alternate between `output` and `scratch_buffer`, ordered so that the last pass writes `output`.
  const ChannelBuffer scratch_buffer =
      remaining_pass_count > 1 ? ChannelBuffer::allocate(device, input.shape) : ChannelBuffer{};
  for (int axis = 0; axis < 3; ++axis) {
    const std::optional<AxisFilter>& filter = axis_filters[axis];
    if (!filter) continue;
    const KernelOutput pass_output = --remaining_pass_count == 0 ? output
                                     : remaining_pass_count == 1 ? scratch_buffer.as_output()
                                                                 : KernelOutput{output.data};
    filter->apply(device, input, axis, pass_output);
    input.data = pass_output.data;
  }
}

SeparableFilter make_gaussian_filters(Shape shape, const std::array<float, 3>& sigmas) {
  return {AxisFilter::make_gaussian(shape.d, sigmas[0]), AxisFilter::make_gaussian(shape.h, sigmas[1]),
          AxisFilter::make_gaussian(shape.w, sigmas[2])};
}

ChannelBuffer apply_gaussian_blur(const Device& device, const ChannelBuffer& input, float sigma) {
  if (sigma <= 0) return input;
  ChannelBuffer output = ChannelBuffer::allocate(device, input.shape);
  apply_separable_filter(device, input, make_gaussian_filters(input.shape, {sigma, sigma, sigma}), output.as_output());
  return output;
}

int compute_scaled_length(int axis_length, float scale_factor) {
  return std::max(1, static_cast<int>(std::rint(scale_factor * static_cast<float>(axis_length))));
}

}  // namespace augscope
