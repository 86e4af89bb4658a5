#include "ui/editor/widgets/config_editor.h"

#include <QAbstractItemView>
#include <QPainter>
#include <QRegularExpression>
#include <QScrollBar>
#include <QToolTip>

#include "ui/common/widgets/theme.h"

namespace augscope {
namespace {

class JsonHighlighter final : public QSyntaxHighlighter {
 public:
  using QSyntaxHighlighter::QSyntaxHighlighter;

 protected:
  void highlightBlock(const QString& line) override {
    using theme::ColorRole;
    static const QRegularExpression token_pattern(
        QStringLiteral(R"re(("(?:[^"\\]|\\.)*+"?)(\s*:)?|-?\d[\d.eE+-]*|\b(?:true|false|null)\b)re"));
    bool is_comment = false;
    for (const QRegularExpressionMatch& match : token_pattern.globalMatch(line)) {
      const bool is_key = match.hasCaptured(2);
      if (is_key) is_comment = match.capturedView(1).startsWith(u"\"_");
      const int capture_group = match.hasCaptured(1) ? 1 : 0;
      setFormat(static_cast<int>(match.capturedStart(capture_group)),
                static_cast<int>(match.capturedLength(capture_group)),
                theme::get_color(is_comment           ? ColorRole::Muted
                                 : is_key             ? ColorRole::JsonKey
                                 : capture_group == 1 ? ColorRole::JsonString
                                                      : ColorRole::JsonNumber));
    }
  }
};

QColor get_severity_color(const Diagnostic& diagnostic) {
  return theme::get_color(diagnostic.severity == Diagnostic::Severity::Error ? theme::ColorRole::Error
                                                                             : theme::ColorRole::Warning);
}

}  // namespace

ConfigEditor::ConfigEditor(ConfigDocument& config, const ConfigDiagnostics& diagnostics, QWidget* parent)
    : QPlainTextEdit(parent), config_(config), diagnostics_(diagnostics) {
  setObjectName(QStringLiteral("editor"));
  config.get_text_document().setDocumentLayout(new QPlainTextDocumentLayout(&config.get_text_document()));
  setDocument(&config.get_text_document());
  QFont monospace_font = QFontDatabase::systemFont(QFontDatabase::FixedFont);
  monospace_font.setPointSizeF(font().pointSizeF());
  setFont(monospace_font);
  config.get_text_document().setDefaultFont(monospace_font);
  setTabStopDistance(2 * fontMetrics().horizontalAdvance(u' '));
  setFrameShape(NoFrame);
  setLineWrapMode(NoWrap);
  setAcceptDrops(false);
  highlighter_ = new JsonHighlighter(this);
  highlighter_->setDocument(document());
  gutter_->installEventFilter(this);
  completer_->setWidget(this);
  completer_->setCompletionMode(QCompleter::UnfilteredPopupCompletion);
  completer_->setMaxVisibleItems(12);
  connect(completer_, qOverload<const QModelIndex&>(&QCompleter::activated), this, [this](const QModelIndex& index) {
    const TextEdit edit = completions_.at(index.row()).edit;
    config_.apply_edit(edit);
    const std::size_t end_offset = edit.span.begin + edit.replacement_text.size();
    select_span({end_offset, end_offset});
  });
  connect(this, &QPlainTextEdit::blockCountChanged, this, &ConfigEditor::update_gutter_geometry);
  connect(this, &QPlainTextEdit::updateRequest, gutter_, qOverload<>(&QWidget::update));
  connect(&diagnostics, &ConfigDiagnostics::diagnostics_changed, this, &ConfigEditor::underline_diagnostics);
  connect(&config, &ConfigDocument::config_opened, this, [this] { select_span({}); });
}

void ConfigEditor::select_span(TextSpan span) {
  QTextCursor cursor = textCursor();
  cursor.setPosition(config_.to_character_position(span.begin));
  cursor.setPosition(config_.to_character_position(span.end), QTextCursor::KeepAnchor);
  setTextCursor(cursor);
}

bool ConfigEditor::find_text(const QString& search_text, bool search_backward) {
  const QTextDocument::FindFlags flags = search_backward ? QTextDocument::FindBackward : QTextDocument::FindFlags();
  if (find(search_text, flags)) return true;
  const QTextCursor wrapped_match =
      document()->find(search_text, search_backward ? document()->characterCount() - 1 : 0, flags);
  if (!wrapped_match.isNull()) setTextCursor(wrapped_match);
  return !wrapped_match.isNull();
}

QString ConfigEditor::get_hover_text(QPoint point) const {
  const QTextCursor cursor = cursorForPosition(point);
  if ((cursorRect(cursor).center() - point).manhattanLength() > 2 * fontMetrics().height()) return {};
  const std::size_t byte_offset = config_.to_byte_offset(cursor.position());
  QStringList paragraphs;
  for (const Diagnostic& diagnostic : diagnostics_.get_diagnostics()) {
    if (diagnostic.span.begin <= byte_offset && byte_offset <= diagnostic.span.end && paragraphs.size() < 5)
      paragraphs << to_qstring(diagnostic.message);
  }
  paragraphs << to_qstring(get_hover_help(get_cached_config_type(), config_.get_text(), byte_offset));
  return paragraphs.join(QStringLiteral("\n\n")).trimmed();
}

bool ConfigEditor::viewportEvent(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QPlainTextEdit::viewportEvent(event);
  const auto* help_event = static_cast<QHelpEvent*>(event);
  const QString text = get_hover_text(help_event->pos());
  QToolTip::showText(help_event->globalPos(), text.isEmpty() ? text : theme::format_plain_tooltip(text), this);
  return true;
}

bool ConfigEditor::eventFilter(QObject* watched, QEvent* event) {
  if (watched == gutter_ && event->type() == QEvent::Paint) paint_gutter();
  return QPlainTextEdit::eventFilter(watched, event);
}

void ConfigEditor::keyPressEvent(QKeyEvent* event) {
  const int key_code = event->key();
  const bool is_enter = key_code == Qt::Key_Return || key_code == Qt::Key_Enter;
  if (completer_->popup()->isVisible() && (is_enter || key_code == Qt::Key_Tab || key_code == Qt::Key_Escape)) {
    event->ignore();
  } else if (is_enter) {
    insert_newline();
  } else if (key_code == Qt::Key_Tab) {
    insertPlainText(QStringLiteral("  "));
  } else if (key_code == Qt::Key_Space && event->modifiers().testFlag(Qt::ControlModifier)) {
    show_completions();
  } else {
    QPlainTextEdit::keyPressEvent(event);
    const QChar typed_character = event->text().isEmpty() ? QChar() : event->text()[0];
    if (typed_character.isLetter() || typed_character == u'_' || typed_character == u'"' ||
        (key_code == Qt::Key_Backspace && completer_->popup()->isVisible())) {
      show_completions();
    } else if (key_code != Qt::Key_Shift) {
      completer_->popup()->hide();
    }
  }
}

void ConfigEditor::insert_newline() {
  const QString line_prefix = textCursor().block().text().left(textCursor().positionInBlock());
  const QString indent = QRegularExpression(QStringLiteral("^\\s*")).match(line_prefix).captured();
  insertPlainText(u'\n' + indent + (line_prefix.trimmed().endsWith(u'{') ? QStringLiteral("  ") : QString()));
  ensureCursorVisible();
}

void ConfigEditor::show_completions() {
  const std::size_t byte_offset = config_.to_byte_offset(textCursor().position());
  completions_ = list_completions(get_cached_config_type(), config_.get_text(), byte_offset);
  // Suppress the popup if the token is already complete, so that Enter inserts a newline.
  if (std::ranges::any_of(completions_, [&](const Completion& completion) {
        return byte_offset > completion.edit.span.begin + 1 && completion.edit.span.end == byte_offset &&
               (config_.get_text()[byte_offset - 1] == '"' ||
                completion.edit.apply_to(config_.get_text()) == config_.get_text());
      }))
    completions_.clear();
  completion_model_->clear();
  for (const Completion& completion : completions_) {
    auto* item = new QStandardItem(to_qstring(completion.label));
    item->setToolTip(theme::format_plain_tooltip(to_qstring(completion.help_text)));
    completion_model_->appendRow(item);
  }
  QAbstractItemView* popup = completer_->popup();
  if (completions_.empty()) {
    popup->hide();
    return;
  }
  QRect popup_rect = cursorRect().translated(viewport()->pos());
  popup_rect.setWidth(popup->sizeHintForColumn(0) + popup->verticalScrollBar()->sizeHint().width() + 12);
  completer_->complete(popup_rect);
  popup->setCurrentIndex(completer_->completionModel()->index(0, 0));
}

void ConfigEditor::underline_diagnostics() {
  QList<QTextEdit::ExtraSelection> selections;
  for (const Diagnostic& diagnostic : diagnostics_.get_diagnostics() | std::views::take(200)) {
    auto& selection = selections.emplace_back(QTextCursor(document()), QTextCharFormat());
    const int end_position = config_.to_character_position(diagnostic.span.end);
    selection.cursor.setPosition(
        std::max(0, std::min(config_.to_character_position(diagnostic.span.begin), end_position - 1)));
    selection.cursor.setPosition(end_position, QTextCursor::KeepAnchor);
    selection.format.setUnderlineStyle(QTextCharFormat::WaveUnderline);
    selection.format.setUnderlineColor(get_severity_color(diagnostic));
  }
  setExtraSelections(selections);
  gutter_->update();
}

void ConfigEditor::paint_gutter() {
  QPainter painter(gutter_);
  painter.fillRect(gutter_->rect(), palette().alternateBase());
  const std::vector<EditorDiagnostic>& diagnostics = diagnostics_.get_diagnostics();
  for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
    const double block_top = blockBoundingGeometry(block).translated(contentOffset()).top();
    if (block_top > height()) break;
    const auto diagnostic = std::ranges::find(diagnostics, block.blockNumber() + 1, &Diagnostic::line);
    painter.setPen(diagnostic != diagnostics.end() ? get_severity_color(*diagnostic)
                                                   : theme::get_color(theme::ColorRole::Muted));
    painter.drawText(QRectF(0, block_top, gutter_->width() - 4, fontMetrics().height()), Qt::AlignRight,
                     QString::number(block.blockNumber() + 1));
  }
}

void ConfigEditor::update_gutter_geometry() {
  const int gutter_width = fontMetrics().horizontalAdvance(QString::number(std::max(99, blockCount()))) + 10;
  setViewportMargins(gutter_width, 0, 0, 0);
  gutter_->setGeometry(0, 0, gutter_width, contentsRect().height());
}

void ConfigEditor::resizeEvent(QResizeEvent* event) {
  QPlainTextEdit::resizeEvent(event);
  update_gutter_geometry();
}

void ConfigEditor::changeEvent(QEvent* event) {
  QPlainTextEdit::changeEvent(event);
  if (event->type() != QEvent::PaletteChange || highlighter_ == nullptr) return;
  highlighter_->rehighlight();
  underline_diagnostics();
}

}  // namespace augscope
