#include "kernels/warp.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

/// Two adjacent in-bounds voxels on one axis and their linear weights. The weights decrease to 0 for positions outside
/// the input.
struct AxisTaps {
  int first_index;
  float weights[2];

  [[nodiscard]] AUG_DEVICE float get_total_weight() const { return weights[0] + weights[1]; }
};

/// Maps the voxels of one output row to positions along one input axis. kUseGeneralSampler enables displacement and
/// mirroring.
template <bool kUseGeneralSampler>
struct AxisSampler {
  float start_position;
  float z_coefficient;
  float y_coefficient;
  float x_coefficient;
  float last_index;
  float fill_extent;
  float margin_voxels;
  float mirror_origin;
  float mirror_period;

  AUG_DEVICE AxisSampler(const SamplingTransform& mapping, const BoundaryCondition& boundary, int axis, Row row)
      : z_coefficient(mapping.matrix[axis][0]),
        y_coefficient(mapping.matrix[axis][1]),
        x_coefficient(mapping.matrix[axis][2]),
        last_index(static_cast<float>(mapping.source_shape[axis] - 1)),
        fill_extent(boundary.border == BorderMode::Fill ? 1 : 0),
        margin_voxels(boundary.margin_voxels),
        mirror_origin(boundary.border == BorderMode::MirrorRepeat ? -0.5F : 0),
        mirror_period(boundary.border >= BorderMode::Mirror ? 2 * (last_index - 2 * mirror_origin) : 0) {
    start_position =
        z_coefficient * static_cast<float>(row.z) + y_coefficient * static_cast<float>(row.y) + mapping.matrix[axis][3];
  }

  [[nodiscard]] AUG_DEVICE bool is_within_margin(float position) const {
    return static_cast<bool>(static_cast<int>(position >= -margin_voxels) &
                             static_cast<int>(position <= last_index + margin_voxels));
  }

  /// Returns `position` resolved by the border mode. With BorderMode::Fill, the result may be up to one voxel out of
  /// bounds.
  [[nodiscard]] AUG_DEVICE float apply_border_mode(float position) const {
    if constexpr (kUseGeneralSampler) {
      const float offset = position - mirror_origin;
      const float mirrored_position =
          fabsf(offset - mirror_period * rintf(offset / maximum(mirror_period, 1.0F))) + mirror_origin;
      position = mirror_period > 0 ? mirrored_position : position;
    }
    return position > -fill_extent ? minimum(position, last_index + fill_extent) : -fill_extent;
  }

  [[nodiscard]] AUG_DEVICE AxisTaps compute_taps(float position, bool use_nearest) const {
    const float resolved_position = use_nearest ? rintf(apply_border_mode(position)) : apply_border_mode(position);
    const int first_index = static_cast<int>(maximum(minimum(resolved_position, last_index - 1), 0.0F));
    const float offset = resolved_position - static_cast<float>(first_index);
    return {first_index,
            {maximum(1 - fabsf(offset), 0.0F), maximum(minimum(last_index, 1.0F) - fabsf(offset - 1), 0.0F)}};
  }
};

/// The eight voxels around a position. Their offsets from the first voxel are constant, so each SIMD lane needs one
/// index.
struct InterpolationCell {
  AxisTaps z_taps;
  AxisTaps y_taps;
  AxisTaps x_taps;
  int depth;
  int height;
  int width;
  bool is_within_margin;

  template <class T>
  [[nodiscard]] AUG_DEVICE T read_corner(const T* values, int corner_index) const {
    const T* corner_values =
        values + ((minimum(corner_index / 4, depth - 1) * height + minimum(corner_index / 2 % 2, height - 1)) * width +
                  minimum(corner_index % 2, width - 1));
    return corner_values[(z_taps.first_index * height + y_taps.first_index) * width + x_taps.first_index];
  }
  [[nodiscard]] AUG_DEVICE float get_corner_weight(int corner_index) const {
    return z_taps.weights[corner_index / 4] * y_taps.weights[corner_index / 2 % 2] * x_taps.weights[corner_index % 2];
  }
};

constexpr int kZeroIndex = -1;
constexpr int kFillIndex = -2;

