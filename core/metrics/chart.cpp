#include "metrics/chart.h"

#include <array>
#include <cmath>

#include "base/text.h"

namespace augscope {
namespace {

constexpr int kChartWidth = 480;
constexpr int kChartHeight = 292;
constexpr int kChartLeftMargin = 60;
constexpr int kChartTopMargin = 36;
constexpr int kPlotWidth = kChartWidth - kChartLeftMargin - 20;
constexpr int kPlotHeight = kChartHeight - kChartTopMargin - 46;

std::string format_svg_text(double x, double y, const std::string& attributes, const std::string& text) {
  std::string escaped_text;
  for (const char character : text)
    escaped_text += character == '<' || character == '>' || character == '&' ? fmt::format("&#{};", int{character})
                    : character >= 0 && character < ' '                      ? " "
                                                                             : std::string(1, character);
  return fmt::format("<text x='{:g}' y='{:g}' {}>{}</text>\n", x, y, attributes, escaped_text);
}

std::string format_svg_color(std::size_t series_index) {
  return fmt::format("'#{:06x}'", Chart::get_series_color(series_index));
}

/// Returns the SVG of the legend below the plot, and its height in pixels.
std::pair<std::string, int> render_legend(const Chart& chart) {
  constexpr int kLineHeight = 16;
  constexpr double kCharacterWidth = 7;
  std::string svg;
  double x = kChartLeftMargin;
  int legend_height = kLineHeight;
  for (std::size_t series_index = 0; series_index < chart.series.size(); ++series_index) {
    const std::string& series_name = chart.series[series_index].name;
    const double text_width = kCharacterWidth * static_cast<double>(series_name.size() + 2);
    if (x > kChartLeftMargin && x + text_width > kChartWidth) {
      x = kChartLeftMargin;
      legend_height += kLineHeight;
    }
    svg += format_svg_text(std::exchange(x, x + text_width), kChartHeight + legend_height - 8,
                           "fill=" + format_svg_color(series_index), series_name);
  }
  return {svg, legend_height};
}

std::string render_chart(const Chart& chart) {
  const auto [x_ticks, y_ticks] = chart.compute_ticks();
  const auto to_pixel_x = [&](double value) { return kChartLeftMargin + kPlotWidth * x_ticks.to_fraction(value); };
  const auto to_pixel_y = [&](double value) {
    return kChartTopMargin + kPlotHeight * (1 - y_ticks.to_fraction(value));
  };
  std::string svg =
      format_svg_text(kChartLeftMargin, 22, "font-weight='bold' font-size='14'", chart.title) +
      render_legend(chart).first +
      format_svg_text(kChartLeftMargin + kPlotWidth / 2.0, kChartHeight - 10, "text-anchor='middle'", chart.x_label);
  for (int tick_index = 0; tick_index < y_ticks.tick_count; ++tick_index) {
    const double y = to_pixel_y(y_ticks.get_tick_value(tick_index));
    svg += fmt::format("<path d='M{} {:g}h{}' stroke='#ddd'/>", kChartLeftMargin, y, kPlotWidth) +
           format_svg_text(kChartLeftMargin - 6, y + 4, "text-anchor='end'",
                           fmt::format("{:g}", y_ticks.get_tick_value(tick_index)));
  }
  for (int tick_index = 0; tick_index < x_ticks.tick_count; ++tick_index)
    svg += format_svg_text(to_pixel_x(x_ticks.get_tick_value(tick_index)), kChartTopMargin + kPlotHeight + 18,
                           "text-anchor='middle'", fmt::format("{:g}", x_ticks.get_tick_value(tick_index)));
  for (std::size_t series_index = 0; series_index < chart.series.size(); ++series_index) {
    std::string path_data;
    for (const auto& [x, y] : chart.series[series_index].points) {
      // The zero-length segment "h0" renders an isolated point as a dot.
      if (std::isfinite(y))
        path_data += fmt::format("{}{:g} {:g}h0", path_data.empty() ? "M" : "L", to_pixel_x(x), to_pixel_y(y));
    }
    svg += fmt::format(
        "<path d='{}' fill='none' stroke-width='2' stroke-linecap='round' stroke-linejoin='round' stroke={}/>\n",
        path_data, format_svg_color(series_index));
  }
  return svg;
}

}  // namespace

AxisTicks AxisTicks::from_range(double min_value, double max_value) {
  if (!(min_value <= max_value)) return {};
  if (max_value - min_value < 1e-9 * std::max(1.0, std::abs(max_value)))
    max_value = min_value + (min_value == 0 ? 1 : std::abs(min_value) / 10);
  const double unrounded_step_size = (max_value - min_value) / 5;
  const double power_of_ten = std::pow(10, std::floor(std::log10(unrounded_step_size)));
  const double step_size = power_of_ten * (unrounded_step_size / power_of_ten > 5   ? 10
                                           : unrounded_step_size / power_of_ten > 2 ? 5
                                           : unrounded_step_size / power_of_ten > 1 ? 2
                                                                                    : 1);
  const double first_value = std::floor(min_value / step_size) * step_size;
  return {first_value, step_size,
          1 + std::max(1, static_cast<int>(std::ceil((max_value - first_value) / step_size - 1e-9)))};
}

double AxisTicks::get_tick_value(int tick_index) const {
  return (std::round(first_value / step_size) + tick_index) * step_size + 0.0;
}

std::pair<AxisTicks, AxisTicks> Chart::compute_ticks() const {
  std::array<double, 2> minima{HUGE_VAL, HUGE_VAL};
  std::array<double, 2> maxima{-HUGE_VAL, -HUGE_VAL};
  for (const Series& data_series : series) {
    for (const auto& [x, y] : data_series.points) {
      if (!std::isfinite(y)) continue;
      minima = {std::min(minima[0], x), std::min(minima[1], y)};
      maxima = {std::max(maxima[0], x), std::max(maxima[1], y)};
    }
  }
  return {AxisTicks::from_range(minima[0], maxima[0]), y_ticks.value_or(AxisTicks::from_range(minima[1], maxima[1]))};
}

std::uint32_t Chart::get_series_color(std::size_t series_index) {
  constexpr std::array<std::uint32_t, 8> kColors{0x2F8FD8, 0xE07B1A, 0x12A37F, 0xC668A8,
                                                 0xB39B12, 0x8A8F99, 0x7E62E0, 0xD9453D};
  return kColors[series_index % kColors.size()];
}

std::string to_svg(const std::vector<Chart>& charts, std::size_t column_count) {
  int legend_height = 0;
  for (const Chart& chart : charts) legend_height = std::max(legend_height, render_legend(chart).second);
  const int row_height = kChartHeight + legend_height;
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='12' "
      "fill='#333'>\n<rect width='100%' height='100%' fill='#fff'/>\n",
      column_count * kChartWidth, (charts.size() + column_count - 1) / column_count * row_height);
  for (std::size_t chart_index = 0; chart_index < charts.size(); ++chart_index)
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", chart_index % column_count * kChartWidth,
                       chart_index / column_count * row_height, render_chart(charts[chart_index]));
  return svg + "</svg>\n";
}

}  // namespace augscope
