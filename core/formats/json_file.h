// Functions that read and write JSON files other than configs: datasets, plans, splits and run records.
#pragma once

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

namespace augscope {

/// Parses `path`, preserving key order. Throws InputError with the line and column of a syntax error or duplicate key.
[[nodiscard]] Json read_json(const Path& path);
/// Writes `json` to `path` atomically in Python's format. Skips the write if the file content is already identical.
void write_json(const Path& path, const Json& json);

/// Returns function(), converting a Json::exception (missing key or wrong type) to an InputError prefixed with
/// `source_name`.
template <class Function>
auto with_json_error_context(const std::string& source_name, const Function& function) {
  return with_error_context(source_name, [&] {
    try {
      return function();
    } catch (const Json::exception& error) {
      const std::string message = error.what();
      throw InputError(message.substr(message.find("] ") + 2));
    }
  });
}

}  // namespace augscope
