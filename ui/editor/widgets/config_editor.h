// Config text editor with syntax highlighting, line numbers, diagnostic underlines, completion and hover help.
#pragma once

#include <QCompleter>
#include <QPlainTextEdit>
#include <QStandardItemModel>
#include <QSyntaxHighlighter>

#include "config/completion.h"
#include "ui/editor/models/config_diagnostics.h"

namespace augscope {

class ConfigEditor : public QPlainTextEdit {
  Q_OBJECT

 public:
  ConfigEditor(ConfigDocument& config, const ConfigDiagnostics& diagnostics, QWidget* parent);

  /// Selects the byte range `span` and scrolls it into view.
  void select_span(TextSpan span);
  /// Selects the next match of `search_text` (the previous match if `search_backward`), wrapping around at the end of
  /// the document. Returns false if there is no match.
  bool find_text(const QString& search_text, bool search_backward);
  /// Returns up to 5 diagnostics and the help text for the token at `point`, in viewport coordinates.
  [[nodiscard]] QString get_hover_text(QPoint point) const;

 protected:
  bool viewportEvent(QEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void changeEvent(QEvent* event) override;

 private:
  void paint_gutter();
  void update_gutter_geometry();
  void underline_diagnostics();
  void show_completions();
  void insert_newline();

  ConfigDocument& config_;
  const ConfigDiagnostics& diagnostics_;
  QWidget* gutter_ = new QWidget(this);
  QSyntaxHighlighter* highlighter_ = nullptr;
  QStandardItemModel* completion_model_ = new QStandardItemModel(this);
  QCompleter* completer_ = new QCompleter(completion_model_, this);
  std::vector<Completion> completions_;
};

}  // namespace augscope
