// Toolbar for the preview request (case, seed, step, batch, patch, input normalization, device) and the displayed
// channel.
#pragma once

#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QSpinBox>
#include <QToolBar>

#include "ui/common/widgets/shared_actions.h"
#include "ui/input/models/device_list.h"
#include "ui/pipeline/models/preview_controller.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

class PreviewToolbar : public QToolBar {
  Q_OBJECT

 public:
  PreviewToolbar(InputModel& input_model, PreviewSettings& settings, const DeviceList& device_list,
                 const PreviewController& preview_controller, ViewState& view_state, JobTracker& job_tracker,
                 const SharedActions& actions, QWidget* parent);

 private:
  QList<QAction*> add_labeled_widget(const QString& title, QWidget* widget);
  QLineEdit* create_line_edit(const char* object_name, int width_pixels, const QString& tooltip,
                              void (PreviewToolbar::*apply_input)());
  void apply_seed_and_step();
  void apply_patch_size();
  void show_request();
  void show_input_source();
  void show_device();

  const InputModel& input_model_;
  PreviewSettings& settings_;
  const DeviceList& device_list_;
  const PreviewController& preview_controller_;
  JobTracker& job_tracker_;
  QComboBox* case_combo_;
  QLineEdit* seed_edit_;
  QLineEdit* step_edit_;
  QSpinBox* batch_size_spin_;
  QSpinBox* sample_index_spin_;
  QLineEdit* patch_edit_;
  QComboBox* normalization_combo_;
  QSpinBox* channel_spin_;
  QComboBox* device_combo_;
  QLabel* timing_label_;
  std::shared_ptr<const CaseList> case_list_;
  QList<QAction*> dataset_actions_;
  QList<QAction*> patch_source_actions_;
  QList<QAction*> single_scan_actions_;
  QList<QAction*> channel_actions_;
};

}  // namespace augscope
