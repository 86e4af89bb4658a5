// Test fixture that owns a MainWindow and simulates user input.
#pragma once

#include <QAbstractButton>
#include <QAbstractItemView>
#include <QApplication>
#include <QComboBox>
#include <QDropEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QTabBar>
#include <QTemporaryDir>

#include "datasets/scan_source.h"
#include "support/qt.h"
#include "ui/gallery/models/gallery.h"
#include "ui/pipeline/widgets/transform_list.h"
#include "ui/shell/widgets/main_window.h"
#include "ui/viewer/widgets/slice_view.h"
#include "ui/viewer/widgets/stage_strip.h"
#include "ui/viewer/widgets/vtk_canvas.h"

namespace augscope::testing {

/// Base class of the GUI tests: sets the OpenGL surface format and the theme, and disables native dialogs.
class WindowTestBase : public QObject {
 public:
  static void initMain() { set_default_opengl_format(); }
  WindowTestBase() {
    theme::apply_color_scheme();
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  }
};

struct ExplorerFixture {
  Session session{{.seed = 1, .device_name = "cpu"}};
  JobTracker& job_tracker = session.get_job_tracker();
  ConfigDocument& document = session.get_document();
  PreviewSettings& settings = session.get_settings();
  InputModel& input = session.get_input_model();
  PreviewController& preview_controller = session.get_preview_controller();
  MainWindow window{session};

  /// Opens the default preset and the scan `image_path`, with the label map `labels_path` unless it is empty.
  explicit ExplorerFixture(const Path& image_path = kPhantomName, const Path& labels_path = {}) {
    document.open_config("default");
    input.open_scan(image_path, labels_path);
    window.resize(1366, 768);
    window.show();
    window.activateWindow();
    if (!QTest::qWaitForWindowActive(&window)) qFatal("timeout: the window did not become active");
    wait_until_idle();
  }

