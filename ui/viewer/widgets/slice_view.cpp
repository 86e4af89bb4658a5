#include "ui/viewer/widgets/slice_view.h"

#include <QMouseEvent>
#include <QPainter>

#include "base/text.h"
#include "ui/common/widgets/theme.h"
#include "ui/viewer/widgets/visible_region.h"

namespace augscope {
namespace {

constexpr int kHorizontalMarginPixels = 18;
constexpr int kVerticalMarginPixels = 26;

}  // namespace

SliceView::SliceView(ViewState& view_state, Side side, AnatomicalPlane plane, bool use_software_rendering,
                     QWidget* parent)
    : QWidget(parent),
      view_state_(view_state),
      side_(side),
      plane_(plane),
      use_software_rendering_(use_software_rendering) {
  setObjectName((side == Side::A ? QStringLiteral("A ") : QStringLiteral("B ")) + get_plane_name(plane));
  setAccessibleName(objectName());
  setMinimumSize(120, 120);
  setFocusPolicy(Qt::ClickFocus);
  setContextMenuPolicy(Qt::PreventContextMenu);
}

void SliceView::refresh_image() {
  if (view_state_.get_preview() == nullptr || isHidden()) return;
  const std::pair cache_key(view_state_.get_revision(),
                            view_state_.get_cursor_voxel()[get_slice_layout().get_normal_axis()]);
  if (std::exchange(image_cache_key_, cache_key) != cache_key ||
      view_state_.get_comparison_mode() == ComparisonMode::Wipe)
    image_ = view_state_.render_slice(side_, plane_);
  update();
}

QTransform SliceView::get_view_transform() const {
  const QRectF slice_bounds = get_slice_layout().get_slice_rect();
  const ViewState::Camera& camera = view_state_.get_camera(plane_);
  const double scale = camera.zoom_factor * std::min((width() - 2 * kHorizontalMarginPixels) / slice_bounds.width(),
                                                     (height() - 2 * kVerticalMarginPixels) / slice_bounds.height());
  const QPointF translation = camera.pan_offset_mm - slice_bounds.center();
  return QTransform::fromTranslate(width() / 2.0, height() / 2.0)
      .scale(scale, scale)
      .translate(translation.x(), translation.y());
}

QRectF SliceView::map_box_to_widget(const Box& box) const {
  return get_view_transform().mapRect(get_slice_layout().to_screen_rect(box));
}

QRectF SliceView::get_image_rect() const {
  return image_.isNull() ? QRectF() : map_box_to_widget(view_state_.get_stage(side_).box);
}

void SliceView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (use_software_rendering_) {
    painter.fillRect(rect(), QColor(theme::kViewportBackgroundColor));
    painter.drawImage(get_image_rect(), image_);
  }
  if (image_.isNull()) {
    painter.setPen(QColor(theme::kViewportSecondaryTextColor));
    painter.drawText(
        rect(), Qt::AlignCenter,
        view_state_.get_preview() != nullptr ? tr("This slice is outside the patch") : tr("No preview yet"));
  } else {
    draw_crosshair(painter);
    draw_crop_box(painter);
  }
  if (view_state_.get_preview() != nullptr) draw_captions(painter);
}

