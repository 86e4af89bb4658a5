// One VTK render window shared by all slice views, with one renderer per view. A single OpenGL context initializes and
// renders much faster than one context per view, especially with software rendering.
#pragma once

#include <QImage>
#include <QWidget>
#include <functional>

namespace augscope {

/// Input of one renderer. `viewport` and `image_rect` are in canvas pixels.
struct CanvasPane {
  QRect viewport;
  QImage image;  ///< The slice image in RGB888 format, or a null image.
  QRectF image_rect;
};

/// Sets the default QSurfaceFormat that VTK requires. Must be called before QApplication is constructed.
void set_default_opengl_format();

/// Returns the reason that VTK cannot render on this display, or an empty string if OpenGL 3.2 is usable.
[[nodiscard]] QString get_opengl_error();

/// Creates a widget that calls `get_panes` on every repaint and renders the returned panes.
[[nodiscard]] QWidget* make_vtk_canvas(std::function<std::vector<CanvasPane>()> get_panes, QWidget* parent);

}  // namespace augscope
