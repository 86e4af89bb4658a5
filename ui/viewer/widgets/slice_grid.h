// Six linked slice views: three anatomical planes of stage A, and three of stage B or of the A/B comparison.
#pragma once

#include <QGridLayout>

#include "ui/viewer/widgets/slice_view.h"

namespace augscope {

class SliceGrid : public QWidget {
  Q_OBJECT

 public:
  /// If `use_opengl` is false, each SliceView paints its image with QPainter.
  SliceGrid(ViewState& view_state, bool use_opengl, QWidget* parent);

 private:
  void refresh_views();
  void arrange_views();

  ViewState& view_state_;
  QWidget* canvas_;
  QGridLayout* grid_layout_;
  std::vector<SliceView*> views_;
  /// The maximized plane, if any, and whether stages A and B are displayed side by side.
  std::pair<std::optional<AnatomicalPlane>, bool> arrangement_{std::nullopt, true};
};

}  // namespace augscope