  void wait_until_idle() const {
    if (!QTest::qWaitFor([this] { return !job_tracker.is_busy(); }, 60'000))
      qFatal("timeout: jobs are still running after 60 s");
    QApplication::processEvents();
  }

  template <class Widget>
  [[nodiscard]] Widget& find_child(const char* object_name) const {
    QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
    auto* child = window.findChild<Widget*>(QLatin1StringView(object_name));
    if (child == nullptr) qFatal("the window has no child named %s", object_name);
    return *child;
  }

  /// Returns the text of the QPlainTextEdit or QLabel named `object_name`.
  [[nodiscard]] QString get_text(const char* object_name) const {
    const auto* text_edit = window.findChild<QPlainTextEdit*>(QLatin1StringView(object_name));
    return text_edit != nullptr ? text_edit->toPlainText() : find_child<QLabel>(object_name).text();
  }

  /// Saves a PNG of `widget` (default: the window) in each color scheme for manual review. The output directory is
  /// AUGSCOPE_SCREENSHOTS; does nothing if that variable is empty.
  void save_screenshots(const char* screenshot_name, QWidget* widget = nullptr) {
    const QString output_directory = qEnvironmentVariable("AUGSCOPE_SCREENSHOTS");
    for (const auto color_scheme : {theme::ColorScheme::Light, theme::ColorScheme::Dark}) {
      if (output_directory.isEmpty()) return;
      window.set_color_scheme(color_scheme);
      wait_until_idle();
      QTest::qWait(100);
      write_png(
          QStringLiteral("%1/%2-%3.png")
              .arg(output_directory, QLatin1StringView(screenshot_name), theme::is_dark_theme() ? u"dark" : u"light")
              .toStdString(),
          (widget != nullptr ? widget : &window)->grab().toImage());
    }
  }

  void click_button(const char* button_name) const {
    QTest::mouseClick(&find_child<QAbstractButton>(button_name), Qt::LeftButton);
    wait_until_idle();
  }

  void select_combo_item(const char* combo_name, const QString& item_text) const {
    auto& combo_box = find_child<QComboBox>(combo_name);
    if (combo_box.findText(item_text) < 0) qFatal("combo box %s has no item %s", combo_name, qPrintable(item_text));
    combo_box.setCurrentText(item_text);
    Q_EMIT combo_box.activated(combo_box.currentIndex());
    wait_until_idle();
  }

  void open_tab(const char* tab_widget_name, int tab_index) const {
    QTabBar* tab_bar = find_child<QTabWidget>(tab_widget_name).tabBar();
    QTest::mouseClick(tab_bar, Qt::LeftButton, {}, tab_bar->tabRect(tab_index).center());
    wait_until_idle();
  }

  void drop_files(const std::vector<Path>& file_paths) {
    QList<QUrl> urls;
    for (const Path& file_path : file_paths) urls << QUrl::fromLocalFile(QString::fromStdString(file_path));
    QMimeData mime_data;
    mime_data.setUrls(urls);
    QDragEnterEvent enter_event(QPointF(300, 300), Qt::CopyAction, &mime_data, Qt::LeftButton, {});
    QApplication::sendEvent(&window, &enter_event);
    QDropEvent drop_event({300, 300}, Qt::CopyAction, &mime_data, Qt::LeftButton, {});
    QApplication::sendEvent(&window, &drop_event);
    wait_until_idle();
  }

  /// Enters `path` in the active modal file dialog and accepts the dialog.
  void submit_file_dialog(const Path& path) {
    QWidget* dialog = QApplication::activeModalWidget();
    dialog->findChild<QLineEdit*>("fileNameEdit")->setText(to_qstring(path));
    QTest::keyClick(dialog, Qt::Key_Return);
    wait_until_idle();
    window.activateWindow();
    std::ignore = QTest::qWaitForWindowActive(&window);
  }
  [[nodiscard]] QTreeWidgetItem& get_transform_row(const char* transform_name) const {
    return *find_child<TransformList>("transforms").find_row(transform_name);
  }
  [[nodiscard]] const Sample& get_displayed_sample(Side side) { return window.get_view_state().get_stage(side).sample; }

  [[nodiscard]] QStringList get_stage_titles() const {
    const auto& stage_strip = find_child<StageStrip>("stages");
    QStringList titles;
    for (int index = 0; index < stage_strip.count(); ++index) titles << stage_strip.item(index)->text();
    return titles;
  }

  void press_key(Qt::Key key) {
    QTest::keyClick(&window, key);
    wait_until_idle();
  }

  void enter_text(const char* field_name, const char* text) const {
    auto& line_edit = find_child<QLineEdit>(field_name);
    line_edit.selectAll();
    QTest::keyClicks(&line_edit, QLatin1StringView(text));
    QTest::keyClick(&line_edit, Qt::Key_Return);
    wait_until_idle();
  }

  void click_checkbox(const char* transform_name, TransformList::Column column) const {
    auto& transform_list = find_child<TransformList>("transforms");
    transform_list.scrollToItem(&get_transform_row(transform_name));
    const QRect cell_rect =
        transform_list.visualRect(transform_list.indexFromItem(&get_transform_row(transform_name), column));
    QTest::mouseClick(transform_list.viewport(), Qt::LeftButton, {}, {cell_rect.left() + 9, cell_rect.center().y()});
    wait_until_idle();
  }

  void click_stage(const QString& stage_title, Qt::MouseButton button = Qt::LeftButton) const {
    auto& stage_strip = find_child<StageStrip>("stages");
    const QListWidgetItem* stage_item = stage_strip.item(static_cast<int>(get_stage_titles().indexOf(stage_title)));
    stage_strip.scrollToItem(stage_item);
    QTest::mouseClick(stage_strip.viewport(), button, {}, stage_strip.visualItemRect(stage_item).center());
    wait_until_idle();
  }

  /// Returns the rendered pixels of the SliceView named `view_name`, in the view's coordinates.
  [[nodiscard]] QImage grab_view(const char* view_name) {
    const auto& slice_view = find_child<SliceView>(view_name);
    return window.grab().toImage().copy({slice_view.mapTo(&window, QPoint()), slice_view.size()});
  }
};

}  // namespace augscope::testing
