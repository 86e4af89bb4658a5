// Main window of the explorer: lays out the panels and connects their signals. The models hold the application state.
#pragma once

#include <QMainWindow>
#include <QTabWidget>

#include "ui/pipeline/models/normalization_frequencies.h"
#include "ui/shell/models/session.h"
#include "ui/shell/widgets/menus.h"
#include "ui/shell/widgets/preferences.h"
#include "ui/training/models/run_monitor.h"
#include "ui/viewer/models/prediction_overlay.h"

namespace augscope {

class ConfigPanel;

class MainWindow : public QMainWindow {
  Q_OBJECT

 public:
  enum Page : std::uint8_t { kStagesPage, kGalleryPage, kTrainingPage, kAuditPage };

  /// `session` must outlive the window.
  explicit MainWindow(Session& session, Preferences preferences = Preferences());
  ~MainWindow() override;

  [[nodiscard]] Session& get_session() { return session_; }
  [[nodiscard]] ViewState& get_view_state() { return view_state_; }
  [[nodiscard]] PredictionOverlay& get_prediction_overlay() { return prediction_overlay_; }
  [[nodiscard]] const NormalizationFrequencies& get_normalization_frequencies() const {
    return normalization_frequencies_;
  }
  [[nodiscard]] RunMonitor& get_run_monitor() { return run_monitor_; }
  [[nodiscard]] Preferences& get_preferences() { return preferences_; }
  [[nodiscard]] ConfigPanel& get_config_panel() { return *config_panel_; }

  /// The `open_*` functions prompt the user before replacing a config that has unsaved edits.
  void open_config(const std::string& path_or_preset);
  void open_files(const std::vector<Path>& paths);
  void open_recent_file(const Path& path);
  void show_train_dialog();
  void export_stage(Side side);
  void set_color_scheme(theme::ColorScheme scheme);

 protected:
  void changeEvent(QEvent* event) override;
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  [[nodiscard]] QWidget* make_pages(const SharedActions& actions, const QString& opengl_error);
  void connect_models();
  void show_fold_dialog(const QString& model_directory, const QStringList& fold_directory_names);

  Session& session_;
  Preferences preferences_;
  ViewState view_state_;
  PredictionOverlay prediction_overlay_{session_.get_input_model(), view_state_, session_.get_job_tracker()};
  NormalizationFrequencies normalization_frequencies_{session_.get_preview_controller(), session_.get_job_tracker()};
  RunMonitor run_monitor_{session_.get_job_tracker()};
  ConfigPanel* config_panel_ = nullptr;
  QTabWidget* page_tabs_ = nullptr;
  bool is_closing_ = false;
};

}  // namespace augscope
