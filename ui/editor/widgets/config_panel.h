// Config panel: text editor, form, validation status, diagnostics and save prompts.
#pragma once

#include <QLineEdit>
#include <QTabWidget>

#include "ui/common/widgets/banner.h"
#include "ui/editor/widgets/config_editor.h"
#include "ui/editor/widgets/config_form.h"
#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

class ConfigPanel : public QWidget {
  Q_OBJECT

 public:
  ConfigPanel(ConfigDocument& config, const PreviewSettings& settings, const PreviewController& preview_controller,
              JobTracker& job_tracker, QWidget* parent);

  void show_transform(const std::string& transform_name);
  void show_find_bar();
  /// Commits the focused form field's pending input to the config text. Returns true if there are unsaved edits.
  bool commit_pending_input();
  /// Saves the config and calls `continuation` if the write succeeds. Shows a file dialog first if `prompt_for_path` is
  /// true or the config has no path.
  void save_config(bool prompt_for_path, const std::function<void()>& continuation = {});
  /// Calls `continuation` immediately if there are no unsaved edits; otherwise after the user saves or discards the
  /// edits.
  void confirm_unsaved_edits(const std::function<void()>& continuation);
  /// Like `confirm_unsaved_edits`, but without a Discard button. `reason` is appended to the prompt.
  void require_saved_config(const QString& reason, const std::function<void()>& continuation);

 private:
  void prompt_to_save(const QString& reason, bool allow_discard, const std::function<void()>& continuation);
  [[nodiscard]] QWidget* create_find_bar();
  void update_status();

  ConfigDocument& config_;
  const PreviewSettings& settings_;
  const PreviewController& preview_controller_;
  QTabWidget* tab_widget_ = new QTabWidget(this);
  ConfigDiagnostics* diagnostics_;
  ConfigEditor* editor_;
  ConfigForm* form_;
  QLineEdit* search_edit_ = new QLineEdit(this);
  QWidget* find_bar_;
  QLabel* name_label_;
  QLabel* status_icon_ = new QLabel(this);
  QLabel* status_label_;
  Banner* conflict_banner_;
  Banner* auglab_banner_;
  Banner* notes_banner_;
};

}  // namespace augscope
