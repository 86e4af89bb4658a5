// String formatting helpers for messages. Number formatting is locale-independent.
#pragma once

#include <fmt/format.h>

#include <ranges>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

namespace augscope {

/// Joins `items` with their stream operator. Floating-point numbers have six significant digits.
template <class Items>
[[nodiscard]] std::string join(const Items& items, std::string_view separator = ", ") {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  bool is_first = true;
  for (const auto& item : items) stream << (std::exchange(is_first, false) ? "" : separator) << item;
  return stream.str();
}

/// Joins the first 8 items and appends the count of the omitted items.
template <class Items>
[[nodiscard]] std::string join_truncated(const Items& items) {
  constexpr std::size_t kMaxItems = 8;
  return join(items | std::views::take(kMaxItems)) +
         (items.size() > kMaxItems ? fmt::format(" and {} more", items.size() - kMaxItems) : "");
}

/// Formats `value` with `significant_digits` digits, or as an integer if its integer part has more digits.
[[nodiscard]] std::string format_number(double value, int significant_digits = 3);
[[nodiscard]] std::string to_lower_case(std::string_view text);
/// Returns `text` in double quotes with control characters escaped. The middle of a text over 200 bytes is elided.
[[nodiscard]] std::string quote_text(std::string_view text);

}  // namespace augscope
