// Line chart data and an SVG renderer that requires no display.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace augscope {

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points;  ///< The (x, y) points; a non-finite y is not plotted.
};

/// Evenly spaced axis ticks that enclose a value range. `step_size` is 1, 2 or 5 times a power of ten.
struct AxisTicks {
  double first_value = 0;
  double step_size = 1;
  int tick_count = 2;

  [[nodiscard]] static AxisTicks from_range(double min_value, double max_value);
  [[nodiscard]] double get_tick_value(int tick_index) const;
  /// Maps `value` linearly so that the first tick is 0 and the last tick is 1.
  [[nodiscard]] double to_fraction(double value) const {
    return (value - first_value) / (step_size * (tick_count - 1));
  }
};

struct Chart {
  std::string title;
  std::string x_label;  ///< Label of the horizontal axis.
  std::vector<Series> series;
  std::optional<AxisTicks> y_ticks;  ///< Overrides the ticks computed from the y values.

  /// Returns the ticks of the x axis and the y axis.
  [[nodiscard]] std::pair<AxisTicks, AxisTicks> compute_ticks() const;
  /// Returns the color of `series_index` as 0xRRGGBB, from a color-blind-safe palette that is legible on light and dark
  /// backgrounds.
  [[nodiscard]] static std::uint32_t get_series_color(std::size_t series_index);
};

[[nodiscard]] std::string to_svg(const std::vector<Chart>& charts, std::size_t column_count = 2);

}  // namespace augscope
