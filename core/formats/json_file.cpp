#include "formats/json_file.h"

#include "base/limits.h"
#include "formats/json_document.h"

namespace augscope {

Json read_json(const Path& path) {
  const std::string text = read_file(path, limits::kMaxJsonBytes);
  DiagnosticList diagnostics;
  const std::optional<JsonNode> root = parse_json_document(text, diagnostics);
  if (root) report_duplicate_keys(*root, diagnostics);
  if (diagnostics.get_error_count() > 0)
    throw ConfigError(diagnostics.resolve_locations(text).front().format_with_location(path.string()));
  return root->to_json();
}

void write_json(const Path& path, const Json& json) {
  const std::string text = dump_python_json(json);
  if (!file_content_equals(path, text)) write_file(path, {text}, true);
}

}  // namespace augscope
