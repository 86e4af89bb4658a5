#include "ui/shell/widgets/menus.h"

#include <QActionGroup>
#include <QCoreApplication>
#include <QMenuBar>
#include <QMessageBox>

#include "datasets/scan_source.h"
#include "io/file_formats.h"
#include "pipeline/presets.h"
#include "ui/common/widgets/widget_helpers.h"
#include "ui/editor/widgets/config_panel.h"
#include "ui/shell/widgets/main_window.h"
#include "ui/shell/widgets/selftest_dialog.h"
#include "ui/shell/widgets/shortcuts_dialog.h"

namespace augscope {
namespace {

/// Returns the QFileDialog name filter for every readable volume format.
std::string make_volume_file_filter() {
  std::vector<std::string> extensions = list_scan_extensions();
  // The name filters of native dialogs are case-sensitive.
  for (const std::string& extension : list_scan_extensions())
    extensions.push_back(to_qstring(extension).toUpper().toStdString());
  return fmt::format("Volumes (*{})", join(extensions, " *"));
}

class MenuBuilder {
 public:
  explicit MenuBuilder(MainWindow& window)
      : window_(window), session_(window.get_session()), view_state_(window.get_view_state()) {}

  SharedActions build_menu_bar() {
    add_file_menu();
    add_view_menu();
    add_sampling_menu();
    add_config_menu();
    add_train_menu();
    add_help_menu();
    return shared_actions_;
  }

 private:
  static QString tr(const char* text) { return QMainWindow::tr(text); }

  void add_menu(const char* title) { current_menu_ = window_.menuBar()->addMenu(tr(title)); }

  template <class Callback>
  QAction* add_action(const char* text, const char* shortcut, Callback callback, const char* icon_name = nullptr) {
    QAction* action =
        current_menu_->addAction(tr(text), QKeySequence(QLatin1StringView(shortcut)), &window_, std::move(callback));
    action->setIconText(action->iconText().remove(u'…'));
    action->setObjectName(action->iconText());
    if (!action->shortcut().isEmpty())
      action->setToolTip(
          QStringLiteral("%1 (%2)").arg(action->iconText(), action->shortcut().toString(QKeySequence::NativeText)));
    if (icon_name != nullptr) action->setIcon(theme::create_icon(icon_name));
    return action;
  }

  QAction* add_checkable_action(const char* text, const char* shortcut, bool is_checked,
                                const std::function<void(bool)>& callback) {
    QAction* action = add_action(text, shortcut, [callback](bool is_now_checked) { callback(is_now_checked); });
    action->setCheckable(true);
    action->setChecked(is_checked);
    return action;
  }

  /// Adds an action that shows a file dialog, or a directory dialog if `name_filter` is null. The dialog starts in the
  /// parent directory of the most recently opened file.
  QAction* add_open_action(const char* text, const char* shortcut, const char* name_filter,
                           const PathCallback& callback, const char* icon_name = nullptr) {
    const auto show_dialog = [=, &window = window_] {
      const QString title = tr(text).remove(u'&').remove(u'…');
      const Path initial_path = window.get_preferences().get_recent_files().value(0).toStdString();
      name_filter != nullptr ? show_open_dialog(&window, title, initial_path, tr(name_filter), callback)
                             : show_directory_dialog(&window, title, initial_path, callback);
    };
    return add_action(text, shortcut, show_dialog, icon_name);
  }

