// Panel that shows the normalization scheme and parameters applied to each sample, and each scheme's expected and
// observed frequency.
#pragma once

#include <QLabel>
#include <QTabWidget>
#include <QTreeWidget>

#include "ui/pipeline/models/normalization_frequencies.h"
#include "ui/pipeline/models/normalization_statistics.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

class NormalizationPanel : public QWidget {
  Q_OBJECT

 public:
  NormalizationPanel(const PreviewController& preview_controller, const InputModel& input_model,
                     const NormalizationFrequencies& frequencies, PreviewSettings& settings, ViewState& view_state,
                     JobTracker& job_tracker, QWidget* parent);

 private:
  void show_scheme();
  void show_frequencies();
  void show_sample_reports();

  ViewState& view_state_;
  const NormalizationFrequencies& frequencies_;
  NormalizationStatistics* statistics_;
  QLabel* scheme_label_;
  QLabel* details_label_;
  QTabWidget* tab_widget_ = new QTabWidget(this);
  QTreeWidget* frequency_table_;
  QTreeWidget* sample_table_;
};

}  // namespace augscope
