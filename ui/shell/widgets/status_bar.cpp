#include "ui/shell/widgets/status_bar.h"

#include <QProgressBar>
#include <QTimer>

#include "ui/common/widgets/widget_helpers.h"

namespace augscope {

void populate_status_bar(QStatusBar& status_bar, ViewState& view_state, JobTracker& job_tracker,
                         const QString& opengl_error) {
  QLabel* readout_label = theme::create_plain_label(&status_bar, "readout");
  readout_label->setContentsMargins(6, 0, 0, 0);
  status_bar.addPermanentWidget(readout_label, 1);
  QObject::connect(&view_state, &ViewState::view_changed, readout_label,
                   [&view_state, readout_label] { readout_label->setText(view_state.format_cursor_readout()); });

  QLabel* task_label = theme::create_plain_label(&status_bar, "task", true);
  auto* progress_bar = new QProgressBar(&status_bar);
  progress_bar->setFixedSize(120, 10);
  progress_bar->setTextVisible(false);
  progress_bar->setRange(0, 0);
  QWidget* progress_row =
      create_row_widget(&status_bar, {task_label, progress_bar,
                                      create_tool_button(&status_bar, "close", {}, QObject::tr("Cancel"),
                                                         [&job_tracker] { job_tracker.cancel_jobs(); })});
  progress_row->layout()->setContentsMargins({});
  status_bar.addPermanentWidget(progress_row);
  status_bar.setMinimumHeight(progress_row->sizeHint().height() + 6);
  progress_row->hide();
  auto* delay_timer = new QTimer(progress_row);
  delay_timer->setSingleShot(true);
  QObject::connect(delay_timer, &QTimer::timeout, progress_row,
                   [&job_tracker, progress_row] { progress_row->setVisible(job_tracker.is_busy()); });
  QObject::connect(&job_tracker, &JobTracker::busy_changed, progress_row, [=] {
    progress_row->hide();
    task_label->clear();
    progress_bar->setRange(0, 0);
    delay_timer->start(250);
  });
  QObject::connect(
      &job_tracker, &JobTracker::progress_changed, progress_row,
      [=](const QString& task_name, int completed_count, int total_count) {
        task_label->setText(QObject::tr("%1, %2 of %3").arg(task_name).arg(completed_count).arg(total_count));
        progress_bar->setRange(0, total_count);
        progress_bar->setValue(completed_count);
      });
  delay_timer->start(250);

  QLabel* renderer_label = theme::create_plain_label(&status_bar, "renderer", true);
  renderer_label->setText(opengl_error.isEmpty() ? QString()
                                                 : QObject::tr("Using software rendering: %1").arg(opengl_error));
  status_bar.addPermanentWidget(renderer_label);
}

}  // namespace augscope
