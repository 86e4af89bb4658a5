#include "ui/training/widgets/training_page.h"

#include <QAction>
#include <QScrollBar>
#include <QSplitter>

#include "base/progress.h"
#include "ui/common/widgets/widget_helpers.h"

namespace augscope {
namespace {

QString format_run_state(const RunStatus& status) {
  constexpr std::array kStateNames{"Preparing the data", "Running", "Saving a checkpoint before stopping", "Stopped",
                                   "Finished"};
  const bool is_validating = status.state == RunStatus::State::Running && status.settings &&
                             status.step_count == status.settings->get_total_step_count();
  QString text =
      TrainingPage::tr(is_validating ? "Validating" : kStateNames.at(static_cast<std::size_t>(status.state)));
  if (status.settings)
    text += TrainingPage::tr(": step %1 of %2").arg(status.step_count).arg(status.settings->get_total_step_count());
  if (status.remaining_seconds && !is_validating)
    text += TrainingPage::tr(", %1 left").arg(to_qstring(format_duration(*status.remaining_seconds)));
  return text;
}

}  // namespace

TrainingPage::TrainingPage(RunMonitor& run_monitor, QAction* train_action, QAction* open_action, QWidget* parent)
    : QStackedWidget(parent),
      run_monitor_(run_monitor),
      name_label_(theme::create_plain_label(this, "run name", true)),
      state_label_(theme::create_plain_label(this, "run state")),
      stop_button_(create_tool_button(this, "stop", tr("Stop"), tr("Save a checkpoint and stop training"),
                                      [this] { run_monitor_.stop_training(); })),
      resume_button_(create_tool_button(this, "play", tr("Resume"), tr("Resume from the last checkpoint"),
                                        [this] { run_monitor_.resume_training(); })),
      step_spin_(create_spin_box(this, "run step", 0, 0, tr("Step index. You can also click a loss curve"))),
      open_batch_button_(create_tool_button(this, "side-by-side", tr("Open batch"),
                                            tr("Replay the training batch of the selected step"),
                                            [this] { Q_EMIT batch_requested(step_spin_->value()); })),
      non_finite_batch_button_(create_tool_button(this, "warning", tr("Non-finite batch"),
                                                  tr("Show the saved batch of the first non-finite loss"),
                                                  [this] { Q_EMIT batch_requested(std::nullopt); })),
      use_model_button_(create_tool_button(this, "model", tr("Load model weights"),
                                           tr("Overlay the model's predictions on stages A and B"),
                                           [this] { Q_EMIT model_requested(); })) {
  addWidget(create_empty_state_widget(
      this, tr("Train an nnU-Net with the config that is open,\nor monitor a run that was started elsewhere."),
      {train_action, open_action}));
  auto* chart_container = new QWidget(this);
  auto* grid_layout = new QGridLayout(chart_container);
  grid_layout->setContentsMargins({});
  grid_layout->setSpacing(3);
  for (int chart_index = 0; chart_index < 4; ++chart_index) {
    grid_layout->addWidget(chart_views_[chart_index] = new ChartView(chart_container), chart_index / 2,
                           chart_index % 2);
    if (chart_index < 2)
      connect(chart_views_[chart_index], &ChartView::clicked, this,
              [this](double step) { step_spin_->setValue(qRound(step)); });
  }
  log_edit_->setObjectName(QStringLiteral("log"));
  log_edit_->setReadOnly(true);
  log_edit_->setFrameShape(NoFrame);
  log_edit_->setFocusPolicy(Qt::ClickFocus);
  progress_bar_->setTextVisible(false);
  progress_bar_->setFixedHeight(6);
  name_label_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  step_spin_->setMinimumWidth(70);
  auto* splitter = new QSplitter(Qt::Vertical, this);
  splitter->setObjectName(QStringLiteral("training rows"));
  splitter->addWidget(chart_container);
  splitter->addWidget(log_edit_);
  splitter->setSizes({700, 300});
  auto* page = new QWidget(this);
  set_column_layout(page,
                    {create_row_widget(this, {state_label_, name_label_, stop_button_, resume_button_}, name_label_),
                     progress_bar_, splitter,
                     create_row_widget(this, {create_caption_label(this, tr("Step")), step_spin_, open_batch_button_,
                                              non_finite_batch_button_, nullptr, use_model_button_})},
                    splitter);
  addWidget(page);
  connect(&run_monitor, &RunMonitor::status_changed, this, &TrainingPage::refresh_status);
}

void TrainingPage::refresh_status() {
  const RunStatus& status = run_monitor_.get_status();
  const RunDirectory& run_directory = *run_monitor_.get_run_directory();
  setCurrentIndex(1);
  state_label_->setText(format_run_state(status));
  name_label_->setText(fontMetrics().elidedText(
      to_qstring((run_directory.get_model_directory().filename() / run_directory.path.filename()).string()),
      Qt::ElideMiddle, name_label_->width() - 12));
  name_label_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  name_label_->setToolTip(theme::format_plain_tooltip(to_qstring(run_directory.path)));
  progress_bar_->setMaximum(status.settings || !status.is_active() ? 1000 : 0);
  progress_bar_->setValue(
      status.settings ? static_cast<int>(1000 * status.step_count / status.settings->get_total_step_count()) : 0);
  stop_button_->setEnabled(status.pid && status.state != RunStatus::State::Stopping);
  resume_button_->setEnabled(status.state == RunStatus::State::Stopped);
  step_spin_->setMaximum(
      static_cast<int>(std::clamp<std::uint64_t>(status.step_count, 1, std::numeric_limits<int>::max()) - 1));
  open_batch_button_->setEnabled(status.step_count > 0);
  non_finite_batch_button_->setVisible(status.has_non_finite_step);
  use_model_button_->setEnabled(status.has_checkpoint);
  for (std::size_t chart_index = 0; chart_index < chart_views_.size(); ++chart_index) {
    chart_views_[chart_index]->show_chart(chart_index < status.charts.size() ? status.charts[chart_index] : Chart{},
                                          chart_index == 1 && status.step_count > 0 ? tr("Disabled in this config")
                                          : chart_index < 2 ? tr("Available after the first step")
                                                            : tr("Available after the first epoch"));
  }
  if (std::exchange(displayed_log_, status.log_text) == status.log_text) return;
  QScrollBar* scroll_bar = log_edit_->verticalScrollBar();
  const std::optional<int> saved_scroll_position =
      scroll_bar->value() < scroll_bar->maximum() ? std::optional(scroll_bar->value()) : std::nullopt;
  log_edit_->setPlainText(status.log_text.trimmed());
  log_edit_->moveCursor(QTextCursor::End);
  if (saved_scroll_position) scroll_bar->setValue(*saved_scroll_position);
}

}  // namespace augscope
