#include "ui/viewer/widgets/histogram_view.h"

#include <QPainter>

#include "base/text.h"
#include "metrics/chart.h"
#include "ui/common/widgets/theme.h"
#include "ui/pipeline/models/normalization_statistics.h"

namespace augscope {
namespace {

constexpr int kHistogramBinCount = 96;

struct NormalizationMarkers {
  double center;
  double scale;
  Range clip_range;
};

/// Returns the normalization's center, scale and clip range in the intensity units of stage `stage_index`, or nullopt
/// unless that stage is the normalization's input or output.
std::optional<NormalizationMarkers> compute_normalization_markers(const Preview& preview, int stage_index,
                                                                  int channel_index) {
  const NormalizationReport report = NormalizationReport::from_trace(*preview.request.config, preview.trace,
                                                                     preview.statuses, preview.grid, channel_index);
  if (!report.scaling) return std::nullopt;
  const kernels::Scaling& scaling = *report.scaling;
  if (stage_index + 1 < std::ssize(preview.stages) && preview.stages[stage_index + 1].id == report.transform_name)
    return NormalizationMarkers{scaling.center, scaling.scale, {scaling.lower_bound, scaling.upper_bound}};
  const auto normalize_value = [&](float value) { return (value - scaling.center) / scaling.scale + scaling.offset; };
  return preview.stages[stage_index].id == report.transform_name
             ? std::optional(NormalizationMarkers{
                   scaling.offset, 1, {normalize_value(scaling.lower_bound), normalize_value(scaling.upper_bound)}})
             : std::nullopt;
}

}  // namespace

HistogramView::HistogramView(ViewState& view_state, QWidget* parent) : QWidget(parent), view_state_(view_state) {
  setObjectName(QStringLiteral("histogram"));
  setMinimumHeight(5 * fontMetrics().height() + 8);
  setToolTip(
      tr("Bar heights are proportional to the square root of the count. On the normalization's input and output,\n"
         "the solid line marks the center, the band spans the scale, and the dashed lines mark the clip range."));
  connect(&view_state, &ViewState::stages_changed, this, qOverload<>(&QWidget::update));
}

QString HistogramView::format_statistics(Side side) const {
  const kernels::Moments& moments =
      view_state_.get_stage(side).channel_summaries[view_state_.get_channel_index()]->moments;
  const double mean = std::abs(moments.get_mean()) < 1e-5 * moments.get_stddev() ? 0 : moments.get_mean();
  return to_qstring(fmt::format("mean {}  sd {}  range {} to {}", format_number(mean),
                                format_number(moments.get_stddev()), format_number(moments.min),
                                format_number(moments.max)));
}

void HistogramView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), palette().base());
  if (view_state_.get_preview() == nullptr) return;
  const QRect half_rect(8, 4, width() / 2 - 16, height() - 6);
  draw_histogram(painter, half_rect, Side::A);
  draw_histogram(painter, half_rect.translated(width() / 2, 0), Side::B);
}

void HistogramView::draw_histogram(QPainter& painter, const QRect& bounds, Side side) const {
  const ChannelSummary& summary = *view_state_.get_stage(side).channel_summaries[view_state_.get_channel_index()];
  const int line_height = fontMetrics().height();
  theme::draw_badge(painter, bounds.topLeft(), side);
  painter.setPen(theme::get_color(theme::ColorRole::Text));
  painter.drawText(bounds.adjusted(24, 1, 0, 0), Qt::AlignTop,
                   fontMetrics().elidedText(format_statistics(side), Qt::ElideRight, bounds.width() - 24));

  const QRectF plot_rect = bounds.adjusted(0, 22, 0, -line_height);
  const double margin = 0.08 * (double{summary.intensity_window.high} - summary.intensity_window.low);
  const double min_value = summary.intensity_window.low - margin;
  const double value_range = summary.intensity_window.high + margin - min_value;
  const auto map_value_to_x = [&](double value) {
    return plot_rect.left() + plot_rect.width() * std::clamp((value - min_value) / value_range, -0.01, 1.01);
  };
  std::array<double, kHistogramBinCount> bin_counts{};
  for (const float value : summary.sampled_values) {
    if (const double bin_position = (value - min_value) / value_range * kHistogramBinCount;
        bin_position >= 0 && bin_position < kHistogramBinCount)
      ++bin_counts[static_cast<int>(bin_position)];
  }
  const double max_count = std::max(1.0, std::ranges::max(bin_counts));
  for (int bin_index = 0; bin_index < kHistogramBinCount; ++bin_index) {
    const double bar_height = plot_rect.height() * std::sqrt(bin_counts[bin_index] / max_count);
    painter.fillRect(QRectF(plot_rect.left() + plot_rect.width() * bin_index / kHistogramBinCount,
                            plot_rect.bottom() - bar_height, plot_rect.width() / kHistogramBinCount, bar_height),
                     theme::get_side_color(side));
  }
  painter.setPen(theme::get_color(theme::ColorRole::Muted));
  painter.drawLine(plot_rect.bottomLeft(), plot_rect.bottomRight());
  const AxisTicks ticks = AxisTicks::from_range(min_value, min_value + value_range);
  for (int tick_index = 0; tick_index < ticks.tick_count; ++tick_index) {
    const double x = map_value_to_x(ticks.get_tick_value(tick_index));
    if (x > plot_rect.left() + 6 && x < plot_rect.right() - 6)
      painter.drawText(QRectF(x - 40, plot_rect.bottom(), 80, line_height), Qt::AlignCenter,
                       to_qstring(fmt::format("{:g}", ticks.get_tick_value(tick_index))));
  }

  const std::optional<NormalizationMarkers> markers = compute_normalization_markers(
      *view_state_.get_preview(), view_state_.get_stage_index(side), view_state_.get_channel_index());
  if (!markers) return;
  QColor marker_color = theme::get_color(theme::ColorRole::Success);
  const auto draw_marker = [&](double value, Qt::PenStyle style, const QString& label) {
    const double x = map_value_to_x(value);
    if (!(x >= plot_rect.left() && x <= plot_rect.right())) return;
    painter.setPen(QPen(marker_color, 1.5, style));
    painter.drawLine(QPointF(x, plot_rect.top()), QPointF(x, plot_rect.bottom()));
    const bool is_label_on_left = x > plot_rect.right() - 50;
    painter.drawText(QRectF(is_label_on_left ? x - 83 : x + 3,
                            plot_rect.top() + (style == Qt::SolidLine ? 0 : line_height), 80, line_height),
                     is_label_on_left ? Qt::AlignRight : Qt::AlignLeft, label);
  };
  draw_marker(markers->center, Qt::SolidLine, tr("center"));
  for (const float clip_bound : {markers->clip_range.low, markers->clip_range.high})
    draw_marker(clip_bound, Qt::DashLine, tr("clip"));
  marker_color.setAlpha(40);
  painter.fillRect(QRectF(QPointF(map_value_to_x(markers->center), plot_rect.top()),
                          QPointF(map_value_to_x(markers->center + markers->scale), plot_rect.bottom())),
                   marker_color);
}

}  // namespace augscope
