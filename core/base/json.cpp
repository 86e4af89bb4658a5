#include "base/json.h"

#include <cmath>
#include <utility>

namespace augscope {
namespace {

void append_python_json(const Json& json, int indent_width, int nesting_depth, std::string& output) {
  if (json.is_number_float() && !std::isfinite(json.get<double>())) {
    output += std::isnan(json.get<double>()) ? "NaN" : json > 0 ? "Infinity" : "-Infinity";
  } else if (!json.is_structured() || json.empty()) {
    output += dump_json(json);
  } else {
    const auto format_line_break = [indent_width](int indent_level) {
      return "\n" + std::string(static_cast<std::size_t>(indent_level * indent_width), ' ');
    };
    char separator = json.is_object() ? '{' : '[';
    for (const auto& [key, item] : json.items()) {
      output += std::exchange(separator, ',') + format_line_break(nesting_depth + 1) +
                (json.is_object() ? dump_json(key) + ": " : "");
      append_python_json(item, indent_width, nesting_depth + 1, output);
    }
    output += format_line_break(nesting_depth) + (json.is_object() ? '}' : ']');
  }
}

}  // namespace

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string dump_python_json(const Json& json) {
  std::string output;
  append_python_json(json, 2, 0, output);
  return output + "\n";
}

}  // namespace augscope
