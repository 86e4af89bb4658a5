// Thumbnails of the preview's stages in pipeline order. A left click selects stage B; a right click selects stage A.
#pragma once

#include <QListWidget>

#include "ui/viewer/models/view_state.h"

namespace augscope {

class StageStrip : public QListWidget {
  Q_OBJECT

 public:
  StageStrip(ViewState& view_state, QWidget* parent);

 protected:
  void mousePressEvent(QMouseEvent* event) override;

 private:
  void refresh_items();

  ViewState& view_state_;
  int previous_stage_b_index_ = -1;
};

}  // namespace augscope
