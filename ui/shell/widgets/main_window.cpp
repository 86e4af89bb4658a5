#include "ui/shell/widgets/main_window.h"

#include <QDropEvent>
#include <QGuiApplication>
#include <QInputDialog>
#include <QMimeData>
#include <QScreen>
#include <QSplitter>

#include "io/file_formats.h"
#include "ui/analysis/widgets/audit_page.h"
#include "ui/common/widgets/widget_helpers.h"
#include "ui/editor/widgets/config_panel.h"
#include "ui/gallery/widgets/gallery_page.h"
#include "ui/pipeline/widgets/normalization_panel.h"
#include "ui/pipeline/widgets/preview_toolbar.h"
#include "ui/pipeline/widgets/transform_list.h"
#include "ui/shell/widgets/status_bar.h"
#include "ui/training/widgets/train_dialog.h"
#include "ui/training/widgets/training_page.h"
#include "ui/viewer/widgets/scan_panel.h"
#include "ui/viewer/widgets/stage_page.h"
#include "ui/viewer/widgets/vtk_canvas.h"

namespace augscope {
namespace {

QSplitter* create_splitter(const char* object_name, Qt::Orientation orientation, const QList<QWidget*>& widgets,
                           const QList<int>& sizes, int stretch_index) {
  auto* splitter = new QSplitter(orientation);
  splitter->setObjectName(QLatin1StringView(object_name));
  for (QWidget* widget : widgets) splitter->addWidget(widget);
  splitter->setStretchFactor(stretch_index, 1);
  splitter->setSizes(sizes);
  return splitter;
}

}  // namespace

MainWindow::MainWindow(Session& session, Preferences preferences)
    : session_(session), preferences_(std::move(preferences)) {
  setWindowTitle(QStringLiteral("augscope"));
  setAcceptDrops(true);
  setContextMenuPolicy(Qt::NoContextMenu);
  const QSize preferred_size(1600, 900);
  resize(QGuiApplication::platformName() == u"offscreen" ? preferred_size
                                                         : preferred_size.boundedTo(screen()->availableSize()));
  connect_models();
  const QString opengl_error = get_opengl_error();
  const SharedActions actions = build_menus(*this);
  InputModel& input_model = session.get_input_model();
  PreviewSettings& settings = session.get_settings();
  const PreviewController& preview_controller = session.get_preview_controller();
  JobTracker& job_tracker = session.get_job_tracker();
  addToolBar(new PreviewToolbar(input_model, settings, session.get_device_list(), preview_controller, view_state_,
                                job_tracker, actions, this));
  populate_status_bar(*statusBar(), view_state_, job_tracker, opengl_error);

  auto* transform_list = new TransformList(settings, preview_controller, this);
  config_panel_ = new ConfigPanel(session.get_document(), settings, preview_controller, job_tracker, this);
  connect(transform_list, &TransformList::transform_selected, config_panel_, &ConfigPanel::show_transform);
  const int content_height = height() - 90;
  QSplitter* left_splitter =
      create_splitter("left", Qt::Vertical, {transform_list, new ScanPanel(input_model, view_state_, this)},
                      {content_height - 170, 170}, 0);
  QSplitter* right_splitter = create_splitter(
      "right", Qt::Vertical,
      {config_panel_, new NormalizationPanel(preview_controller, input_model, normalization_frequencies_, settings,
                                             view_state_, job_tracker, this)},
      {content_height - 225, 225}, 0);
  const int sidebar_width = width() * 28 / 100;
  QSplitter* main_splitter =
      create_splitter("columns", Qt::Horizontal, {left_splitter, make_pages(actions, opengl_error), right_splitter},
                      {sidebar_width, width() - 2 * sidebar_width + 50, sidebar_width - 50}, 1);
  setCentralWidget(new QWidget(this));
  set_column_layout(centralWidget(), {main_splitter}, main_splitter);
  preferences_.restore_layout(*this);
  transform_list->setFocus();
}

// Delete the panels first: they reference the model members, which are destroyed before the child widgets.
MainWindow::~MainWindow() { delete centralWidget(); }

QWidget* MainWindow::make_pages(const SharedActions& actions, const QString& opengl_error) {
  page_tabs_ = new QTabWidget(this);
  page_tabs_->setObjectName(QStringLiteral("pages"));
  page_tabs_->setDocumentMode(true);
  auto* gallery_page =
      new GalleryPage(session_.get_document(), session_.get_settings(), view_state_, session_.get_job_tracker(), this);
  auto* training_page = new TrainingPage(run_monitor_, actions.start_training_action, actions.open_run_action, this);
  page_tabs_->addTab(new StagePage(view_state_, prediction_overlay_, session_.get_job_tracker(),
                                   actions.comparison_actions, opengl_error, this),
                     tr("Stages"));
  page_tabs_->addTab(gallery_page, tr("Gallery"));
  page_tabs_->addTab(training_page, tr("Training"));
  auto* audit_page = new AuditPage(session_.get_audit_model(), actions.open_audit_action, this);
  page_tabs_->addTab(audit_page, tr("Audit"));
  connect(&session_.get_audit_model(), &AuditModel::report_opened, this,
          [this] { page_tabs_->setCurrentIndex(kAuditPage); });
  connect(audit_page, &AuditPage::case_requested, this, [this](const AuditSelection& selection) {
    config_panel_->confirm_unsaved_edits([this, selection] {
      session_.open_audited_case(selection);
      page_tabs_->setCurrentIndex(kStagesPage);
    });
  });
  connect(gallery_page, &GalleryPage::cell_opened, this, [this] { page_tabs_->setCurrentIndex(kStagesPage); });
  connect(training_page, &TrainingPage::batch_requested, this, [this](std::optional<std::uint64_t> step) {
    config_panel_->confirm_unsaved_edits([this, step] {
      session_.open_replay(*run_monitor_.get_run_directory(), step);
      page_tabs_->setCurrentIndex(kStagesPage);
    });
  });
  connect(training_page, &TrainingPage::model_requested, this, [this] {
    session_.get_input_model().open_model_directory(run_monitor_.get_run_directory()->path);
    page_tabs_->setCurrentIndex(kStagesPage);
  });

  auto* error_banner = new Banner("error", theme::ColorRole::Error, this);
  error_banner->add_button(tr("Dismiss"), {});
  connect(&session_.get_job_tracker(), &JobTracker::job_failed, error_banner, &Banner::append_message);
  // The error banner remains visible until the next request starts, regardless of that request's result.
  connect(&session_.get_job_tracker(), &JobTracker::busy_changed, error_banner, [error_banner](bool is_busy) {
    if (is_busy) error_banner->hide();
  });
  auto* center_widget = new QWidget(this);
  set_column_layout(center_widget, {error_banner, page_tabs_}, page_tabs_);
  return center_widget;
}

void MainWindow::connect_models() {
  connect(&session_.get_preview_controller(), &PreviewController::preview_changed, this, [this] {
    const std::shared_ptr<const Preview>& preview = session_.get_preview_controller().get_preview();
    view_state_.set_preview(preview);
    setWindowTitle(to_qstring(Path(preview->request.scan->image.name).filename().string() + " – augscope"));
  });
  connect(&view_state_, &ViewState::stages_changed, this, [this] {
    session_.get_settings().set_visible_stages(view_state_.get_selected_stage_ids(),
                                               view_state_.has_subsampled_stage());
  });
  const auto add_recent_file = [this](const QString& path) { preferences_.add_recent_file(path); };
  connect(&session_.get_input_model(), &InputModel::input_opened, this, add_recent_file);
  connect(&session_.get_audit_model(), &AuditModel::report_opened, this, add_recent_file);
  connect(&session_.get_document(), &ConfigDocument::config_opened, this, [this] {
    if (const Path& path = session_.get_document().get_path(); !path.empty())
      preferences_.add_recent_file(to_qstring(path));
  });
  connect(&session_.get_input_model(), &InputModel::fold_choice_required, this, &MainWindow::show_fold_dialog);
  connect(&session_, &Session::run_dropped, this,
          [this](const QString& directory) { run_monitor_.open_run(directory.toStdString()); });
  connect(&run_monitor_, &RunMonitor::run_opened, this, [this] {
    preferences_.add_recent_file(to_qstring(run_monitor_.get_run_directory()->path));
    page_tabs_->setCurrentIndex(kTrainingPage);
  });
}

void MainWindow::open_config(const std::string& path_or_preset) {
  config_panel_->confirm_unsaved_edits([=, this] { session_.get_document().open_config(path_or_preset); });
}

void MainWindow::open_files(const std::vector<Path>& paths) {
  const auto open_paths = [=, this] { session_.open_files(paths); };
  std::ranges::count(paths, Session::FileKind::Config, Session::detect_file_kind) > 0
      ? config_panel_->confirm_unsaved_edits(open_paths)
      : open_paths();
}

void MainWindow::open_recent_file(const Path& path) {
  Session::detect_file_kind(path) == Session::FileKind::Volume ? session_.get_input_model().open_scan(path)
                                                               : open_files({path});
}

void MainWindow::show_train_dialog() {
  const auto open_dialog = [this] {
    auto* dialog = new TrainDialog(session_.get_document(), session_.get_input_model(), session_.get_settings(),
                                   session_.get_device_list(), session_.get_job_tracker(), centralWidget());
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { run_monitor_.start_training(dialog->get_request()); });
    dialog->open();
  };
  config_panel_->require_saved_config(tr("Training reads the config from its file."), open_dialog);
}

