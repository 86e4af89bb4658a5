#include "ui/gallery/widgets/gallery_page.h"

#include <QPainter>
#include <QStyledItemDelegate>

#include "base/text.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

class GalleryCellDelegate final : public QStyledItemDelegate {
 public:
  GalleryCellDelegate(const std::vector<ContactSheet::Cell>& cells, QListWidget* list_widget)
      : QStyledItemDelegate(list_widget), cells_(cells), list_widget_(list_widget) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override {
    const int available_width = list_widget_->viewport()->width() - 2;
    const int cell_width = available_width / std::max(1, available_width / 150);
    return {cell_width, cell_width + 2 * option.fontMetrics.height()};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const ContactSheet::Cell& cell = cells_.at(index.row());
    const QRect frame_rect(option.rect.topLeft() + QPoint(3, 3),
                           QSize(option.rect.width() - 6, option.rect.width() - 6));
    if (option.state.testFlag(QStyle::State_MouseOver)) painter->fillRect(option.rect, option.palette.highlight());
    painter->fillRect(frame_rect, QColor(theme::kViewportBackgroundColor));
    QRect image_rect({}, cell.image.size().scaled(frame_rect.size(), Qt::KeepAspectRatio));
    image_rect.moveCenter(frame_rect.center());
    painter->setRenderHint(QPainter::SmoothPixmapTransform);
    painter->drawImage(image_rect, cell.image);
    QRect text_rect(frame_rect.left(), frame_rect.bottom() + 2, frame_rect.width(), option.fontMetrics.height());
    for (const auto& [text, color_role] :
         {std::pair(cell.title, theme::ColorRole::Text),
          std::pair(cell.detail_text, cell.image.isNull() ? theme::ColorRole::Error : theme::ColorRole::Muted)}) {
      painter->setPen(theme::get_color(color_role));
      painter->drawText(text_rect, Qt::AlignCenter,
                        option.fontMetrics.elidedText(text, Qt::ElideRight, text_rect.width()));
      text_rect.translate(0, text_rect.height());
    }
  }

 private:
  const std::vector<ContactSheet::Cell>& cells_;
  QListWidget* list_widget_;
};

}  // namespace

GalleryPage::GalleryPage(ConfigDocument& config, PreviewSettings& settings, ViewState& view_state,
                         JobTracker& job_tracker, QWidget* parent)
    : QWidget(parent),
      config_(config),
      settings_(settings),
      view_state_(view_state),
      job_tracker_(job_tracker),
      sweep_combo_(create_combo_box(this, "varied", tr("The parameter that varies across the images"))),
      sweep_range_row_(
          create_row_widget(this, {sweep_start_edit_, create_caption_label(this, tr("to")), sweep_end_edit_})),
      cell_count_spin_(create_spin_box(this, "count", 2, 400, tr("Number of images"))),
      plane_combo_(create_combo_box(this, "plane", tr("Anatomical plane of the slices"))),
      render_worker_(job_tracker),
      export_worker_(job_tracker, false) {
  for (const auto& [line_edit, object_name] : {std::pair{sweep_start_edit_, "from"}, {sweep_end_edit_, "to"}}) {
    line_edit->setObjectName(QLatin1StringView(object_name));
    line_edit->setFixedWidth(52);
    connect(line_edit, &QLineEdit::editingFinished, this, &GalleryPage::refresh_gallery);
  }
  sweep_range_row_->hide();
  cell_count_spin_->setValue(24);
  plane_combo_->addItems({tr("Widest"), get_plane_name(AnatomicalPlane::Axial),
                          get_plane_name(AnatomicalPlane::Coronal), get_plane_name(AnatomicalPlane::Sagittal)});
  list_widget_->setObjectName(QStringLiteral("gallery"));
  list_widget_->setItemDelegate(new GalleryCellDelegate(cells_, list_widget_));
  list_widget_->setViewMode(QListView::IconMode);
  list_widget_->setMovement(QListView::Static);
  list_widget_->setResizeMode(QListView::Adjust);
  list_widget_->setSelectionMode(QAbstractItemView::NoSelection);
  list_widget_->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  list_widget_->setFrameShape(QFrame::NoFrame);
  list_widget_->setFocusPolicy(Qt::NoFocus);
  list_widget_->setMouseTracking(true);
  QToolButton* next_seeds_button =
      create_tool_button(this, "draw", tr("More"), tr("Render the next range of seeds"), [this] {
        settings_.set_seed(contact_sheet_.sweep ? settings_.get_options().seed + 1
                                                : first_seed_ + cell_count_spin_->value());
      });
  export_button_ = create_tool_button(this, "export", tr("Export"), tr("Save the contact sheet as a PNG file"), [this] {
    show_save_dialog(this, tr("Export the contact sheet"), "gallery.png", {".png"}, [this](const Path& path) {
      export_worker_.enqueue_job([path, cells = cells_](const Worker::JobContext& /*job_context*/) {
        write_png(path, compose_contact_sheet(cells));
      });
    });
  });
  export_button_->setEnabled(false);
  set_column_layout(this,
                    {create_row_widget(this,
                                       {create_caption_label(this, tr("Vary")), sweep_combo_, sweep_range_row_,
                                        cell_count_spin_, plane_combo_, next_seeds_button, export_button_},
                                       sweep_combo_),
                     list_widget_},
                    list_widget_);

  connect(sweep_combo_, &QComboBox::activated, this, &GalleryPage::handle_sweep_selected);
  connect(plane_combo_, &QComboBox::activated, this, &GalleryPage::refresh_gallery);
  connect(cell_count_spin_, &QSpinBox::valueChanged, this, &GalleryPage::refresh_gallery);
  connect(&view_state, &ViewState::view_changed, this, &GalleryPage::refresh_gallery);
  connect(&job_tracker, &JobTracker::jobs_cancelled, this, &GalleryPage::cancel_rendering);
  connect(list_widget_, &QListWidget::clicked, this, [this](const QModelIndex& index) { open_cell(index.row()); });
}

