// Renders slices of a stage in radiological orientation: the patient's right is on the left of the screen.
#pragma once

#include <QImage>
#include <QPointF>
#include <QRectF>

#include "base/limits.h"
#include "ui/pipeline/models/stage_image.h"

namespace augscope {

enum class AnatomicalPlane : std::uint8_t { Axial, Coronal, Sagittal };

[[nodiscard]] QString get_plane_name(AnatomicalPlane plane);
/// Returns the plane whose slices have the largest voxel count.
[[nodiscard]] AnatomicalPlane find_largest_plane(const Grid& grid);

/// Maps the voxels of one stage to RGB, using an intensity window and a label overlay.
struct VoxelColorMap {
  const StageImage& stage;
  int channel_index = 0;
  Range intensity_window;
  double label_opacity = 0;
  const Label* labels = nullptr;  ///< The label overlay, with the memory layout of `stage.sample`; may be null.

  /// Returns black if `voxel` is outside the stage, and magenta if its value is non-finite.
  [[nodiscard]] QRgb operator()(const Index3& voxel) const;
};

/// Maps the voxel slices closest to an anatomical plane to the screen. Screen coordinates are in millimeters from the
/// top left corner of the grid's slice.
class SliceLayout {
 public:
  SliceLayout(const Grid& grid, AnatomicalPlane plane);

  /// Returns the array axis perpendicular to the screen.
  [[nodiscard]] int get_normal_axis() const { return axes_[2].array_axis; }
  /// Returns one anatomical direction letter each for the left, right, top and bottom edge; question marks if the file
  /// has no orientation.
  [[nodiscard]] QString get_orientation_labels() const { return orientation_labels_; }
  [[nodiscard]] QRectF get_slice_rect() const { return to_screen_rect({{}, {shape_.d, shape_.h, shape_.w}}); }
  [[nodiscard]] QRectF to_screen_rect(const Box& box) const;
  /// Returns `voxel` with its two in-plane coordinates set from the screen position `point`.
  [[nodiscard]] Index3 to_voxel_index(QPointF point, Index3 voxel) const;

  /// The render_* methods return one pixel per voxel of the stage's box (stage B's in a comparison), limited to
  /// `max_size_pixels` per edge. The image is null if the slice is outside the box.
  [[nodiscard]] QImage render_slice(const VoxelColorMap& color_map, int slice_index,
                                    int max_size_pixels = limits::kMaxAxisLength) const;
  /// Renders the visible voxels of `stage` in black, and the occluded voxels in white.
  [[nodiscard]] QImage render_visibility(const StageImage& stage, int slice_index, int max_size_pixels) const;
  /// Renders `color_map_a` to the left of `voxel`, and `color_map_b` from `voxel` to the right edge.
  [[nodiscard]] QImage render_wipe(const VoxelColorMap& color_map_a, const VoxelColorMap& color_map_b,
                                   const Index3& voxel) const;
  /// Renders the intensities of `color_map_b` minus those of `color_map_a`: blue for negative and orange for positive
  /// differences, saturating at `max_difference`.
  [[nodiscard]] QImage render_difference(const VoxelColorMap& color_map_a, const VoxelColorMap& color_map_b,
                                         int slice_index, double max_difference) const;

 private:
  struct ScreenAxis {
    int array_axis;
    bool is_reversed;  ///< True if the voxel index decreases rightward or downward.
    double spacing_mm;
  };

  template <class ColorFunction>
  [[nodiscard]] QImage rasterize_slice(const StageImage& stage, int slice_index, const ColorFunction& get_color,
                                       int max_size_pixels = limits::kMaxAxisLength) const;

  Shape shape_;
  std::array<ScreenAxis, 3> axes_{};  ///< The horizontal, vertical and normal screen axes.
  QString orientation_labels_;
};

[[nodiscard]] QRgb get_label_color(int label);

}  // namespace augscope
