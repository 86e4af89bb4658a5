// The diagnostics that the editor displays: those of the config's validation, and the warnings of the previewed scan.
#pragma once

#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

struct EditorDiagnostic : Diagnostic {
  std::string fix_title;  ///< Describes the only element of `fixes`. If empty, each fix is described by its text.
};

class ConfigDiagnostics : public QObject {
  Q_OBJECT

 public:
  ConfigDiagnostics(const ConfigDocument& document, const PreviewController& preview_controller, QObject* parent);

  /// Returns the diagnostics. Their spans refer to the last validated text.
  [[nodiscard]] const std::vector<EditorDiagnostic>& get_diagnostics() const { return diagnostics_; }

 Q_SIGNALS:
  void diagnostics_changed();

 private:
  void update_diagnostics();

  const ConfigDocument& document_;
  std::vector<AnatomyWarning> scan_warnings_;
  std::vector<EditorDiagnostic> diagnostics_;
};

}  // namespace augscope
