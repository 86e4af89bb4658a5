#include "ui/viewer/widgets/stage_strip.h"

#include <QMouseEvent>
#include <QPainter>
#include <QScrollBar>
#include <QStyledItemDelegate>

#include "ui/common/widgets/theme.h"
#include "ui/viewer/widgets/visible_region.h"

namespace augscope {
namespace {

constexpr int kThumbnailHeightPixels = 60;
constexpr int kCardWidthPixels = 92;

class StageCardDelegate final : public QStyledItemDelegate {
 public:
  StageCardDelegate(const ViewState& view_state, QObject* parent)
      : QStyledItemDelegate(parent), view_state_(view_state) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override {
    return {kCardWidthPixels, kThumbnailHeightPixels + 2 * option.fontMetrics.height() + 16};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const StageImage& stage = view_state_.get_preview()->stages.at(index.row());
    const QRect card_rect = option.rect.adjusted(3, 3, -3, -3);
    const QRect frame_rect(card_rect.left() + 3, card_rect.top() + 3, card_rect.width() - 6, kThumbnailHeightPixels);
    const bool is_stage_a = view_state_.get_stage_index(Side::A) == index.row();
    const bool is_stage_b = view_state_.get_stage_index(Side::B) == index.row();
    painter->save();
    painter->setRenderHints(QPainter::Antialiasing | QPainter::SmoothPixmapTransform);
    painter->setPen(is_stage_a || is_stage_b ? QPen(theme::get_side_color(is_stage_b ? Side::B : Side::A), 2)
                                             : QPen(Qt::NoPen));
    painter->setBrush(option.palette.window());
    painter->drawRoundedRect(card_rect, 5, 5);
    painter->fillRect(frame_rect, QColor(theme::kViewportBackgroundColor));
    draw_thumbnail(*painter, frame_rect, stage);
    if (is_stage_a) theme::draw_badge(*painter, frame_rect.topLeft(), Side::A);
    if (is_stage_b) theme::draw_badge(*painter, frame_rect.topRight() - QPoint(17, 0), Side::B);

    QRect text_rect(frame_rect.left(), frame_rect.bottom() + 3, frame_rect.width(), option.fontMetrics.height());
    for (const auto& [text, color_role] :
         {std::pair(stage.title, theme::ColorRole::Text),
          std::pair(stage.detail_text,
                    stage.detail_text.starts_with("skipped") ? theme::ColorRole::Warning : theme::ColorRole::Muted)}) {
      painter->setPen(theme::get_color(color_role));
      painter->drawText(text_rect, Qt::AlignCenter,
                        painter->fontMetrics().elidedText(to_qstring(text), Qt::ElideRight, text_rect.width()));
      text_rect.translate(0, text_rect.height());
      QFont detail_font = option.font;
      detail_font.setPointSizeF(0.88 * detail_font.pointSizeF());
      painter->setFont(detail_font);
    }
    painter->restore();
  }

 private:
  void draw_thumbnail(QPainter& painter, const QRectF& frame_rect, const StageImage& stage) const {
    const SliceLayout layout = {
        view_state_.get_preview()->grid,
        view_state_.get_maximized_plane().value_or(find_largest_plane(view_state_.get_preview()->grid))};
    const QRectF stage_rect = layout.to_screen_rect(stage.box);
    const double scale = std::min(frame_rect.width() / stage_rect.width(), frame_rect.height() / stage_rect.height());
    const QTransform thumbnail_transform = QTransform::fromTranslate(frame_rect.center().x(), frame_rect.center().y())
                                               .scale(scale, scale)
                                               .translate(-stage_rect.center().x(), -stage_rect.center().y());
    painter.drawImage(
        thumbnail_transform.mapRect(stage_rect),
        layout.render_slice({stage, view_state_.get_channel_index(), view_state_.get_intensity_window(stage)},
                            view_state_.get_cursor_voxel()[layout.get_normal_axis()], 2 * kThumbnailHeightPixels));
    if (stage.sample.visibility_mask) {
      const QRegion visible_region = map_visible_region(
          stage, layout, view_state_.get_cursor_voxel()[layout.get_normal_axis()], thumbnail_transform);
      for (const QRect& outline_rect : compute_region_outline(visible_region, 1))
        painter.fillRect(outline_rect, QColor(theme::kCropBoxColor));
    } else if (const std::optional<Box> crop_box = stage.visible_box) {
      painter.setPen(QColor(theme::kCropBoxColor));
      painter.setBrush(Qt::NoBrush);
      painter.drawRect(thumbnail_transform.mapRect(layout.to_screen_rect(*crop_box)));
    }
  }

  const ViewState& view_state_;
};

}  // namespace

StageStrip::StageStrip(ViewState& view_state, QWidget* parent) : QListWidget(parent), view_state_(view_state) {
  setObjectName(QStringLiteral("stages"));
  setItemDelegate(new StageCardDelegate(view_state, this));
  setFlow(LeftToRight);
  setSelectionMode(NoSelection);
  setFocusPolicy(Qt::NoFocus);
  setFrameShape(NoFrame);
  setContextMenuPolicy(Qt::PreventContextMenu);
  setHorizontalScrollMode(ScrollPerPixel);
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setFixedHeight(kThumbnailHeightPixels + 2 * fontMetrics().height() + 16 + horizontalScrollBar()->sizeHint().height());
  connect(&view_state, &ViewState::view_changed, this, &StageStrip::refresh_items);
}

void StageStrip::refresh_items() {
  if (view_state_.get_preview() == nullptr) return;
  const std::vector<StageImage>& stages = view_state_.get_preview()->stages;
  while (count() > std::ssize(stages)) delete takeItem(count() - 1);
  while (count() < std::ssize(stages)) addItem(QString());
  for (int row_index = 0; row_index < count(); ++row_index) {
    const QString title = to_qstring(stages[row_index].title);
    item(row_index)->setText(title);
    item(row_index)->setToolTip(
        theme::format_plain_tooltip(tr("%1\n%2\n\nClick to show as B, right-click to show as A")
                                        .arg(title, to_qstring(stages[row_index].detail_text))));
  }
  if (const int stage_b_index = view_state_.get_stage_index(Side::B);
      std::exchange(previous_stage_b_index_, stage_b_index) != stage_b_index)
    scrollToItem(item(stage_b_index));
  viewport()->update();
}

void StageStrip::mousePressEvent(QMouseEvent* event) {
  const QModelIndex index = indexAt(event->position().toPoint());
  const bool is_side_a = event->button() == Qt::RightButton || event->modifiers().testFlag(Qt::ShiftModifier);
  if (index.isValid()) view_state_.select_stage(is_side_a ? Side::A : Side::B, index.row());
}

}  // namespace augscope
