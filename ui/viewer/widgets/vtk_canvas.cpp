#include "ui/viewer/widgets/vtk_canvas.h"

#include <QVTKOpenGLNativeWidget.h>
#include <vtkCamera.h>
#include <vtkGenericOpenGLRenderWindow.h>
#include <vtkImageActor.h>
#include <vtkImageData.h>
#include <vtkImageMapper3D.h>
#include <vtkRenderWindowInteractor.h>
#include <vtkRenderer.h>

#include <QGuiApplication>
#include <QOffscreenSurface>
#include <QOpenGLContext>
#include <deque>

#include "ui/common/widgets/theme.h"

namespace augscope {
namespace {

void set_renderer_background(vtkRenderer& renderer, const QColor& color) {
  renderer.SetBackground(color.redF(), color.greenF(), color.blueF());
}

/// Renders one CanvasPane. World coordinates are canvas pixels, with y negated.
class SliceRenderer {
 public:
  explicit SliceRenderer(vtkRenderWindow& render_window) {
    set_renderer_background(*renderer_, QColor(theme::kViewportBackgroundColor));
    renderer_->GetActiveCamera()->ParallelProjectionOn();
    renderer_->AddViewProp(image_actor_);
    image_actor_->GetMapper()->SetInputData(image_);
    image_actor_->GetMapper()->BorderOn();
    image_actor_->InterpolateOff();
    render_window.AddRenderer(renderer_);
  }

  void update_pane(const CanvasPane& pane, QSizeF canvas_size) {
    const QRectF viewport = pane.viewport;
    renderer_->SetDraw(viewport.isEmpty() ? 0 : 1);
    if (viewport.isEmpty()) return;
    renderer_->SetViewport(viewport.left() / canvas_size.width(), 1 - viewport.bottom() / canvas_size.height(),
                           viewport.right() / canvas_size.width(), 1 - viewport.top() / canvas_size.height());
    vtkCamera* camera = renderer_->GetActiveCamera();
    camera->SetFocalPoint(viewport.center().x(), -viewport.center().y(), 0);
    camera->SetPosition(viewport.center().x(), -viewport.center().y(), 10);
    camera->SetClippingRange(1, 100);
    camera->SetParallelScale(viewport.height() / 2);
    image_actor_->SetVisibility(pane.image.isNull() ? 0 : 1);
    if (!pane.image.isNull()) update_image(pane.image, pane.image_rect);
  }

 private:
  void update_image(const QImage& image, const QRectF& image_rect) {
    if (std::exchange(image_cache_key_, image.cacheKey()) != image.cacheKey()) {
      image_->SetDimensions(image.width(), image.height(), 1);
      image_->AllocateScalars(VTK_UNSIGNED_CHAR, 3);
      for (int y = 0; y < image.height(); ++y) {
        std::copy_n(image.constScanLine(image.height() - 1 - y), 3 * image.width(),
                    static_cast<uchar*>(image_->GetScalarPointer(0, y, 0)));
      }
      image_->Modified();
    }
    const QSizeF pixel_size(image_rect.width() / image.width(), image_rect.height() / image.height());
    image_actor_->SetDisplayExtent(image_->GetExtent());
    image_actor_->SetScale(pixel_size.width(), pixel_size.height(), 1);
    image_actor_->SetPosition(image_rect.left() + pixel_size.width() / 2,
                              -image_rect.bottom() + pixel_size.height() / 2, 0);
  }

  vtkNew<vtkRenderer> renderer_;
  vtkNew<vtkImageActor> image_actor_;
  vtkNew<vtkImageData> image_;
  qint64 image_cache_key_ = 0;
};

class VtkCanvas final : public QVTKOpenGLNativeWidget {
 public:
  VtkCanvas(std::function<std::vector<CanvasPane>()> get_panes, QWidget* parent)
      : QVTKOpenGLNativeWidget(parent), get_panes_(std::move(get_panes)) {
    setFocusPolicy(Qt::NoFocus);
    renderWindow()->SetMultiSamples(0);
    renderWindow()->GetInteractor()->SetInteractorStyle(nullptr);
    set_renderer_background(*background_renderer_, QColor(theme::kViewportSeparatorColor));
    renderWindow()->AddRenderer(background_renderer_);
  }

 protected:
  void paintGL() override {
    const std::vector<CanvasPane> panes = get_panes_();
    while (renderers_.size() < panes.size()) renderers_.emplace_back(*renderWindow());
    for (std::size_t i = 0; i < panes.size(); ++i) renderers_[i].update_pane(panes[i], size());
    renderWindow()->Render();
    makeCurrent();
    QVTKOpenGLNativeWidget::paintGL();
  }

 private:
  std::function<std::vector<CanvasPane>()> get_panes_;
  vtkNew<vtkRenderer> background_renderer_;
  std::deque<SliceRenderer> renderers_;
};

}  // namespace

void set_default_opengl_format() { QSurfaceFormat::setDefaultFormat(QVTKOpenGLNativeWidget::defaultFormat()); }

QString get_opengl_error() {
  if (qEnvironmentVariableIntValue("AUGSCOPE_SOFTWARE") != 0) return QStringLiteral("AUGSCOPE_SOFTWARE is set");
  // These platform plugins can create an OpenGL context but never display its framebuffer.
  if (const QString platform_name = QGuiApplication::platformName();
      platform_name == u"offscreen" || platform_name == u"minimal" || platform_name == u"vnc") {
    return QStringLiteral("Qt's %1 platform cannot show OpenGL").arg(platform_name);
  }
  QOpenGLContext context;
  if (!context.create()) return QStringLiteral("this display has no OpenGL 3.2");
  QOffscreenSurface surface;
  surface.create();
  if (!context.makeCurrent(&surface) || context.format().version() < std::pair(3, 2))
    return QStringLiteral("this display has no OpenGL 3.2");
  return {};
}

QWidget* make_vtk_canvas(std::function<std::vector<CanvasPane>()> get_panes, QWidget* parent) {
  return new VtkCanvas(std::move(get_panes), parent);
}

}  // namespace augscope
