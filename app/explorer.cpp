#include <QApplication>
#include <QStandardPaths>
#include <QTimer>
#include <clocale>
#include <iostream>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "datasets/scan_source.h"
#include "explore_options.h"
#include "ui/common/widgets/theme.h"
#include "ui/gallery/models/gallery.h"
#include "ui/shell/widgets/main_window.h"
#include "ui/viewer/widgets/vtk_canvas.h"

namespace augscope {
namespace {

/// Qt aborts if it cannot connect to the display. This handler prints an error and exits with kExitInputError instead.
void handle_qt_message(QtMsgType message_type, const QMessageLogContext& /*context*/, const QString& message) {
  if (message_type != QtFatalMsg) {
    if (!message.contains(u"propagateSizeHints")) std::cerr << message.toStdString() << '\n';
    return;
  }
  std::cerr << "error: cannot open the window: " << message.section(u'\n', 0, 0).toStdString()
            << "\nCheck DISPLAY. If OpenGL fails on this display, set AUGSCOPE_SOFTWARE=1.\n";
  std::_Exit(kExitInputError);
}

void select_qt_platform(bool is_screenshot) {
  const auto is_variable_set = [](const char* variable_name) { return !qEnvironmentVariableIsEmpty(variable_name); };
  if (is_variable_set("DISPLAY") || is_variable_set("WAYLAND_DISPLAY") || is_variable_set("QT_QPA_PLATFORM")) return;
  if (!is_screenshot)
    throw InputError(
        "no display: DISPLAY and WAYLAND_DISPLAY are not set. Use `ssh -X`, --screenshot or `augscope augment`");
  qputenv("QT_QPA_PLATFORM", "offscreen");
}

/// Runs `callback` once `session` is idle and has a preview and `is_ready` returns true, then quits. Any error exits
/// with kExitInputError.
void run_when_idle(Session& session, std::function<bool()> is_ready, std::function<void()> callback) {
  QObject::connect(&session.get_job_tracker(), &JobTracker::job_failed, &session,
                   [] { QApplication::exit(kExitInputError); });
  QObject::connect(&session.get_input_model(), &InputModel::fold_choice_required, &session,
                   [&session](const QString& model_directory, const QStringList& fold_directory_names) {
                     Q_EMIT session.get_job_tracker().job_failed(
                         QObject::tr("%1: the folds are not one ensemble: pass one of its directories %2")
                             .arg(model_directory, fold_directory_names.join(u", ")));
                   });
  auto* poll_timer = new QTimer(&session);
  poll_timer->callOnTimeout([&session, poll_timer, is_ready = std::move(is_ready), callback = std::move(callback)] {
    if (session.get_job_tracker().is_busy() || !session.get_preview_controller().get_preview() || !is_ready()) return;
    poll_timer->stop();
    try {
      callback();
      QApplication::exit(kExitSuccess);
    } catch (const std::exception& error) {
      Q_EMIT session.get_job_tracker().job_failed(to_qstring(error.what()));
    }
  });
  poll_timer->start(20);
}

void write_gallery(const ExploreOptions& options, const Preview& preview) {
  const std::array<std::string, 3> plane_names{"axial", "coronal", "sagittal"};
  ContactSheet contact_sheet{.request = preview.request,
                             .cell_count = options.cell_count,
                             .cursor_voxel = preview.focus_voxel,
                             .label_opacity = 0.2};
  if (!options.sweep_argument.empty())
    contact_sheet.sweep = ParameterSweep::parse_argument(options.sweep_argument, *preview.request.config);
  if (options.plane_name != "widest")
    contact_sheet.plane =
        static_cast<AnatomicalPlane>(std::ranges::find(plane_names, options.plane_name) - plane_names.begin());
  std::vector<ContactSheet::Cell> cells;
  ProgressBar progress("Rendering", options.cell_count);
  contact_sheet.render_cells(
      [&](const ContactSheet::Cell& cell) {
        if (cell.image.isNull()) print_warnings(cell.title.toStdString(), {cell.detail_text.toStdString()});
        cells.push_back(cell);
        progress.advance();
      },
      [] {});
  write_png(options.gallery_path, compose_contact_sheet(cells));
}

void open_input_files(const ExploreOptions& options, Session& session) {
  QObject::connect(&session.get_job_tracker(), &JobTracker::job_failed, &session,
                   [](const QString& message) { std::cerr << message.toStdString() << '\n'; });
  session.get_document().open_config(options.config_path_or_preset);
  const Session::FileKind file_kind = Session::detect_file_kind(options.input_path);
  const bool is_scan = file_kind == Session::FileKind::Volume && !options.input_path.empty();
  if (!options.gallery_path.empty() && (file_kind == Session::FileKind::Run || file_kind == Session::FileKind::Report))
    throw UsageError(
        fmt::format("gallery expects a scan or a dataset, but {} is a training run or an audit", options.input_path));
  if (!is_scan && !options.labels_path.empty()) throw UsageError("--labels requires an image file as the input");
  if (file_kind != Session::FileKind::Dataset)
    session.get_input_model().open_scan(is_scan ? options.input_path : kPhantomName, options.labels_path);
  if (!is_scan && !options.input_path.empty()) session.open_files({options.input_path});
  if (!options.plans_path.empty()) session.get_input_model().open_plans(options.plans_path);
}

int run_explorer(const ExploreOptions& options, char* program_name) {
  for (const Path output_path : {options.gallery_path, options.screenshot_path}) {
    if (!options.overwrite && is_regular_file(output_path))
      throw InputError(fmt::format("{} exists: add --overwrite to replace it", output_path.string()));
  }
  if (!options.gallery_path.empty()) qputenv("QT_QPA_PLATFORM", "offscreen");
  select_qt_platform(!options.screenshot_path.empty());
  // Idle OpenMP threads would otherwise busy-wait for 200 ms on the cores needed for rendering.
  setenv("KMP_BLOCKTIME", "1", 0);
  qInstallMessageHandler(handle_qt_message);
  set_default_opengl_format();
  int argument_count = 1;
  const QApplication application(argument_count, &program_name);
  // Qt applies the user's locale, in which C libraries may parse and format a spacing of 0.5 mm as "0,5".
  std::ignore = std::setlocale(LC_NUMERIC, "C");
  QApplication::setApplicationVersion(QStringLiteral(AUGSCOPE_VERSION));
  Session session({.seed = options.seed, .device_name = options.device_name, .thread_count = options.thread_count});
  if (!options.gallery_path.empty()) {
    open_input_files(options, session);
    run_when_idle(
        session, [] { return true; }, [&] { write_gallery(options, *session.get_preview_controller().get_preview()); });
    return QApplication::exec();
  }

  const QString config_directory = QStandardPaths::writableLocation(QStandardPaths::GenericConfigLocation);
  Preferences preferences(options.screenshot_path.empty() ? config_directory + QStringLiteral("/augscope/explorer.ini")
                                                          : QString());
  theme::apply_color_scheme(preferences.get_color_scheme());
  MainWindow window(session, std::move(preferences));
  open_input_files(options, session);
  if (!options.screenshot_path.empty())
    run_when_idle(
        session, [&] { return !window.get_normalization_frequencies().is_counting(); },
        [&] { write_png(options.screenshot_path, window.grab().toImage()); });
  window.show();
  return QApplication::exec();
}

}  // namespace
}  // namespace augscope

int main(int argc, char** argv) {
  using augscope::ExploreOptions;
  ExploreOptions options;
  const augscope::Command program("augscope-explorer",
                                  "The graphical interface of augscope. The default command is explore.");
  const augscope::Command explore_command = program.add_subcommand("explore", ExploreOptions::kExploreDescription);
  options.add_explore_options(explore_command);
  const augscope::Command gallery_command = program.add_subcommand("gallery", ExploreOptions::kGalleryDescription);
  options.add_gallery_options(gallery_command);
  for (const augscope::Command& command : {explore_command, gallery_command})
    command.set_action([&] { return augscope::run_explorer(options, argv[0]); });
  std::vector<char*> arguments(argv, argv + argc);
  std::string default_command = "explore";
  if (argc == 1 || (argv[1] != default_command && argv[1] != std::string_view("gallery")))
    arguments.insert(arguments.begin() + 1, default_command.data());
  return program.run(static_cast<int>(arguments.size()), arguments.data());
}