void GalleryPage::showEvent(QShowEvent* /*event*/) { refresh_gallery(); }

void GalleryPage::hideEvent(QHideEvent* /*event*/) { cancel_rendering(); }

void GalleryPage::cancel_rendering() {
  if (std::ssize(cells_) == contact_sheet_.cell_count) return;
  render_worker_.cancel_jobs();
  cache_key_.clear();
}

void GalleryPage::populate_sweep_combo() {
  const QString selected_text = sweep_combo_->currentText();
  sweeps_ = ParameterSweep::list_available_sweeps(*view_state_.get_preview()->request.config);
  sweep_combo_->clear();
  sweep_combo_->addItem(tr("Seed"));
  for (const ParameterSweep& sweep : sweeps_) sweep_combo_->addItem(to_qstring(sweep.get_name()));
  sweep_combo_->setCurrentText(selected_text);
}

void GalleryPage::handle_sweep_selected() {
  if (const int sweep_index = sweep_combo_->currentIndex() - 1; sweep_index >= 0) {
    sweep_start_edit_->setText(to_qstring(format_number(sweeps_[sweep_index].start_value)));
    sweep_end_edit_->setText(to_qstring(format_number(sweeps_[sweep_index].end_value)));
  }
  refresh_gallery();
}

void GalleryPage::refresh_gallery() {
  if (!isVisible() || view_state_.get_preview() == nullptr) return;
  PreviewRequest request = view_state_.get_preview()->request;
  if (request.config != contact_sheet_.request.config) populate_sweep_combo();
  std::optional<ParameterSweep> sweep;
  if (const int sweep_index = sweep_combo_->currentIndex() - 1; sweep_index >= 0) {
    bool is_start_valid = false;
    bool is_end_valid = false;
    sweep = {sweeps_[sweep_index].key_path, sweep_start_edit_->text().toDouble(&is_start_valid),
             sweep_end_edit_->text().toDouble(&is_end_valid)};
    if (!is_start_valid || !is_end_valid) {
      Q_EMIT job_tracker_.job_failed(tr(R"(The sweep bounds must be numbers, not "%1" and "%2")")
                                         .arg(sweep_start_edit_->text(), sweep_end_edit_->text()));
      return;
    }
  }
  sweep_range_row_->setVisible(sweep.has_value());
  // Keep `first_seed_` if `request.seed` is in the gallery's seed range, so that opening a cell does not re-render the
  // gallery.
  if (sweep || contact_sheet_.sweep ||
      request.seed - first_seed_ >= static_cast<std::uint64_t>(cell_count_spin_->value()) || cells_.empty())
    first_seed_ = request.seed;
  request.seed = first_seed_;
  const Json cache_key{request.overrides,
                       request.seed,
                       request.step,
                       request.sample_index,
                       request.batch_size,
                       request.normalization_mode,
                       Index3{request.get_patch_shape().d, request.get_patch_shape().h, request.get_patch_shape().w},
                       view_state_.get_cursor_voxel(),
                       view_state_.get_channel_index(),
                       view_state_.get_label_opacity(),
                       sweep_combo_->currentText().toStdString(),
                       sweep ? Json{sweep->start_value, sweep->end_value} : Json(),
                       cell_count_spin_->value(),
                       plane_combo_->currentIndex()};
  if (std::exchange(cache_key_, dump_json(cache_key)) == dump_json(cache_key) &&
      request.scan == contact_sheet_.request.scan && request.config == contact_sheet_.request.config)
    return;

  const int plane_index = plane_combo_->currentIndex() - 1;
  contact_sheet_ = {request,
                    cell_count_spin_->value(),
                    sweep,
                    plane_index >= 0 ? std::optional(static_cast<AnatomicalPlane>(plane_index)) : std::nullopt,
                    view_state_.get_cursor_voxel(),
                    view_state_.get_channel_index(),
                    view_state_.get_label_opacity()};
  list_widget_->clear();
  cells_.clear();
  export_button_->setEnabled(false);
  render_worker_.replace_jobs([this, contact_sheet = contact_sheet_](const Worker::JobContext& job_context) {
    int completed_count = 0;
    contact_sheet.render_cells(
        [&](const ContactSheet::Cell& cell) {
          job_context.post_result([this, cell] { add_cell(cell); });
          job_context.report_progress(tr("Gallery"), ++completed_count, contact_sheet.cell_count);
        },
        [&] { job_context.throw_if_cancelled(); });
  });
}

void GalleryPage::add_cell(const ContactSheet::Cell& cell) {
  cells_.push_back(cell);
  export_button_->setEnabled(std::ssize(cells_) == contact_sheet_.cell_count);
  (new QListWidgetItem(cell.title, list_widget_))
      ->setToolTip(theme::format_plain_tooltip(
          cell.title + u'\n' + cell.detail_text + u'\n' +
          (contact_sheet_.sweep ? tr("Click to write this value to the config") : tr("Click to open this draw"))));
}

void GalleryPage::open_cell(int cell_index) {
  const ContactSheet::Cell cell = cells_.at(cell_index);
  if (cell.image.isNull()) return;
  Q_EMIT cell_opened();
  if (const std::optional<ParameterSweep> sweep = contact_sheet_.sweep) {
    config_.set_json_value(sweep->key_path, cell.sweep_value);
    settings_.set_override(sweep->key_path[1], Override::Force);
  }
  settings_.set_seed(cell.seed);
}

}  // namespace augscope
