// Page with the charts, log and controls of a training run.
#pragma once

#include <QLabel>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QSpinBox>
#include <QStackedWidget>

#include "ui/common/widgets/chart_view.h"
#include "ui/training/models/run_monitor.h"

namespace augscope {

class TrainingPage : public QStackedWidget {
  Q_OBJECT

 public:
  /// `train_action` and `open_action` are shown as buttons while no run is open.
  TrainingPage(RunMonitor& run_monitor, QAction* train_action, QAction* open_action, QWidget* parent);

 Q_SIGNALS:
  /// Requests the batch of `step`, or the saved batch of the first non-finite loss if `step` is nullopt.
  void batch_requested(std::optional<std::uint64_t> step);
  void model_requested();

 private:
  void refresh_status();

  RunMonitor& run_monitor_;
  QLabel* name_label_;
  QLabel* state_label_;
  QProgressBar* progress_bar_ = new QProgressBar(this);
  QWidget* stop_button_;
  QWidget* resume_button_;
  QSpinBox* step_spin_;
  QWidget* open_batch_button_;
  QWidget* non_finite_batch_button_;
  QWidget* use_model_button_;
  std::array<ChartView*, 4> chart_views_{};
  QPlainTextEdit* log_edit_ = new QPlainTextEdit(this);
  QString displayed_log_;
};

}  // namespace augscope