  void add_file_menu() {
    static const std::string volume_file_filter = make_volume_file_filter();
    constexpr const char* kJsonFileFilter = "JSON (*.json)";
    MainWindow& window = window_;
    InputModel& input_model = session_.get_input_model();
    add_menu("&File");
    shared_actions_.open_scan_action = add_open_action(
        "&Open scan…", "Ctrl+O", volume_file_filter.c_str(),
        [&](const Path& file_path) { input_model.open_scan(file_path); }, "open");
    add_open_action("Open &labels…", "Ctrl+L", volume_file_filter.c_str(),
                    [&](const Path& file_path) { input_model.open_labels(file_path); });
    add_open_action("Open &config…", "Ctrl+Shift+O", kJsonFileFilter,
                    [&](const Path& file_path) { window.open_config(file_path); });
    shared_actions_.open_dataset_action = add_open_action(
        "Open &dataset…", "Ctrl+D", nullptr, [&](const Path& directory) { input_model.open_dataset(directory); },
        "dataset");
    add_open_action("Open data l&ist…", "", kJsonFileFilter,
                    [&](const Path& file_path) { input_model.open_dataset(file_path); });
    add_open_action("Open pl&ans…", "", kJsonFileFilter,
                    [&](const Path& file_path) { input_model.open_plans(file_path); });
    add_action("Open the &phantom", "", [&] { input_model.open_scan(kPhantomName); });
    QMenu* recent_menu = current_menu_->addMenu(tr("Open &recent"));
    recent_menu->setObjectName(QStringLiteral("recent"));
    QObject::connect(current_menu_, &QMenu::aboutToShow, &window, [&window, recent_menu] {
      recent_menu->clear();
      for (const QString& path : window.get_preferences().get_recent_files())
        recent_menu->addAction(QString(path).replace(u'&', QStringLiteral("&&")), &window,
                               [&window, path] { window.open_recent_file(path.toStdString()); });
      recent_menu->setEnabled(!recent_menu->isEmpty());
    });
    current_menu_->addSeparator();
    add_action("Export stage A…", "", [&] { window.export_stage(Side::A); });
    add_action("&Export stage B…", "Ctrl+E", [&] { window.export_stage(Side::B); }, "export");
    current_menu_->addSeparator();
    add_action("&Quit", "Ctrl+Q", [&] { window.close(); });
  }

  void add_view_menu() {
    MainWindow& window = window_;
    ViewState& view_state = view_state_;
    add_menu("&View");
    auto* action_group = new QActionGroup(current_menu_);
    for (const auto& [text, shortcut, icon_name] : {std::tuple{"Side by side", "1", "side-by-side"},
                                                    {"Wipe", "2", "wipe"},
                                                    {"Difference", "3", "difference"},
                                                    {"3D", "4", "volume"}}) {
      const auto comparison_mode = static_cast<ComparisonMode>(shared_actions_.comparison_actions.size());
      QAction* action = action_group->addAction(add_checkable_action(
          text, shortcut, comparison_mode == ComparisonMode::SideBySide,
          [&view_state, comparison_mode](bool /*is_checked*/) { view_state.set_comparison_mode(comparison_mode); }));
      action->setIcon(theme::create_icon(icon_name));
      shared_actions_.comparison_actions << action;
    }
    current_menu_->addSeparator();
    add_action("&Previous stage", "[", [&] { view_state.advance_stage(Side::B, -1); });
    add_action("&Next stage", "]", [&] { view_state.advance_stage(Side::B, 1); });
    add_action("Previous stage as A", "{", [&] { view_state.advance_stage(Side::A, -1); });
    add_action("Next stage as A", "}", [&] { view_state.advance_stage(Side::A, 1); });
    current_menu_->addSeparator();
    add_checkable_action("&Show labels", "S", true,
                         [&](bool is_visible) { view_state.set_labels_visible(is_visible); });
    add_action("Decrease label opacity", "A", [&] { view_state.adjust_label_opacity(-0.1); });
    add_action("Increase label opacity", "D", [&] { view_state.adjust_label_opacity(0.1); });
    add_checkable_action("Show the &model's predictions", "M", true,
                         [&](bool is_visible) { window.get_prediction_overlay().set_visible(is_visible); });
    current_menu_->addSeparator();
    add_checkable_action("&Lock window and level", "L", false,
                         [&](bool is_locked) { view_state.set_window_locked(is_locked); });
    add_action("&Reset zoom", "R", [&] { view_state.reset_cameras(); });
    add_checkable_action("Light &theme", "", !theme::is_dark_theme(), [&](bool is_light) {
      window.set_color_scheme(is_light ? theme::ColorScheme::Light : theme::ColorScheme::Dark);
    });
  }