void SliceView::draw_crop_box(QPainter& painter) const {
  const StageImage& stage = view_state_.get_stage(side_);
  if (!stage.visible_box) return;
  const SliceLayout layout = get_slice_layout();
  const QRegion visible_region =
      map_visible_region(stage, layout, view_state_.get_cursor_voxel()[layout.get_normal_axis()], get_view_transform());
  const QColor outline_color(theme::kCropBoxColor);
  QColor hatch_color = outline_color;
  hatch_color.setAlpha(110);
  painter.save();
  painter.setClipRegion(QRegion(get_image_rect().toRect()) - visible_region);
  painter.fillRect(rect(), QBrush(hatch_color, Qt::BDiagPattern));
  painter.restore();
  const QRectF box_rect = map_box_to_widget(*stage.visible_box);
  painter.setPen(
      QPen(outline_color, 2, visible_region.isEmpty() ? Qt::DashLine : Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  const bool is_box_exact = !stage.sample.visibility_mask && !box_rect.isEmpty();
  if (is_box_exact) {
    painter.drawRect(box_rect);
  } else {
    for (const QRect& outline_rect : compute_region_outline(visible_region, 2))
      painter.fillRect(outline_rect, outline_color);
  }
  if (visible_region.isEmpty())
    painter.drawText(is_box_exact ? box_rect : get_image_rect(), Qt::AlignCenter, tr("Occluded slice"));
}

void SliceView::draw_crosshair(QPainter& painter) const {
  constexpr double kCrosshairGapPixels = 7;
  const QRectF slice_bounds = get_view_transform().mapRect(get_slice_layout().get_slice_rect());
  const QPointF cursor_position = map_box_to_widget({view_state_.get_cursor_voxel(), {1, 1, 1}}).center();
  painter.save();
  painter.setClipRect(slice_bounds);
  painter.setPen(QColor(120, 190, 255, 120));
  painter.drawLines(
      {QLineF(slice_bounds.left(), cursor_position.y(), cursor_position.x() - kCrosshairGapPixels, cursor_position.y()),
       QLineF(cursor_position.x() + kCrosshairGapPixels, cursor_position.y(), slice_bounds.right(),
              cursor_position.y()),
       QLineF(cursor_position.x(), slice_bounds.top(), cursor_position.x(), cursor_position.y() - kCrosshairGapPixels),
       QLineF(cursor_position.x(), cursor_position.y() + kCrosshairGapPixels, cursor_position.x(),
              slice_bounds.bottom())});
  if (view_state_.get_comparison_mode() == ComparisonMode::Wipe) {
    const double wipe_x = map_box_to_widget({view_state_.get_cursor_voxel(), {1, 1, 1}}).left();
    painter.setPen(QPen(QColor(theme::kViewportTextColor), 1.5));
    painter.drawLine(QPointF(wipe_x, slice_bounds.top()), QPointF(wipe_x, slice_bounds.bottom()));
    const int badge_top = std::max(kVerticalMarginPixels, qRound(slice_bounds.top())) + 3;
    theme::draw_badge(painter, {qRound(wipe_x) - 21, badge_top}, Side::A);
    theme::draw_badge(painter, {qRound(wipe_x) + 4, badge_top}, Side::B);
  }
  painter.restore();
}

void SliceView::draw_captions(QPainter& painter) const {
  const SliceLayout layout = get_slice_layout();
  const StageImage& stage = view_state_.get_stage(side_);
  const auto draw_text = [&](QRect bounds, Qt::Alignment alignment, const QString& text, QRgb color) {
    const QString elided_text = fontMetrics().elidedText(text, Qt::ElideRight, bounds.width());
    painter.setPen(QColor(theme::kViewportBackgroundColor));
    painter.drawText(bounds.translated(1, 1), static_cast<int>(alignment), elided_text);
    painter.setPen(QColor(color));
    painter.drawText(bounds, static_cast<int>(alignment), elided_text);
  };
  const QRect inner_rect = rect().adjusted(5, 6, -5, -5);
  const std::array<Qt::Alignment, 4> edge_alignments{Qt::AlignLeft | Qt::AlignVCenter,
                                                     Qt::AlignRight | Qt::AlignVCenter, Qt::AlignTop | Qt::AlignHCenter,
                                                     Qt::AlignBottom | Qt::AlignHCenter};
  for (int edge_index = 0; edge_index < 4; ++edge_index)
    draw_text(inner_rect, edge_alignments.at(edge_index), layout.get_orientation_labels().at(edge_index),
              theme::kViewportTextColor);

  const QRect left_rect = inner_rect.adjusted(0, 0, -inner_rect.width() / 2 - 10, 0);
  const QRect right_rect = inner_rect.adjusted(inner_rect.width() / 2 + 10, 0, 0, 0);
  const Range intensity_window = view_state_.get_intensity_window(stage);
  const ComparisonMode comparison_mode = view_state_.get_comparison_mode();
  if (comparison_mode == ComparisonMode::SideBySide) {
    theme::draw_badge(painter, {5, 5}, side_);
    draw_text(left_rect.adjusted(23, 0, 0, 0), Qt::AlignTop, to_qstring(stage.title), theme::kViewportTextColor);
  } else {
    draw_text(left_rect, Qt::AlignTop, comparison_mode == ComparisonMode::Wipe ? tr("A | B") : tr("B − A"),
              theme::kViewportTextColor);
  }
  draw_text(right_rect, Qt::AlignTop | Qt::AlignRight, get_plane_name(plane_), theme::kViewportSecondaryTextColor);
  if (comparison_mode != ComparisonMode::Wipe) {
    draw_text(left_rect, Qt::AlignBottom,
              to_qstring(comparison_mode == ComparisonMode::Difference
                             ? "±" + format_number(view_state_.compute_difference_scale(), 2)
                             : fmt::format("{} to {}", format_number(intensity_window.low, 2),
                                           format_number(intensity_window.high, 2))),
              theme::kViewportSecondaryTextColor);
  }
  draw_text(right_rect, Qt::AlignBottom | Qt::AlignRight,
            tr("slice %1")
                .arg(view_state_.get_preview()->to_file_slice_index(view_state_.get_cursor_voxel(),
                                                                    layout.get_normal_axis())),
            theme::kViewportSecondaryTextColor);
}

void SliceView::zoom_at_point(QPointF point, double zoom_factor) {
  const QPointF anchor_point = get_view_transform().inverted().map(point);
  ViewState::Camera camera = view_state_.get_camera(plane_);
  view_state_.set_camera(plane_, {camera.zoom_factor * zoom_factor, camera.pan_offset_mm});
  camera = view_state_.get_camera(plane_);
  view_state_.set_camera(
      plane_, {camera.zoom_factor, camera.pan_offset_mm + get_view_transform().inverted().map(point) - anchor_point});
}

void SliceView::mousePressEvent(QMouseEvent* event) {
  press_position_ = last_drag_position_ = event->position();
  mouseMoveEvent(event);
}

void SliceView::mouseMoveEvent(QMouseEvent* event) {
  if (view_state_.get_preview() == nullptr) return;
  const QPointF drag_delta = event->position() - std::exchange(last_drag_position_, event->position());
  if (event->buttons().testFlag(Qt::LeftButton)) {
    view_state_.set_cursor_voxel(get_slice_layout().to_voxel_index(
        get_view_transform().inverted().map(event->position()), view_state_.get_cursor_voxel()));
  } else if (event->buttons().testFlag(Qt::RightButton)) {
    zoom_at_point(press_position_, std::exp(-drag_delta.y() / 150));
  } else if (event->buttons().testFlag(Qt::MiddleButton)) {
    const ViewState::Camera& camera = view_state_.get_camera(plane_);
    view_state_.set_camera(plane_,
                           {camera.zoom_factor, camera.pan_offset_mm + drag_delta / get_view_transform().m11()});
  }
}

void SliceView::mouseReleaseEvent(QMouseEvent* event) { event->accept(); }

void SliceView::mouseDoubleClickEvent(QMouseEvent* event) {
  if (event->button() == Qt::LeftButton) view_state_.toggle_maximized_plane(plane_);
}

void SliceView::wheelEvent(QWheelEvent* event) {
  constexpr int kDeltaPerStep = QWheelEvent::DefaultDeltasPerStep;
  if (view_state_.get_preview() == nullptr) return;
  if (event->modifiers().testFlag(Qt::ControlModifier)) {
    zoom_at_point(event->position(), std::pow(1.2, 1.0 * event->angleDelta().y() / kDeltaPerStep));
    return;
  }
  wheel_delta_remainder_ += event->angleDelta().y();
  Index3 cursor_voxel = view_state_.get_cursor_voxel();
  cursor_voxel[get_slice_layout().get_normal_axis()] += wheel_delta_remainder_ / kDeltaPerStep;
  wheel_delta_remainder_ %= kDeltaPerStep;
  view_state_.set_cursor_voxel(cursor_voxel);
}

}  // namespace augscope
