#include "ui/viewer/widgets/stage_page.h"

#include <QSplitter>

#include "ui/common/widgets/widget_helpers.h"
#include "ui/viewer/widgets/histogram_view.h"
#include "ui/viewer/widgets/slice_grid.h"
#include "ui/viewer/widgets/stage_strip.h"
#include "ui/viewer/widgets/volume_view.h"

namespace augscope {

StagePage::StagePage(ViewState& view_state, PredictionOverlay& prediction_overlay, JobTracker& job_tracker,
                     const QList<QAction*>& comparison_actions, QString opengl_error, QWidget* parent)
    : QWidget(parent), view_state_(view_state), job_tracker_(job_tracker), opengl_error_(std::move(opengl_error)) {
  QList<QWidget*> controls;
  for (QAction* action : comparison_actions) {
    QToolButton* button = create_tool_button(this, "wipe", action->iconText(), {}, {});
    button->setObjectName(action->iconText() + QStringLiteral(" button"));
    button->setDefaultAction(action);
    controls << button;
  }
  QLabel* agreement_label = theme::create_plain_label(this, "agreement");
  agreement_label->setToolTip(
      tr("Mean Dice between the model's predictions for A and B, over the non-occluded voxels"));
  connect(&prediction_overlay, &PredictionOverlay::overlay_changed, this, [agreement_label, &prediction_overlay] {
    agreement_label->setText(prediction_overlay.get_agreement_text());
  });

  view_stack_->addWidget(new SliceGrid(view_state, opengl_error_.isEmpty(), this));
  auto* upper_panel = new QWidget(this);
  set_column_layout(
      upper_panel,
      {create_row_widget(this, controls << nullptr << agreement_label), view_stack_, new StageStrip(view_state, this)},
      view_stack_);
  auto* splitter = new QSplitter(Qt::Vertical, this);
  splitter->setObjectName(QStringLiteral("stage rows"));
  splitter->addWidget(upper_panel);
  splitter->addWidget(new HistogramView(view_state, this));
  splitter->setStretchFactor(0, 1);
  splitter->setCollapsible(0, false);
  splitter->setSizes({1000, 105});
  set_column_layout(this, {splitter}, splitter);
  connect(&view_state, &ViewState::view_changed, this, &StagePage::show_comparison);
}

void StagePage::show_comparison() {
  const bool is_volume_view = view_state_.get_comparison_mode() == ComparisonMode::Volume;
  if (is_volume_view && view_stack_->count() == 1 && opengl_error_.isEmpty())
    view_stack_->addWidget(make_volume_view(view_state_, job_tracker_, this));
  if (is_volume_view && view_stack_->count() == 1) {
    QLabel* message_label = theme::create_plain_label(this, "no volume", true);
    message_label->setText(tr("The 3D view needs OpenGL: %1.").arg(opengl_error_));
    message_label->setAlignment(Qt::AlignCenter);
    view_stack_->addWidget(message_label);
  }
  view_stack_->setCurrentIndex(is_volume_view ? 1 : 0);
}

}  // namespace augscope
