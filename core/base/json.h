#pragma once

#include <nlohmann/json.hpp>

namespace augscope {

using Json = nlohmann::ordered_json;

/// Serializes `json`, on a single line if `indent` is negative. Invalid UTF-8 bytes, which can occur in paths, are
/// replaced with U+FFFD.
[[nodiscard]] std::string dump_json(const Json& json, int indent = -1);
/// Serializes `json` with indentation. Non-finite numbers are written as Python's NaN and Infinity literals instead of
/// null.
[[nodiscard]] std::string dump_python_json(const Json& json);

}  // namespace augscope
