#include "image/resampling.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "compute/launch/launchers.h"

namespace augscope {
namespace {

using kernels::cpu::run_tasks;

/// Filter radius in samples. Cubic spline weights at larger distances are below 2e-7.
constexpr int kSplineRadius = 12;

/// Returns the weight of a sample at `distance` in the cardinal cubic spline (the B-spline convolved with its
/// prefilter).
double evaluate_cardinal_spline(double distance) {
  double weight = 0;
  const auto first_knot = static_cast<int>(std::floor(distance)) - 1;
  for (int knot_index = first_knot; knot_index < first_knot + 4; ++knot_index) {
    const double knot_distance = std::abs(distance - knot_index);
    const double basis_value = knot_distance < 1 ? 2.0 / 3 - knot_distance * knot_distance * (1 - knot_distance / 2)
                                                 : (2 - knot_distance) * (2 - knot_distance) * (2 - knot_distance) / 6;
    weight += basis_value * std::numbers::sqrt3 * std::pow(std::numbers::sqrt3 - 2, std::abs(knot_index));
  }
  return weight;
}

/// A 1D resampling filter. Output element i is the weighted sum of `tap_count` consecutive input elements starting at
/// start_indices[i].
struct FilterTaps {
  int tap_count;
  std::vector<int> start_indices;
  std::vector<float> weights;

  void filter_inner_axis(const float* input, int row_count, int axis_size, float* output, int thread_count) const {
    run_tasks(thread_count, row_count, [&](int row_index) {
      for (std::size_t i = 0; i < start_indices.size(); ++i) {
        const float* source_values = input + std::ptrdiff_t{row_index} * axis_size + start_indices[i];
        const float* tap_weights = weights.data() + i * tap_count;
        float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
        for (int k = 0; k < tap_count; ++k) sum += tap_weights[k] * source_values[k];
        output[row_index * start_indices.size() + i] = sum;
      }
    });
  }