template <bool kUseGeneralSampler, bool kHasDisplacement>
struct RowSampler {
  AxisSampler<kUseGeneralSampler> z_sampler;
  AxisSampler<kUseGeneralSampler> y_sampler;
  AxisSampler<kUseGeneralSampler> x_sampler;
  Shape source_shape;
  const float* displacement_rows[3] = {};

  AUG_DEVICE RowSampler(const SamplingTransform& mapping, const BoundaryCondition& boundary, Row row)
      : z_sampler(mapping, boundary, 0, row),
        y_sampler(mapping, boundary, 1, row),
        x_sampler(mapping, boundary, 2, row),
        source_shape(mapping.source_shape) {
    if constexpr (kHasDisplacement) {
      AUG_UNROLL
      for (int axis = 0; axis < 3; ++axis)
        displacement_rows[axis] = mapping.displacement[axis] + mapping.target_shape.get_row_offset(row.z, row.y);
    }
  }

  [[nodiscard]] AUG_DEVICE float compute_position(const AxisSampler<kUseGeneralSampler>& axis_sampler, int i) const {
    const float affine_position = axis_sampler.start_position + axis_sampler.x_coefficient * static_cast<float>(i);
    if constexpr (kHasDisplacement) {
      return affine_position + axis_sampler.z_coefficient * displacement_rows[0][i] +
             axis_sampler.y_coefficient * displacement_rows[1][i] +
             axis_sampler.x_coefficient * displacement_rows[2][i];
    } else {
      return affine_position;
    }
  }

  [[nodiscard]] AUG_DEVICE InterpolationCell compute_cell(int i, bool use_nearest) const {
    const float position_z = compute_position(z_sampler, i);
    const float position_y = compute_position(y_sampler, i);
    const float position_x = compute_position(x_sampler, i);
    const int is_inside = static_cast<int>(z_sampler.is_within_margin(position_z)) &
                          static_cast<int>(y_sampler.is_within_margin(position_y)) &
                          static_cast<int>(x_sampler.is_within_margin(position_x));
    return {z_sampler.compute_taps(position_z, use_nearest),
            y_sampler.compute_taps(position_y, use_nearest),
            x_sampler.compute_taps(position_x, use_nearest),
            source_shape.d,
            source_shape.h,
            source_shape.w,
            is_inside != 0};
  }

  /// Returns the index of the nearest voxel, kZeroIndex if that voxel is out of bounds, or kFillIndex beyond the
  /// margin.
  [[nodiscard]] AUG_DEVICE int find_nearest_index(int i) const {
    int is_within_margin = 1;
    int is_inside = 1;
    const auto compute_axis_index = [&](const AxisSampler<kUseGeneralSampler>& axis_sampler) {
      const float position = compute_position(axis_sampler, i);
      const float rounded_position = rintf(axis_sampler.apply_border_mode(position));
      const float clamped_position = clip(rounded_position, 0.0F, axis_sampler.last_index);
      is_within_margin &= static_cast<int>(axis_sampler.is_within_margin(position));
      is_inside &= static_cast<int>(rounded_position == clamped_position);
      return static_cast<int>(clamped_position);
    };
    const int voxel_index =
        (compute_axis_index(z_sampler) * source_shape.h + compute_axis_index(y_sampler)) * source_shape.w +
        compute_axis_index(x_sampler);
    return is_within_margin == 0 ? kFillIndex : is_inside == 0 ? kZeroIndex : voxel_index;
  }
};

AUG_DEVICE inline float interpolate_trilinear(const float* values, const InterpolationCell& cell) {
  float sum = 0;
  AUG_UNROLL
  for (int corner_index = 0; corner_index < 8; ++corner_index)
    sum += cell.get_corner_weight(corner_index) * cell.read_corner(values, corner_index);
  return sum;
}

