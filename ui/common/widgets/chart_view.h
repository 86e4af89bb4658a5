#pragma once

#include <QWidget>

#include "metrics/chart.h"

namespace augscope {

/// Line chart widget. `clicked` reports the mouse position in data coordinates.
class ChartView : public QWidget {
  Q_OBJECT

 public:
  explicit ChartView(QWidget* parent);

  /// Displays `chart`, or `placeholder_text` if the chart has no finite points.
  void show_chart(Chart chart, QString placeholder_text);
  [[nodiscard]] const Chart& get_chart() const { return chart_; }

 Q_SIGNALS:
  void clicked(double x, double y);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;

 private:
  [[nodiscard]] QRectF get_plot_rect() const {
    return QRectF(rect()).adjusted(52, 30, -18, -2.2 * fontMetrics().height());
  }

  Chart chart_;
  QString placeholder_text_;
};

}  // namespace augscope