void MainWindow::show_fold_dialog(const QString& model_directory, const QStringList& fold_directory_names) {
  auto* dialog = new QInputDialog(this);
  dialog->setObjectName(QStringLiteral("fold dialog"));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle(tr("Load model"));
  dialog->setLabelText(tr("The folds of this model are not one ensemble. Choose the fold to load:"));
  dialog->setOption(QInputDialog::UseListViewForComboBoxItems);
  dialog->setComboBoxItems(fold_directory_names);
  connect(dialog, &QInputDialog::textValueSelected, this, [this, model_directory](const QString& directory_name) {
    session_.get_input_model().open_model_directory(Path(model_directory.toStdString()) / directory_name.toStdString());
  });
  dialog->open();
}

void MainWindow::export_stage(Side side) {
  if (view_state_.get_preview() == nullptr) return;
  const std::string stage_id = view_state_.get_stage(side).id;
  show_save_dialog(
      this, tr("Export the stage"), stage_id + ".nii.gz", list_output_extensions(), [this, stage_id](const Path& path) {
        session_.get_stage_exporter().export_stage(session_.get_preview_controller().get_preview(), stage_id, path);
      });
}

void MainWindow::set_color_scheme(theme::ColorScheme scheme) {
  preferences_.set_color_scheme(scheme);
  theme::apply_color_scheme(scheme);
  PreviewController& preview_controller = session_.get_preview_controller();
  if (preview_controller.get_preview()) Q_EMIT preview_controller.preview_changed();
}

void MainWindow::changeEvent(QEvent* event) {
  QMainWindow::changeEvent(event);
  // Another program may have replaced the bank while the window was inactive.
  if (event->type() == QEvent::ActivationChange && isActiveWindow()) session_.get_document().reload_changed_bank();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (is_closing_ || !config_panel_->commit_pending_input()) {
    preferences_.save_layout(*this);
    return;
  }
  event->ignore();
  config_panel_->confirm_unsaved_edits([this] {
    is_closing_ = true;
    QMetaObject::invokeMethod(this, &QWidget::close, Qt::QueuedConnection);
  });
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  const QList<QUrl> urls = event->mimeData()->urls();
  if (!urls.isEmpty() && std::ranges::all_of(urls, &QUrl::isLocalFile)) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
  std::vector<Path> paths;
  for (const QUrl& url : event->mimeData()->urls()) paths.emplace_back(url.toLocalFile().toStdString());
  open_files(paths);
  // With Qt::MoveAction, the file manager could delete the source files.
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

}  // namespace augscope
