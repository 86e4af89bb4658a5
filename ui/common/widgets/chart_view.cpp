#include "ui/common/widgets/chart_view.h"

#include <QMouseEvent>
#include <QPainter>

#include "base/text.h"
#include "ui/common/widgets/theme.h"

namespace augscope {

ChartView::ChartView(QWidget* parent) : QWidget(parent) { setMinimumSize(160, 120); }

void ChartView::show_chart(Chart chart, QString placeholder_text) {
  chart_ = std::move(chart);
  placeholder_text_ = std::move(placeholder_text);
  setObjectName(to_qstring(chart_.title));
  update();
}

void ChartView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), palette().base());
  painter.setPen(theme::get_color(theme::ColorRole::Text));
  painter.drawText(rect().adjusted(8, 5, 0, 0), Qt::AlignTop, to_qstring(chart_.title));
  const std::pair<AxisTicks, AxisTicks> ticks = chart_.compute_ticks();
  const QRectF plot_rect = get_plot_rect();
  const auto map_to_widget = [&](double x, double y) {
    return QPointF(plot_rect.left() + plot_rect.width() * ticks.first.to_fraction(x),
                   plot_rect.bottom() - plot_rect.height() * ticks.second.to_fraction(y));
  };
  std::vector<QPolygonF> polylines;
  for (const Series& series : chart_.series) {
    QPolygonF& polyline = polylines.emplace_back();
    for (const auto& [x, y] : series.points) {
      if (std::isfinite(y)) polyline << map_to_widget(x, y);
    }
  }
  painter.setPen(theme::get_color(theme::ColorRole::Muted));
  if (std::ranges::all_of(polylines, &QPolygonF::isEmpty)) {
    painter.drawText(rect(), Qt::AlignCenter, placeholder_text_);
    return;
  }
  const int line_height = fontMetrics().height();
  painter.drawText(rect().adjusted(8, 0, 0, -2), Qt::AlignBottom, to_qstring(chart_.x_label));
  for (int tick_index = 0; tick_index < ticks.first.tick_count; ++tick_index) {
    const double tick_value = ticks.first.get_tick_value(tick_index);
    if (tick_value == std::floor(tick_value))
      painter.drawText(QRectF(map_to_widget(tick_value, 0).x() - 40, plot_rect.bottom() + 4, 80, line_height),
                       Qt::AlignCenter, QString::number(std::llround(tick_value)));
  }
  for (int tick_index = 0; tick_index < ticks.second.tick_count; ++tick_index) {
    const double y = map_to_widget(0, ticks.second.get_tick_value(tick_index)).y();
    painter.drawText(QRectF(0, y - line_height / 2.0, plot_rect.left() - 5, line_height), Qt::AlignRight,
                     to_qstring(fmt::format("{:g}", ticks.second.get_tick_value(tick_index))));
    painter.fillRect(QRectF(plot_rect.left(), y, plot_rect.width(), 1), palette().button());
  }
  painter.setRenderHint(QPainter::Antialiasing);
  double legend_x = std::max(plot_rect.left() + 10, 22.0 + fontMetrics().horizontalAdvance(to_qstring(chart_.x_label)));
  for (std::size_t series_index = 0; series_index < polylines.size(); ++series_index) {
    painter.setPen(QPen(QColor(Chart::get_series_color(series_index)), polylines[series_index].size() == 1 ? 5 : 1.6,
                        Qt::SolidLine, Qt::RoundCap));
    polylines[series_index].size() == 1 ? painter.drawPoints(polylines[series_index])
                                        : painter.drawPolyline(polylines[series_index]);
    const QString series_name = to_qstring(chart_.series[series_index].name);
    painter.drawText(QPointF(legend_x, height() - 2 - fontMetrics().descent()), series_name);
    legend_x += fontMetrics().horizontalAdvance(series_name) + 14;
  }
}

void ChartView::mousePressEvent(QMouseEvent* event) {
  const auto [x_ticks, y_ticks] = chart_.compute_ticks();
  Q_EMIT clicked(std::lerp(x_ticks.get_tick_value(0), x_ticks.get_tick_value(x_ticks.tick_count - 1),
                           (event->position().x() - get_plot_rect().left()) / get_plot_rect().width()),
                 std::lerp(y_ticks.get_tick_value(0), y_ticks.get_tick_value(y_ticks.tick_count - 1),
                           (get_plot_rect().bottom() - event->position().y()) / get_plot_rect().height()));
}

}  // namespace augscope
