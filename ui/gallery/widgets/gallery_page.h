// Thumbnail grid over consecutive seeds or a sweep of one parameter. Cells are rendered incrementally while the page is
// visible.
#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QListWidget>
#include <QSpinBox>
#include <QToolButton>

#include "ui/editor/models/config_document.h"
#include "ui/gallery/models/gallery.h"
#include "ui/input/models/preview_settings.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

class GalleryPage : public QWidget {
  Q_OBJECT

 public:
  GalleryPage(ConfigDocument& config, PreviewSettings& settings, ViewState& view_state, JobTracker& job_tracker,
              QWidget* parent);

 Q_SIGNALS:
  void cell_opened();

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  void populate_sweep_combo();
  void handle_sweep_selected();
  /// Restarts rendering if any input of the gallery has changed.
  void refresh_gallery();
  /// Cancels rendering. An incomplete gallery is restarted by the next `refresh_gallery` call.
  void cancel_rendering();
  void add_cell(const ContactSheet::Cell& cell);
  void open_cell(int cell_index);

  ConfigDocument& config_;
  PreviewSettings& settings_;
  ViewState& view_state_;
  JobTracker& job_tracker_;
  QComboBox* sweep_combo_;
  QLineEdit* sweep_start_edit_ = new QLineEdit(this);
  QLineEdit* sweep_end_edit_ = new QLineEdit(this);
  QWidget* sweep_range_row_;
  QSpinBox* cell_count_spin_;
  QComboBox* plane_combo_;
  QListWidget* list_widget_ = new QListWidget(this);
  QToolButton* export_button_ = nullptr;
  std::vector<ParameterSweep> sweeps_;
  std::uint64_t first_seed_ = 0;
  std::string cache_key_;
  ContactSheet contact_sheet_;
  std::vector<ContactSheet::Cell> cells_;
  Worker render_worker_;
  Worker export_worker_;
};

}  // namespace augscope