  void filter_outer_axis(const float* input, int group_count, int axis_size, int inner_size, float* output,
                         int thread_count) const {
    constexpr int kChunkSize = 256;
    const int chunk_count = kernels::cpu::count_blocks(inner_size, kChunkSize);
    run_tasks(thread_count, group_count * chunk_count, [&](int task_index) {
      const std::ptrdiff_t group_index = task_index / chunk_count;
      const int chunk_begin = task_index % chunk_count * kChunkSize;
      const int chunk_size = std::min(kChunkSize, inner_size - chunk_begin);
      for (std::ptrdiff_t i = 0; i < std::ssize(start_indices); ++i) {
        alignas(64) std::array<float, kChunkSize> sums{};
        for (int k = 0; k < tap_count; ++k) {
          const float* source_values =
              input + (group_index * axis_size + start_indices[i] + k) * inner_size + chunk_begin;
          const float weight = weights[i * tap_count + k];
          for (int x = 0; x < chunk_size; ++x) sums[x] += weight * source_values[x];
        }
        std::copy_n(sums.begin(), chunk_size,
                    output + (group_index * std::ssize(start_indices) + i) * inner_size + chunk_begin);
      }
    });
  }
};

/// Calls visitor(slice_index, value) for every voxel, where `slice_index` is the index along `axis`, or 0 if `axis` is
/// negative.
template <class T, class Visitor>
void for_each_slice_voxel(T* values, Shape shape, int axis, const Visitor& visitor) {
  for (int row_index = 0; row_index < shape.d * shape.h; ++row_index) {
    T* row_values = values + shape.get_row_offset(0, row_index);
    const int slice_index = axis == 0 ? row_index / shape.h : axis == 1 ? row_index % shape.h : 0;
    for (int x = 0; x < shape.w; ++x) visitor(axis == 2 ? x : slice_index, row_values[x]);
  }
}

Label select_majority_label(const std::array<const Label*, 4>& rows, const std::array<double, 4>& row_weights,
                            const VolumeResizer::SourceIndices& x_indices, Label nearest_label) {
  constexpr double kTieTolerance = 1e-12;
  const auto compute_label_weight = [&](Label label) {
    double weight = 0;
    for (int row_index = 0; row_index < 4; ++row_index)
      weight +=
          row_weights[row_index] * ((rows[row_index][x_indices.lower_index] == label ? 1 - x_indices.upper_weight : 0) +
                                    (rows[row_index][x_indices.upper_index] == label ? x_indices.upper_weight : 0));
    return weight;
  };
  Label best_label = nearest_label;
  double max_weight = compute_label_weight(nearest_label);
  for (int corner_index = 0; corner_index < 8 && max_weight < 0.5; ++corner_index) {
    const Label label = rows[corner_index / 2][corner_index % 2 == 0 ? x_indices.lower_index : x_indices.upper_index];
    const double weight = compute_label_weight(label);
    if (weight > max_weight + kTieTolerance ||
        (weight > max_weight - kTieTolerance && best_label != nearest_label && label < best_label)) {
      best_label = label;
      max_weight = weight;
    }
  }
  return best_label;
}

}  // namespace

VolumeResizer::VolumeResizer(Shape source_shape, Shape target_shape, const Vector& source_spacing,
                             const Vector& target_spacing, Interpolation interpolation)
    : source_shape_(source_shape), target_shape_(target_shape), order_(interpolation.order) {
  const auto is_anisotropic = [](const Vector& spacing) {
    return std::ranges::max(spacing) / std::ranges::min(spacing) > 3;
  };
  if (!interpolation.force_separate_z.value_or(is_anisotropic(source_spacing) || is_anisotropic(target_spacing)))
    return;
  const Vector& spacing =
      interpolation.force_separate_z || is_anisotropic(source_spacing) ? source_spacing : target_spacing;
  const auto* max_spacing = std::ranges::max_element(spacing);
  if (std::ranges::count(spacing, *max_spacing) == 1) separate_axis_ = static_cast<int>(max_spacing - spacing.begin());
}

std::vector<VolumeResizer::SourceIndices> VolumeResizer::compute_source_indices(int axis) const {
  const auto clamp_index = [max_index = source_shape_[axis] - 1](double index) {
    return std::clamp(static_cast<int>(index), 0, max_index);
  };
  std::vector<SourceIndices> source_indices;
  for (int target_index = 0; target_index < target_shape_[axis]; ++target_index) {
    const double source_position = compute_source_position(axis, target_index);
    const double lower_index = std::floor(source_position);
    const int nearest_index = clamp_index(std::floor(source_position + 0.5));
    source_indices.push_back(get_axis_order(axis) == 0
                                 ? SourceIndices{nearest_index, nearest_index, 0, nearest_index}
                                 : SourceIndices{clamp_index(lower_index), clamp_index(lower_index + 1),
                                                 source_position - lower_index, nearest_index});
  }
  return source_indices;
}

void VolumeResizer::resample_axis(const float* input, Shape shape, int axis, float* output, int thread_count) const {
  const int axis_size = shape[axis];
  const int order = get_axis_order(axis);
  FilterTaps taps{std::min(axis_size, order == 3 ? 2 * kSplineRadius : order + 1), {}, {}};
  taps.weights.resize(static_cast<std::size_t>(taps.tap_count) * target_shape_[axis]);
  const std::vector<SourceIndices> source_indices = compute_source_indices(axis);
  for (int target_index = 0; target_index < target_shape_[axis]; ++target_index) {
    const double source_position = compute_source_position(axis, target_index);
    const int min_index = order == 3 ? static_cast<int>(std::floor(source_position)) - kSplineRadius + 1
                                     : source_indices[target_index].lower_index;
    const int start_index = taps.start_indices.emplace_back(std::clamp(min_index, 0, axis_size - taps.tap_count));
    const auto add_weight = [&](int input_index, double weight) {
      taps.weights[target_index * taps.tap_count + std::clamp(input_index, 0, axis_size - 1) - start_index] +=
          static_cast<float>(weight);
    };
    for (int k = min_index; order == 3 && k < min_index + 2 * kSplineRadius; ++k)
      add_weight(k, evaluate_cardinal_spline(source_position - k));
    if (order == 3) continue;
    add_weight(source_indices[target_index].lower_index, 1 - source_indices[target_index].upper_weight);
    add_weight(source_indices[target_index].upper_index, source_indices[target_index].upper_weight);
  }
  if (axis == 2) {
    taps.filter_inner_axis(input, shape.d * shape.h, axis_size, output, thread_count);
  } else {
    taps.filter_outer_axis(input, axis == 0 ? 1 : shape.d, axis_size, axis == 0 ? shape.h * shape.w : shape.w, output,
                           thread_count);
  }
}

void VolumeResizer::resize_image(const float* input, float* output, int thread_count) const {
  std::vector<std::pair<float, float>> value_ranges(separate_axis_ < 0 ? 1 : source_shape_[separate_axis_],
                                                    {kInfinity, -kInfinity});
  for_each_slice_voxel(input, source_shape_, separate_axis_, [&](int slice_index, float value) {
    value_ranges[slice_index] = {std::min(value_ranges[slice_index].first, value),
                                 std::max(value_ranges[slice_index].second, value)};
  });

  // Resample the axis with the smallest scale factor first, to minimize the size of the intermediate volumes.
  std::vector<int> axes{2, 1, 0};
  std::erase_if(axes, [this](int axis) { return source_shape_[axis] == target_shape_[axis]; });
  std::ranges::stable_sort(axes, {}, [this](int axis) { return 1.0 * target_shape_[axis] / source_shape_[axis]; });
  if (axes.empty()) std::copy_n(input, source_shape_.size(), output);
  Buffer<float> intermediate_volume;
  Shape shape = source_shape_;
  for (const int axis : axes) {
    Shape next_shape = shape;
    next_shape[axis] = target_shape_[axis];
    Buffer<float> result = axis == axes.back() ? nullptr : Device().allocate<float>(next_shape.size());
    resample_axis(intermediate_volume ? intermediate_volume.get() : input, shape, axis, result ? result.get() : output,
                  thread_count);
    intermediate_volume = std::move(result);
    shape = next_shape;
  }
  if (separate_axis_ >= 0) {
    const auto source_ranges = std::exchange(value_ranges, {});
    for (const SourceIndices& indices : compute_source_indices(separate_axis_))
      value_ranges.push_back(source_ranges[indices.nearest_index]);
  }
  for_each_slice_voxel(output, target_shape_, separate_axis_, [&](int slice_index, float& value) {
    value = std::clamp(value, value_ranges[slice_index].first, value_ranges[slice_index].second);
  });
}

Buffer<Label> VolumeResizer::resize_labels(const Label* input, int thread_count) const {
  constexpr Label kMixedLabel = std::numeric_limits<Label>::min();
  const std::array<std::vector<SourceIndices>, 3> source_indices{compute_source_indices(0), compute_source_indices(1),
                                                                 compute_source_indices(2)};
  Buffer<Label> result = Device().allocate<Label>(target_shape_.size());
  run_tasks(thread_count, target_shape_.d, [&](int slice_index) {
    const SourceIndices& z_indices = source_indices[0][slice_index];
    std::vector<Label> uniform_labels(source_shape_.w);
    for (int row_index = 0; row_index < target_shape_.h; ++row_index) {
      const SourceIndices& y_indices = source_indices[1][row_index];
      const std::array rows{input + source_shape_.get_row_offset(z_indices.lower_index, y_indices.lower_index),
                            input + source_shape_.get_row_offset(z_indices.lower_index, y_indices.upper_index),
                            input + source_shape_.get_row_offset(z_indices.upper_index, y_indices.lower_index),
                            input + source_shape_.get_row_offset(z_indices.upper_index, y_indices.upper_index)};
      const std::array row_weights{(1 - z_indices.upper_weight) * (1 - y_indices.upper_weight),
                                   (1 - z_indices.upper_weight) * y_indices.upper_weight,
                                   z_indices.upper_weight * (1 - y_indices.upper_weight),
                                   z_indices.upper_weight * y_indices.upper_weight};
      for (int x = 0; x < source_shape_.w; ++x)
        uniform_labels[x] = ((rows[0][x] ^ rows[1][x]) | (rows[0][x] ^ rows[2][x]) | (rows[0][x] ^ rows[3][x])) == 0
                                ? rows[0][x]
                                : kMixedLabel;
      Label* output = result.get() + target_shape_.get_row_offset(slice_index, row_index);
      for (const SourceIndices& x_indices : source_indices[2]) {
        const bool is_uniform = uniform_labels[x_indices.lower_index] == uniform_labels[x_indices.upper_index] &&
                                uniform_labels[x_indices.lower_index] != kMixedLabel;
        *output++ = is_uniform
                        ? uniform_labels[x_indices.lower_index]
                        : select_majority_label(
                              rows, row_weights, x_indices,
                              input[source_shape_.get_row_offset(z_indices.nearest_index, y_indices.nearest_index) +
                                    x_indices.nearest_index]);
      }
    }
  });
  return result;
}

}  // namespace augscope
