// Geometric operations that transform a sample's image and labels consistently.
#pragma once

#include "base/affine.h"
#include "kernels/copy.h"
#include "kernels/warp.h"
#include "ops/sample.h"

namespace augscope {

using kernels::AxisMapping;
using kernels::BorderMode;
using AxisCopies = std::array<AxisMapping, 3>;

struct Padding {
  BorderMode border_mode = BorderMode::Fill;
  kernels::DeviceScalar fill_value;
};

template <class T>
[[nodiscard]] Buffer<T> copy_box(const Device& device, const T* source, Shape input_shape, Shape output_shape,
                                 const AxisCopies& axis_mappings, Padding padding, Buffer<T> destination = nullptr) {
  if (!destination) destination = device.allocate<T>(output_shape.size());
  device.run(kernels::CopyBox<T>{source,
                                 input_shape,
                                 destination.get(),
                                 output_shape,
                                 {axis_mappings[0], axis_mappings[1], axis_mappings[2]},
                                 padding.border_mode,
                                 padding.fill_value});
  return destination;
}

/// Returns a copy of `source` padded by `margin_voxels` on every side.
template <class T>
[[nodiscard]] Buffer<T> pad_volume(const Device& device, const T* source, Shape shape, int margin_voxels,
                                   Padding padding) {
  const Shape output_shape{shape.d + 2 * margin_voxels, shape.h + 2 * margin_voxels, shape.w + 2 * margin_voxels};
  return copy_box(device, source, shape, output_shape, {{{-margin_voxels}, {-margin_voxels}, {-margin_voxels}}},
                  padding);
}

void copy_box(const Device& device, Sample& sample, Shape output_shape, const AxisCopies& axis_mappings,
              Padding image_padding, Padding label_padding = {});
/// Flips `sample` along the array axes `flip_axes`, and exchanges the two labels of each of `exchanged_pairs`.
void flip_sample(const Device& device, Sample& sample, const std::vector<int>& flip_axes,
                 const LabelPairs& exchanged_pairs = {});
/// Crops or pads `sample` to the box of `output_shape` that begins at `start_index`.
void crop_or_pad(const Device& device, Sample& sample, const Index3& start_index, Shape output_shape,
                 Padding image_padding = {}, Padding label_padding = {});
/// Crops or zero-pads `sample` to `output_shape` about its center.
void center_crop_or_pad(const Device& device, Sample& sample, Shape output_shape);

/// Finalizes a training patch after the CPU section: sets the label and the masked channels to 0 wherever the label is
/// -1, and resets `sample.masked_channels`.
void zero_outside_mask(const Device& device, Sample& sample);

[[nodiscard]] Vector compute_center(Shape shape);
/// Returns whether the largest in-plane extent exceeds 3 times the depth. Such a patch is rotated in-plane only, by any
/// angle.
[[nodiscard]] inline bool is_anisotropic_patch(Shape patch_shape) {
  return std::max(patch_shape.h, patch_shape.w) > 3 * patch_shape.d;
}

/// A resampling in which output voxel i reads the input at output_to_input(i + d), where d is the value of
/// `displacement_fields` at i.
struct Warp {
  Shape output_shape;
  Affine output_to_input;
  std::vector<ChannelBuffer> displacement_fields;  ///< One field per axis; empty for an affine warp.

  [[nodiscard]] ChannelBuffer resample_image(const Device& device, const ChannelBuffer& input,
                                             kernels::BoundaryCondition boundary, bool use_nearest = false) const;
  [[nodiscard]] Buffer<Label> resample_labels(
      const Device& device, const Label* label_map, Shape input_shape, kernels::BoundaryCondition boundary,
      kernels::WarpLabels::Interpolation interpolation = kernels::WarpLabels::Interpolation::Nearest,
      int default_label = 0) const;
  /// Returns whether `axis` has length 1 in both shapes. Such an axis has no neighbors to interpolate, and is not
  /// warped.
  [[nodiscard]] bool is_single_slice(Shape input_shape, int axis) const {
    return input_shape[axis] == 1 && output_shape[axis] == 1;
  }

 private:
  [[nodiscard]] kernels::SamplingTransform make_sampling_transform(Shape input_shape) const;
};

}  // namespace augscope
