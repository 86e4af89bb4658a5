// A JSON syntax tree that records the source span of every key and value and preserves duplicate keys.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "base/json.h"

namespace augscope {

struct JsonNode {
  Json value;  ///< A scalar, or an empty array or object whose elements are in `children`.
  TextSpan span;
  std::string key;  ///< The key of an object member; empty for other nodes.
  TextSpan key_span;
  std::vector<JsonNode> children;

  /// Returns the last member with the key `name`, or null if no member matches. Later duplicates override earlier ones.
  [[nodiscard]] const JsonNode* find(std::string_view name) const;
  [[nodiscard]] Json to_json() const;
  [[nodiscard]] bool is_comment() const { return key.starts_with('_'); }
};

/// Parses `text` as JSON extended with Python's NaN and Infinity. On a syntax error, adds one diagnostic and returns
/// nullopt.
[[nodiscard]] std::optional<JsonNode> parse_json_document(std::string_view text, DiagnosticList& diagnostics);

/// Adds an error to `diagnostics` for each duplicate key in `node` and its descendants.
void report_duplicate_keys(const JsonNode& node, DiagnosticList& diagnostics);

}  // namespace augscope