  void add_sampling_menu() {
    Session& session = session_;
    InputModel& input_model = session.get_input_model();
    PreviewSettings& settings = session.get_settings();
    add_menu("&Draw");
    shared_actions_.next_seed_action = add_action("&New draw", "N", [&] { session.advance_seed_or_step(1); }, "draw");
    shared_actions_.previous_seed_action =
        add_action("&Previous draw", "P", [&] { session.advance_seed_or_step(-1); }, "previous");
    add_action("Next sample", ".", [&] { settings.set_sample_index(settings.get_options().sample_index + 1); });
    add_action("Previous sample", ",", [&] { settings.set_sample_index(settings.get_options().sample_index - 1); });
    current_menu_->addSeparator();
    shared_actions_.next_case_action = add_action("Next case", "PgDown", [&] { input_model.advance_case(1); }, "next");
    shared_actions_.previous_case_action =
        add_action("Previous case", "PgUp", [&] { input_model.advance_case(-1); }, "previous");
    QAction* use_plans_action = add_checkable_action(
        "Preprocess as in &training", "T", false, [&](bool is_enabled) { input_model.set_plans_enabled(is_enabled); });
    use_plans_action->setEnabled(false);
    QObject::connect(&input_model, &InputModel::source_changed, use_plans_action, [&input_model, use_plans_action] {
      use_plans_action->setEnabled(input_model.get_source().plans && input_model.get_source().scan);
      use_plans_action->setChecked(input_model.get_preview_input().patch_source != nullptr);
    });
  }

  void add_config_menu() {
    MainWindow& window = window_;
    Session& session = session_;
    QTextDocument& text_document = session.get_document().get_text_document();
    add_menu("&Config");
    add_action("&Save", "Ctrl+S", [&] { window.get_config_panel().save_config(false); }, "save");
    add_action("Save &as…", "Ctrl+Shift+S", [&] { window.get_config_panel().save_config(true); });
    add_action("&Reload", "F5", [&] {
      window.get_config_panel().confirm_unsaved_edits([&] { session.get_document().reload_config(); });
    });
    current_menu_->addSeparator();
    add_action("&Undo", "Ctrl+Z", [&] { text_document.undo(); });
    add_action("Re&do", "Ctrl+Shift+Z", [&] { text_document.redo(); });
    add_action("&Find", "Ctrl+F", [&] { window.get_config_panel().show_find_bar(); });
    current_menu_->addSeparator();
    add_action("&Write overrides to the config", "", [&] { session.write_overrides(); });
    add_action("Clear overrides", "", [&] { session.get_settings().clear_overrides(); });
    current_menu_->addSeparator();
    for (const std::string& preset_name : list_preset_names())
      add_action(("Preset: " + preset_name).c_str(), "", [&window, preset_name] { window.open_config(preset_name); });
  }

  void add_train_menu() {
    MainWindow& window = window_;
    add_menu("&Train");
    shared_actions_.start_training_action =
        add_action("&New run…", "Ctrl+T", [&] { window.show_train_dialog(); }, "play");
    shared_actions_.open_run_action = add_open_action(
        "&Open run…", "", nullptr, [&](const Path& directory) { window.get_run_monitor().open_run(directory); },
        "open");
    add_open_action(
        "Load &model…", "", nullptr,
        [&](const Path& directory) { window.get_session().get_input_model().open_model_directory(directory); },
        "model");
    shared_actions_.open_audit_action = add_open_action(
        "Open &audit…", "", nullptr,
        [&](const Path& directory) { window.get_session().get_audit_model().open_report(directory); }, "open");
  }

  void add_help_menu() {
    MainWindow& window = window_;
    add_menu("&Help");
    add_action("&Shortcuts", "F1", [&] { show_shortcuts_dialog(window); });
    add_action("Self-&test…", "",
               [&] { show_selftest_dialog(window, window.get_session().get_settings().get_options().device_name); });
    add_action("&About", "", [&] {
      QMessageBox::about(
          &window, tr("About"),
          tr("augscope %1\nSee what your augmentations do.").arg(QCoreApplication::applicationVersion()));
    });
  }

  MainWindow& window_;
  Session& session_;
  ViewState& view_state_;
  QMenu* current_menu_ = nullptr;
  SharedActions shared_actions_;
};

}  // namespace

SharedActions build_menus(MainWindow& window) { return MenuBuilder(window).build_menu_bar(); }

}  // namespace augscope
