#pragma once

#include <QRgb>

namespace augscope::theme {

/// Viewport colors. The viewport has a near-black background in both the light and the dark theme.
inline constexpr QRgb kViewportBackgroundColor = 0xFF0B0D10;
inline constexpr QRgb kViewportSeparatorColor = 0xFF22262D;
inline constexpr QRgb kViewportTextColor = 0xFFE4E7EC;
inline constexpr QRgb kViewportSecondaryTextColor = 0xFF939BA8;
inline constexpr QRgb kCropBoxColor = 0xFFFFD60A;

}  // namespace augscope::theme
