#include "ops/visible_region.h"

#include <algorithm>
#include <cmath>

namespace augscope {
namespace {

/// Sets `box` along `axis` to the part of [begin_index, end_index) that is within `axis_length`.
void set_clamped_range(Box& box, int axis, double begin_index, double end_index, int axis_length) {
  // fmax() and fmin() replace a NaN bound with the bound of the axis.
  box.start[axis] = static_cast<int>(std::fmin(std::fmax(begin_index, 0), axis_length));
  box.size[axis] = static_cast<int>(std::fmax(std::fmin(end_index, axis_length), box.start[axis])) - box.start[axis];
}

Buffer<Label> make_box_mask(const Device& device, const Box& box, Shape shape) {
  const Shape box_shape{box.size[0], box.size[1], box.size[2]};
  const Buffer<Label> box_voxels =
      copy_box<Label>(device, device.upload<Label>({1}).get(), {}, box_shape, {}, {BorderMode::Clamp});
  return copy_box<Label>(device, box_voxels.get(), box_shape, shape,
                         {{{-box.start[0]}, {-box.start[1]}, {-box.start[2]}}}, {});
}

/// Returns a box that contains every output voxel of `warp` whose nearest input voxel is in `box`.
Box compute_warped_bounds(const Box& box, Shape input_shape, const Warp& warp) {
  // Covers the rounding error of the kernel's float32 positions.
  constexpr double kToleranceVoxels = 0.02;
  const Shape output_shape = warp.output_shape;
  Box bounds{{}, {output_shape.d, output_shape.h, output_shape.w}};
  if (!warp.displacement_fields.empty()) return bounds;
  Affine output_to_input = warp.output_to_input;
  for (int axis = 0; axis < 3; ++axis) {
    if (warp.is_single_slice(input_shape, axis)) output_to_input.rows[axis] = Affine{}.rows[axis];
  }
  const Affine input_to_output = output_to_input.compute_inverse();
  Vector box_center{};
  for (int axis = 0; axis < 3; ++axis) box_center[axis] = box.start[axis] + (box.size[axis] - 1) / 2.0;
  const Vector output_center = input_to_output(box_center);
  for (int axis = 0; axis < 3; ++axis) {
    double half_extent = kToleranceVoxels;
    for (int j = 0; j < 3; ++j) half_extent += std::abs(input_to_output.rows[axis][j]) * box.size[j] / 2;
    set_clamped_range(bounds, axis, std::ceil(output_center[axis] - half_extent),
                      std::floor(output_center[axis] + half_extent) + 1, output_shape[axis]);
  }
  return bounds;
}

}  // namespace

void copy_visible_region(const Device& device, Sample& sample, Shape output_shape, const AxisCopies& axis_mappings) {
  if (!sample.visible_box) return;
  Box& box = *sample.visible_box;
  for (int axis = 0; axis < 3; ++axis) {
    const AxisMapping& mapping = axis_mappings[axis];
    const int begin_index = std::max(box.start[axis], mapping.valid_begin) - mapping.start_index;
    const int end_index = std::min(box.start[axis] + box.size[axis], mapping.valid_end) - mapping.start_index;
    set_clamped_range(box, axis, mapping.is_reversed ? 1 - end_index : begin_index,
                      mapping.is_reversed ? 1 - begin_index : end_index, output_shape[axis]);
  }
  if (sample.visibility_mask)
    sample.visibility_mask =
        copy_box<Label>(device, sample.visibility_mask.get(), sample.shape, output_shape, axis_mappings, {});
}

void warp_visible_region(const Device& device, Sample& sample, const Warp& warp) {
  if (!sample.visible_box) return;
  if (std::ranges::min(sample.visible_box->size) == 0) {
    sample.visible_box = Box{};
    sample.visibility_mask = nullptr;
    return;
  }
  const Buffer<Label> input_mask =
      sample.visibility_mask ? sample.visibility_mask : make_box_mask(device, *sample.visible_box, sample.shape);
  sample.visibility_mask = warp.resample_labels(device, input_mask.get(), sample.shape, {});
  sample.visible_box = compute_warped_bounds(*sample.visible_box, sample.shape, warp);
}

}  // namespace augscope
