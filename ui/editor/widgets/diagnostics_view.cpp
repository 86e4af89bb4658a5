#include "ui/editor/widgets/diagnostics_view.h"

#include <QScrollBar>

#include "ui/common/widgets/widget_helpers.h"

namespace augscope {

DiagnosticsView::DiagnosticsView(ConfigDocument& config, const ConfigDiagnostics& diagnostics, QWidget* parent)
    : QScrollArea(parent), config_(config), diagnostics_(diagnostics) {
  setObjectName(QStringLiteral("problems"));
  setWidgetResizable(true);
  setFrameShape(NoFrame);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  connect(&diagnostics, &ConfigDiagnostics::diagnostics_changed, this, &DiagnosticsView::rebuild_rows);
  hide();
}

void DiagnosticsView::rebuild_rows() {
  constexpr std::size_t kMaxRows = 50;
  std::vector<EditorDiagnostic> diagnostics = diagnostics_.get_diagnostics();
  std::ranges::stable_sort(diagnostics, std::greater(), &Diagnostic::severity);
  if (QWidget* previous_widget = takeWidget()) previous_widget->deleteLater();
  auto* page = new QWidget;
  QList<QWidget*> rows;
  for (const EditorDiagnostic& diagnostic : diagnostics | std::views::take(kMaxRows))
    rows << make_row(diagnostic, page);
  if (diagnostics.size() > kMaxRows)
    rows << create_caption_label(page, tr("and %1 more").arg(diagnostics.size() - kMaxRows));
  set_column_layout(page, rows << nullptr, nullptr);
  setWidget(page);
  // Reserve the width of the scroll bar: while it is visible, the messages wrap to more lines.
  const int page_width = parentWidget()->width() - verticalScrollBar()->sizeHint().width();
  setFixedHeight(std::clamp(page->heightForWidth(page_width), 0, 180));
  setVisible(!diagnostics.empty());
}

QWidget* DiagnosticsView::make_row(const EditorDiagnostic& diagnostic, QWidget* page) {
  constexpr int kMaxButtonTextWidthPixels = 240;
  const bool is_error = diagnostic.severity == Diagnostic::Severity::Error;
  QToolButton* line_button = create_tool_button(page, "error", QString::number(diagnostic.line), tr("Go to this line"),
                                                [this, span = diagnostic.span] { Q_EMIT span_selected(span); });
  line_button->setObjectName(QStringLiteral("line %1").arg(diagnostic.line));
  line_button->setIcon(theme::create_icon(is_error ? "error" : "warning",
                                          is_error ? theme::ColorRole::Error : theme::ColorRole::Warning));
  QLabel* message_label = theme::create_plain_label(page, "problem");
  message_label->setText(to_qstring(diagnostic.message).section(QStringLiteral(" Accepted: "), 0, 0));
  message_label->setToolTip(theme::format_plain_tooltip(to_qstring(diagnostic.message)));
  message_label->setWordWrap(true);
  auto* message_column = new QWidget(page);
  QList<QWidget*> widgets{message_label};
  for (const TextEdit& fix : diagnostic.fixes | std::views::take(3)) {
    const QString button_text = !diagnostic.fix_title.empty()  ? to_qstring(diagnostic.fix_title)
                                : fix.replacement_text.empty() ? tr("Remove")
                                : fix.span.begin == fix.span.end
                                    ? tr("Insert %1").arg(to_qstring(fix.replacement_text))
                                    : tr("Use %1").arg(to_qstring(fix.replacement_text).remove(u'"'));
    // `fix.span` refers to the last validated text, so ignore clicks while validation is pending.
    QToolButton* fix_button =
        create_tool_button(message_column, nullptr, button_text, theme::format_plain_tooltip(button_text), [this, fix] {
          if (!config_.is_validating()) config_.apply_edit(fix);
        });
    fix_button->setText(fontMetrics().elidedText(button_text, Qt::ElideRight, kMaxButtonTextWidthPixels));
    widgets << fix_button;
  }
  set_column_layout(message_column, widgets, nullptr);
  message_column->layout()->setSpacing(2);
  QWidget* row = create_row_widget(page, {line_button, message_column}, message_column);
  row->layout()->setAlignment(line_button, Qt::AlignTop);
  return row;
}

}  // namespace augscope
