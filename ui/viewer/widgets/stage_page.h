// Page that displays the stages of one preview: slice views, A/B comparison controls, stage thumbnails and histograms.
#pragma once

#include <QStackedWidget>

#include "ui/viewer/models/prediction_overlay.h"

namespace augscope {

class StagePage : public QWidget {
  Q_OBJECT

 public:
  /// `comparison_actions` select the comparison mode. `opengl_error` is empty if OpenGL is available.
  StagePage(ViewState& view_state, PredictionOverlay& prediction_overlay, JobTracker& job_tracker,
            const QList<QAction*>& comparison_actions, QString opengl_error, QWidget* parent);

 private:
  void show_comparison();

  ViewState& view_state_;
  JobTracker& job_tracker_;
  QString opengl_error_;
  QStackedWidget* view_stack_ = new QStackedWidget(this);
};

}  // namespace augscope
