#pragma once

#include <QColor>
#include <QIcon>
#include <QLabel>

#include "ui/common/models/qstring_conversion.h"
#include "ui/viewer/models/view_state.h"
#include "ui/viewer/models/viewport_colors.h"

namespace augscope::theme {

enum class ColorScheme : std::uint8_t { Dark, Light };
void apply_color_scheme(ColorScheme scheme = ColorScheme::Dark);
[[nodiscard]] bool is_dark_theme();

/// Semantic color roles, which `get_color` resolves in the active color scheme.
enum class ColorRole : std::uint8_t {
  Text,
  Muted,
  Success,
  Warning,
  Error,
  JsonKey,
  JsonString,
  JsonNumber,
  SideA,
  SideB
};
[[nodiscard]] QColor get_color(ColorRole role);
[[nodiscard]] inline QColor get_side_color(Side side) {
  return get_color(side == Side::A ? ColorRole::SideA : ColorRole::SideB);
}

/// Creates the scalable icon `icon_name` from resources/icons.svg. The color for `role` is resolved at paint time.
[[nodiscard]] QIcon create_icon(const char* icon_name, ColorRole role = ColorRole::Text);

/// Draws an 18 x 18 pixel badge at `top_left` with the letter (A or B) and color of `side`.
void draw_badge(QPainter& painter, QPoint top_left, Side side);

/// These two functions create plain-text tooltips and labels, in which HTML markup is displayed literally.
[[nodiscard]] QString format_plain_tooltip(const QString& text);
[[nodiscard]] QLabel* create_plain_label(QWidget* parent, const char* object_name = "", bool is_muted = false);

}  // namespace augscope::theme