AUG_DEVICE inline int select_label_by_weight(const Label* labels, const InterpolationCell& cell, bool use_majority,
                                             int default_label) {
  int corner_labels[8];
  AUG_UNROLL
  for (int corner_index = 0; corner_index < 8; ++corner_index)
    corner_labels[corner_index] = cell.read_corner(labels, corner_index);
  int differing_bits = 0;
  AUG_UNROLL
  for (const int label : corner_labels) differing_bits |= label ^ corner_labels[0];
  if (differing_bits == 0 &&
      cell.z_taps.get_total_weight() * cell.y_taps.get_total_weight() * cell.x_taps.get_total_weight() > 0.75F)
    return corner_labels[0];
  constexpr int kNoLabel = -0x10000;
  int best_label = kNoLabel;
  float max_weight = 0;
  AUG_UNROLL
  for (const int candidate_label : corner_labels) {
    float label_weight = 0;
    AUG_UNROLL
    for (int corner_index = 0; corner_index < 8; ++corner_index)
      label_weight += corner_labels[corner_index] == candidate_label ? cell.get_corner_weight(corner_index) : 0.0F;
    const int majority_label = label_weight >= 0.5F ? maximum(best_label, candidate_label) : best_label;
    const int max_weight_label = label_weight > max_weight    ? candidate_label
                                 : label_weight == max_weight ? minimum(best_label, candidate_label)
                                                              : best_label;
    best_label = use_majority ? majority_label : max_weight_label;
    max_weight = maximum(max_weight, label_weight);
  }
  return best_label == kNoLabel ? default_label : best_label;
}

template <bool kUseGeneralSampler, bool kHasDisplacement>
void launch_warp(LaunchTarget launch_target, const WarpImage& kernel) {
  map_rows(launch_target, kernel.mapping.target_shape, kernel.output, [=] AUG_DEVICE(Row row, float* output_row) {
    const RowSampler<kUseGeneralSampler, kHasDisplacement> sampler(kernel.mapping, kernel.boundary, row);
    row.for_each([=, source_data = kernel.input, fill_value = kernel.boundary.fill_value.get_value(),
                  use_nearest = kUseGeneralSampler && kernel.use_nearest](int x) {
      const InterpolationCell cell = sampler.compute_cell(x, use_nearest);
      const float value = interpolate_trilinear(source_data, cell);
      output_row[x] =
          lerp(fill_value, 0, cell.is_within_margin ? 1.0F : 0.0F) + value * (cell.is_within_margin ? 1.0F : 0.0F);
    });
  });
}

template <bool kUseGeneralSampler, bool kHasDisplacement>
void launch_warp(LaunchTarget launch_target, const WarpLabels& kernel) {
  for_each_row(launch_target, kernel.mapping.target_shape, [=] AUG_DEVICE(Row row) {
    const RowSampler<kUseGeneralSampler, kHasDisplacement> sampler(kernel.mapping, kernel.boundary, row);
    const auto fill_value = static_cast<int>(kernel.boundary.fill_value.get_value());
    Label* output_row = kernel.target + kernel.mapping.target_shape.get_row_offset(row.z, row.y);

    if (kernel.interpolation == WarpLabels::Interpolation::Nearest) {
      row.for_each_staged(
          [=](int x) { return sampler.find_nearest_index(x); },
          [=, source_data = kernel.source](int x, int index) {
            output_row[x] = static_cast<Label>(index >= 0 ? source_data[index] : index == kFillIndex ? fill_value : 0);
          });
    } else {
      row.for_each([=, source_data = kernel.source,
                    use_majority = kernel.interpolation == WarpLabels::Interpolation::Majority,
                    default_label = kernel.default_label](int x) {
        const InterpolationCell cell = sampler.compute_cell(x, false);
        output_row[x] = static_cast<Label>(cell.is_within_margin
                                               ? select_label_by_weight(source_data, cell, use_majority, default_label)
                                               : fill_value);
      });
    }
  });
}

template <class Kernel>
void dispatch_warp(LaunchTarget launch_target, const Kernel& kernel, bool use_general_sampler) {
  if (kernel.mapping.displacement[0] != nullptr) {
    launch_warp<true, true>(launch_target, kernel);
  } else if (use_general_sampler || kernel.boundary.border >= BorderMode::Mirror) {
    launch_warp<true, false>(launch_target, kernel);
  } else {
    launch_warp<false, false>(launch_target, kernel);
  }
}

}  // namespace

void WarpImage::run(LaunchTarget launch_target) const { dispatch_warp(launch_target, *this, use_nearest); }

void WarpLabels::run(LaunchTarget launch_target) const { dispatch_warp(launch_target, *this, false); }

}  // namespace augscope::kernels
