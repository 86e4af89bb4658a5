// Minimal edits of JSON text that preserve the key order, literals and whitespace outside the edited span.
#pragma once

#include "formats/json_document.h"

namespace augscope {

/// The keys from the root to a node. The key of a list element is its decimal index.
using KeyPath = std::vector<std::string>;

/// Returns the node at `path`, or null if it does not exist.
[[nodiscard]] const JsonNode* find_node(const JsonNode& root, const KeyPath& path);

/// Returns an edit that sets the value at `path` to the JSON text `value_json`. Missing parent objects are created, and
/// a new member is indented like its preceding sibling.
[[nodiscard]] TextEdit make_set_value_edit(std::string_view text, const JsonNode& root, const KeyPath& path,
                                           const std::string& value_json);
/// Returns an edit that removes the member at `path` and its comma, or an empty edit if the member does not exist.
[[nodiscard]] TextEdit make_remove_member_edit(const JsonNode& root, const KeyPath& path);

/// Serializes `value` on one line, with a space after each comma and colon.
[[nodiscard]] std::string format_inline_json(const Json& value);

}  // namespace augscope
