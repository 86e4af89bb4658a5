#pragma once

#include <QString>
#include <string>

namespace augscope {

/// Converts UTF-8 `text` to a QString.
[[nodiscard]] inline QString to_qstring(const std::string& text) {
  return QString::fromUtf8(text.data(), std::ssize(text));
}

}  // namespace augscope
