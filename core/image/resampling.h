// Resamples full scans on the host as nnU-Net does: the outer boundaries of the source and target grids coincide,
// borders use edge replication, and there is no anti-aliasing.
#pragma once

#include <optional>

#include "base/affine.h"
#include "image/box.h"
#include "image/labels.h"

namespace augscope {

struct Interpolation {
  int order = 1;  ///< The interpolation order: 0 is nearest neighbor, 1 is linear, 3 is cubic B-spline.
  /// Enables or disables separate-z mode. If unset, the mode is enabled when the source or target spacing has an
  /// anisotropy ratio above 3.
  std::optional<bool> force_separate_z;
};

class VolumeResizer {
 public:
  /// The source indices of one output index, for interpolation orders 0 and 1.
  struct SourceIndices {
    int lower_index;
    int upper_index;
    double upper_weight;  ///< Linear weight of `upper_index`.
    int nearest_index;
  };

  /// In separate-z mode, the low-resolution axis uses nearest-neighbor interpolation. Spacings are in array axis order.
  VolumeResizer(Shape source_shape, Shape target_shape, const Vector& source_spacing, const Vector& target_spacing,
                Interpolation interpolation);

  [[nodiscard]] Shape get_target_shape() const { return target_shape_; }
  [[nodiscard]] std::vector<SourceIndices> compute_source_indices(int axis) const;

  /// Resamples `input` into `output`, clamped to the value range of the input volume (of each slice in separate-z
  /// mode).
  void resize_image(const float* input, float* output, int thread_count) const;
  /// Resamples the label map `input`: each output voxel gets the label with the largest linear interpolation weight.
  /// Ties are resolved in favor of the nearest voxel's label, then the smallest label.
  [[nodiscard]] Buffer<Label> resize_labels(const Label* input, int thread_count) const;

 private:
  [[nodiscard]] double compute_source_position(int axis, int target_index) const {
    return (target_index + 0.5) * (1.0 * source_shape_[axis] / target_shape_[axis]) - 0.5;
  }
  [[nodiscard]] int get_axis_order(int axis) const {
    return axis == separate_axis_ || source_shape_[axis] == target_shape_[axis] ? 0 : order_;
  }
  void resample_axis(const float* input, Shape shape, int axis, float* output, int thread_count) const;

  Shape source_shape_;
  Shape target_shape_;
  int order_;
  int separate_axis_ = -1;
};

}  // namespace augscope
