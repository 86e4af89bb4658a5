// Histograms and statistics of stages A and B, with markers for the normalization's center, scale and clip range.
#pragma once

#include <QWidget>

#include "ui/viewer/models/view_state.h"

namespace augscope {

class HistogramView : public QWidget {
  Q_OBJECT

 public:
  HistogramView(ViewState& view_state, QWidget* parent);

  /// Formats the mean, standard deviation and range of the stage displayed on `side` as one line.
  [[nodiscard]] QString format_statistics(Side side) const;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  void draw_histogram(QPainter& painter, const QRect& bounds, Side side) const;

  ViewState& view_state_;
};

}  // namespace augscope
