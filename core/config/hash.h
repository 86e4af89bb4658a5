// The config hash, compatible with SmaugLab. It depends on every key and on whether each number is an integer or a
// float, but not on whitespace or key order.
#pragma once

#include "formats/json_document.h"

namespace augscope {

/// Returns the output of Python's json.dumps with sorted keys and no whitespace. `text` is the source text of `root`.
[[nodiscard]] std::string format_canonical_json(const JsonNode& root, std::string_view text);

/// Returns the first eight hex digits of the SHA-256 of format_canonical_json(root, text).
[[nodiscard]] std::string compute_config_hash(const JsonNode& root, std::string_view text);

}  // namespace augscope
