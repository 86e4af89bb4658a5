#include "ui/editor/models/config_diagnostics.h"

namespace augscope {
namespace {

/// Locates `warning` in `text`, whose parsed form is `root`. Returns nullopt if the warning belongs to no block of
/// `text`.
std::optional<EditorDiagnostic> locate_warning(const AnatomyWarning& warning, const std::string& text,
                                               const JsonNode& root) {
  const JsonNode* block_node = warning.block_path.empty() ? nullptr : find_node(root, warning.block_path);
  if (block_node == nullptr) return std::nullopt;
  DiagnosticList diagnostic_list;
  diagnostic_list.add_warning(block_node->key_span, warning.message);
  EditorDiagnostic diagnostic{diagnostic_list.resolve_locations(text)[0]};
  if (warning.fix) {
    diagnostic.fixes = {make_set_value_edit(text, root, warning.fix->key_path, warning.fix->value_json)};
    diagnostic.fix_title = warning.fix->title;
  }
  return diagnostic;
}

}  // namespace

ConfigDiagnostics::ConfigDiagnostics(const ConfigDocument& document, const PreviewController& preview_controller,
                                     QObject* parent)
    : QObject(parent), document_(document) {
  connect(&document, &ConfigDocument::config_opened, this, [this] { scan_warnings_.clear(); });
  connect(&document, &ConfigDocument::validation_finished, this, &ConfigDiagnostics::update_diagnostics);
  connect(&preview_controller, &PreviewController::preview_changed, this, [this, &preview_controller] {
    const std::vector<AnatomyWarning>& warnings = preview_controller.get_preview()->anatomy_warnings;
    const auto get_displayed_text = [](const AnatomyWarning& warning) {
      return warning.message + (warning.fix ? warning.fix->value_json : "");
    };
    if (std::ranges::equal(scan_warnings_, warnings, {}, get_displayed_text, get_displayed_text)) return;
    scan_warnings_ = warnings;
    if (!document_.is_validating()) update_diagnostics();
  });
}

void ConfigDiagnostics::update_diagnostics() {
  const ConfigCheckResult& result = document_.get_validation_result();
  diagnostics_.clear();
  for (const Diagnostic& diagnostic : result.diagnostics) diagnostics_.push_back({diagnostic});
  for (const AnatomyWarning& warning : scan_warnings_) {
    if (const std::optional<EditorDiagnostic> diagnostic =
            result.config ? locate_warning(warning, document_.get_text(), *document_.get_root_node()) : std::nullopt)
      diagnostics_.push_back(*diagnostic);
  }
  Q_EMIT diagnostics_changed();
}

}  // namespace augscope
