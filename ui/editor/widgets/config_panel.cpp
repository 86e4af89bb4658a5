#include "ui/editor/widgets/config_panel.h"

#include <QAction>
#include <QMessageBox>

#include "base/text.h"
#include "transforms/registry.h"
#include "ui/common/widgets/widget_helpers.h"
#include "ui/editor/widgets/diagnostics_view.h"

namespace augscope {

ConfigPanel::ConfigPanel(ConfigDocument& config, const PreviewSettings& settings,
                         const PreviewController& preview_controller, JobTracker& job_tracker, QWidget* parent)
    : QWidget(parent),
      config_(config),
      settings_(settings),
      preview_controller_(preview_controller),
      diagnostics_(new ConfigDiagnostics(config_, preview_controller, this)),
      editor_(new ConfigEditor(config_, *diagnostics_, this)),
      form_(new ConfigForm(config_, job_tracker, this)),
      find_bar_(create_find_bar()),
      name_label_(theme::create_plain_label(this, "config name")),
      status_label_(theme::create_plain_label(this, "config")),
      conflict_banner_(new Banner("conflict", theme::ColorRole::Warning, this)),
      auglab_banner_(new Banner("auglab", theme::ColorRole::Warning, this)),
      notes_banner_(new Banner("notes", theme::ColorRole::SideA, this)) {
  auto* text_page = new QWidget(this);
  set_column_layout(text_page, {editor_, find_bar_}, editor_);
  tab_widget_->setObjectName(QStringLiteral("config tabs"));
  tab_widget_->setDocumentMode(true);
  tab_widget_->addTab(text_page, tr("Text"));
  tab_widget_->addTab(form_, tr("Form"));
  tab_widget_->setCornerWidget(create_row_widget(
      this,
      {name_label_, create_tool_button(this, "save", {}, tr("Save the config"), [this] { save_config(false); })}));
  status_label_->setWordWrap(true);
  status_label_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  auto* diagnostics_view = new DiagnosticsView(config_, *diagnostics_, this);
  set_column_layout(this,
                    {conflict_banner_, auglab_banner_, notes_banner_, tab_widget_,
                     create_row_widget(this, {status_icon_, status_label_}, status_label_), diagnostics_view},
                    tab_widget_);

  conflict_banner_->add_button(tr("Reload"), [this] { config_.reload_config(); });
  conflict_banner_->add_button(tr("Keep my edits"), [this] { config_.keep_local_changes(); });
  auglab_banner_->add_button(tr("Convert"), [this] {
    for (const std::string& note : config_.migrate_from_auglab()) notes_banner_->append_message(to_qstring(note));
  });
  notes_banner_->add_button(tr("Close"), {});
  connect(diagnostics_view, &DiagnosticsView::span_selected, this, [this](TextSpan span) {
    tab_widget_->setCurrentIndex(0);
    editor_->select_span(span);
    editor_->centerCursor();
    editor_->setFocus();
  });
  connect(&config_, &ConfigDocument::config_opened, notes_banner_, &QWidget::hide);
  for (const auto signal : {&ConfigDocument::document_changed, &ConfigDocument::validation_finished})
    connect(&config_, signal, this, &ConfigPanel::update_status);
  connect(&preview_controller, &PreviewController::request_changed, this, &ConfigPanel::update_status);
}

QWidget* ConfigPanel::create_find_bar() {
  search_edit_->setObjectName(QStringLiteral("find"));
  search_edit_->setPlaceholderText(tr("Find"));
  QLabel* not_found_label = theme::create_plain_label(this, "not found", true);
  const auto find_match = [this, not_found_label](bool search_backward) {
    not_found_label->setText(search_edit_->text().isEmpty() || editor_->find_text(search_edit_->text(), search_backward)
                                 ? QString()
                                 : tr("Not found"));
  };
  const auto close_find_bar = [this] {
    find_bar_->hide();
    editor_->setFocus();
  };
  connect(search_edit_, &QLineEdit::textEdited, this, [this, find_match] {
    const std::size_t byte_offset = config_.to_byte_offset(editor_->textCursor().selectionStart());
    editor_->select_span({byte_offset, byte_offset});
    find_match(false);
  });
  connect(search_edit_, &QLineEdit::returnPressed, this, [find_match] { find_match(false); });
  search_edit_->addAction(QString(), QKeySequence(Qt::Key_Escape), this, close_find_bar)
      ->setShortcutContext(Qt::WidgetShortcut);
  QWidget* find_bar = create_row_widget(
      this,
      {search_edit_, not_found_label,
       create_tool_button(this, "previous", {}, tr("Find previous"), [find_match] { find_match(true); }),
       create_tool_button(this, "next", {}, tr("Find next"), [find_match] { find_match(false); }),
       create_tool_button(this, "close", {}, tr("Close"), close_find_bar)},
      search_edit_);
  find_bar->hide();
  return find_bar;
}

void ConfigPanel::show_find_bar() {
  tab_widget_->setCurrentIndex(0);
  find_bar_->show();
  if (editor_->textCursor().hasSelection()) search_edit_->setText(editor_->textCursor().selectedText());
  search_edit_->selectAll();
  search_edit_->setFocus();
}

void ConfigPanel::show_transform(const std::string& transform_name) {
  const KeyPath block_path{std::string(get_section_name(find_transform_descriptor(transform_name)->section)),
                           transform_name};
  const JsonNode* block_node =
      config_.get_root_node() != nullptr ? find_node(*config_.get_root_node(), block_path) : nullptr;
  if (block_node == nullptr) return;
  editor_->select_span(block_node->key_span);
  form_->show_block(block_path);
}

void ConfigPanel::update_status() {
  const QString config_name = to_qstring(Path(config_.get_source_name()).filename().string());
  name_label_->setText(fontMetrics().elidedText(config_name, Qt::ElideMiddle, 170) +
                       (config_.is_modified() ? QStringLiteral(" •") : QString()));
  name_label_->setToolTip(theme::format_plain_tooltip(to_qstring(config_.get_source_name()) +
                                                      (config_.is_modified() ? tr("\nUnsaved edits") : QString())));
  const auto update_banner = [](Banner* banner, bool is_visible, const QString& text) {
    is_visible ? banner->append_message(text) : banner->hide();
  };
  update_banner(conflict_banner_, config_.has_conflict(), tr("The file changed on disk."));
  update_banner(auglab_banner_, config_.is_auglab_format(),
                tr("This is an AugLab config, in the format of June 2026."));
  if (config_.is_validating()) return;

  const ConfigCheckResult& result = config_.get_validation_result();
  const auto error_count = std::ranges::count(result.diagnostics, Diagnostic::Severity::Error, &Diagnostic::severity);
  status_icon_->setPixmap(theme::create_icon(result.config ? "valid" : "error",
                                             result.config ? theme::ColorRole::Success : theme::ColorRole::Error)
                              .pixmap(QSize(16, 16), devicePixelRatio()));
  if (result.config) {
    status_label_->setText(
        tr("Valid. Hash %1").arg(to_qstring(result.config->hash)) +
        (settings_.get_options().overrides.empty() ? QString() : tr(". Overrides apply to the preview only.")));
  } else {
    status_label_->setText(
        (error_count == 1 ? tr("1 error.") : tr("%1 errors.").arg(error_count)) +
        (preview_controller_.get_preview() ? tr(" The preview uses the last valid config.") : QString()));
  }
}

bool ConfigPanel::commit_pending_input() {
  if (QWidget* focused_widget = window()->focusWidget(); form_->isAncestorOf(focused_widget))
    focused_widget->clearFocus();
  return config_.is_modified();
}

void ConfigPanel::save_config(bool prompt_for_path, const std::function<void()>& continuation) {
  commit_pending_input();
  const auto write_config = [this, continuation](const Path& path) {
    if (config_.save_config(path) && continuation) continuation();
  };
  if (prompt_for_path || config_.get_path().empty()) {
    show_save_dialog(this, tr("Save the config"),
                     config_.get_path().empty() ? Path(Path(config_.get_source_name()).stem().string() + ".json")
                                                : config_.get_path(),
                     {".json"}, write_config);
  } else {
    write_config({});
  }
}

void ConfigPanel::confirm_unsaved_edits(const std::function<void()>& continuation) {
  commit_pending_input() ? prompt_to_save({}, true, continuation) : continuation();
}

void ConfigPanel::require_saved_config(const QString& reason, const std::function<void()>& continuation) {
  commit_pending_input() ? prompt_to_save(reason, false, continuation) : continuation();
}

void ConfigPanel::prompt_to_save(const QString& reason, bool allow_discard, const std::function<void()>& continuation) {
  auto* message_box =
      new QMessageBox(QMessageBox::Warning, tr("Unsaved edits"), {}, QMessageBox::Save | QMessageBox::Cancel, window());
  if (allow_discard) message_box->addButton(QMessageBox::Discard);
  message_box->setTextFormat(Qt::PlainText);
  message_box->setText(
      tr("Save your edits to %1? %2").arg(to_qstring(Path(config_.get_source_name()).filename().string()), reason));
  message_box->setAttribute(Qt::WA_DeleteOnClose);
  connect(message_box, &QMessageBox::finished, this, [this, continuation](int clicked_button) {
    if (clicked_button == QMessageBox::Save) save_config(false, continuation);
    if (clicked_button == QMessageBox::Discard) continuation();
  });
  message_box->open();
}

}  // namespace augscope
