#include "base/text.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"

namespace augscope {

std::string format_number(double value, int significant_digits) {
  const bool use_integer_format = std::abs(value) >= std::pow(10, significant_digits) - 0.5 && std::abs(value) < 1e7;
  return use_integer_format ? fmt::format("{}", std::llround(value))
                            : fmt::format("{:.{}g}", value + 0.0, significant_digits);
}

std::string to_lower_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](char character) {
    return character >= 'A' && character <= 'Z' ? static_cast<char>(character - 'A' + 'a') : character;
  });
  return result;
}

std::string quote_text(std::string_view text) {
  const std::string truncated_text = text.size() > 200
                                         ? fmt::format("{}...{}", text.substr(0, 100), text.substr(text.size() - 60))
                                         : std::string(text);
  return dump_json(truncated_text);
}

}  // namespace augscope
