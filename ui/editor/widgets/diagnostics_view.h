// List of config diagnostics, each with its line number and quick-fix buttons.
#pragma once

#include <QScrollArea>

#include "ui/editor/models/config_diagnostics.h"

namespace augscope {

class DiagnosticsView : public QScrollArea {
  Q_OBJECT

 public:
  DiagnosticsView(ConfigDocument& config, const ConfigDiagnostics& diagnostics, QWidget* parent);

 Q_SIGNALS:
  void span_selected(TextSpan span);

 private:
  void rebuild_rows();
  [[nodiscard]] QWidget* make_row(const EditorDiagnostic& diagnostic, QWidget* page);

  ConfigDocument& config_;
  const ConfigDiagnostics& diagnostics_;
};

}  // namespace augscope
