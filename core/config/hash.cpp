#include "config/hash.h"

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/text.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

std::string format_python_float(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const bool use_fixed_notation = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 48> buffer{};
  const auto format = use_fixed_notation ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string number_text(buffer.data(),
                                std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format).ptr);
  return use_fixed_notation && number_text.find('.') == std::string::npos ? number_text + ".0" : number_text;
}

}  // namespace

std::string format_canonical_json(const JsonNode& root, std::string_view text) {
  std::vector<std::string> serialized_items;
  if (root.value.is_object()) {
    std::map<std::string_view, const JsonNode*> members;
    for (const JsonNode& child : root.children) members[child.key] = &child;
    for (const auto& [key, child] : members)
      serialized_items.push_back(Json(key).dump() + ":" + format_canonical_json(*child, text));
    return "{" + join(serialized_items, ",") + "}";
  }
  if (root.value.is_array()) {
    for (const JsonNode& child : root.children) serialized_items.push_back(format_canonical_json(child, text));
    return "[" + join(serialized_items, ",") + "]";
  }
  if (!root.value.is_number()) return root.value.dump();
  // Copy an integer's digits from the source text, because it may exceed 64 bits.
  const std::string_view literal = text.substr(root.span.begin, root.span.end - root.span.begin);
  if (literal.find_first_not_of("-0123456789") != std::string_view::npos)
    return format_python_float(root.value.get<double>());
  return std::string(literal == "-0" ? "0" : literal);
}

std::string compute_config_hash(const JsonNode& root, std::string_view text) {
  return compute_sha256(format_canonical_json(root, text)).substr(0, 8);
}

}  // namespace augscope
