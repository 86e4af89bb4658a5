// The loaded model's predicted labels for stages A and B, and the Dice score between them.
#pragma once

#include "ui/input/models/input_model.h"
#include "ui/viewer/models/view_state.h"

namespace augscope {

class PredictionOverlay : public QObject {
  Q_OBJECT

 public:
  PredictionOverlay(const InputModel& input_model, ViewState& view_state, JobTracker& job_tracker,
                    QObject* parent = nullptr);

  void set_visible(bool is_visible);
  /// Returns the status text with the Dice between the predictions for A and B; empty if no model is loaded.
  [[nodiscard]] const QString& get_agreement_text() const { return agreement_text_; }

 Q_SIGNALS:
  void overlay_changed();

 private:
  void update_predictions();

  const InputModel& input_model_;
  ViewState& view_state_;
  bool is_visible_ = true;
  QString agreement_text_;
  Worker worker_;
};

}  // namespace augscope
