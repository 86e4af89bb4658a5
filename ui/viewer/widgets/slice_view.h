// View of one anatomical plane of one stage. Handles mouse input and draws the annotations; if OpenGL is available, VTK
// renders the slice image underneath.
#pragma once

#include <QWidget>

#include "ui/viewer/models/view_state.h"

namespace augscope {

class SliceView : public QWidget {
  Q_OBJECT

 public:
  SliceView(ViewState& view_state, Side side, AnatomicalPlane plane, bool use_software_rendering, QWidget* parent);

  [[nodiscard]] AnatomicalPlane get_plane() const { return plane_; }
  /// Re-renders the slice image if the view state's revision or the slice index has changed.
  void refresh_image();
  [[nodiscard]] const QImage& get_image() const { return image_; }
  /// Returns the bounds of the slice image in widget coordinates.
  [[nodiscard]] QRectF get_image_rect() const;
  /// Maps `box`, in voxels of the input grid, to widget coordinates.
  [[nodiscard]] QRectF map_box_to_widget(const Box& box) const;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;

 private:
  [[nodiscard]] SliceLayout get_slice_layout() const { return {view_state_.get_preview()->grid, plane_}; }
  /// Returns the transform from in-plane millimeters to widget pixels.
  [[nodiscard]] QTransform get_view_transform() const;
  void zoom_at_point(QPointF point, double zoom_factor);
  void draw_crop_box(QPainter& painter) const;
  void draw_crosshair(QPainter& painter) const;
  void draw_captions(QPainter& painter) const;

  ViewState& view_state_;
  Side side_;
  AnatomicalPlane plane_;
  bool use_software_rendering_;
  QImage image_;
  std::pair<int, int> image_cache_key_{-1, -1};  ///< (revision, slice index) of `image_`.
  QPointF press_position_;
  QPointF last_drag_position_;
  int wheel_delta_remainder_ = 0;  ///< Accumulated rotation below one wheel step, in 1/8 degree.
};

}  // namespace augscope
