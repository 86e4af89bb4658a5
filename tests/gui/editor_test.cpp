// GUI tests of config editing and quick fixes in MainWindow.
#include <QCheckBox>
#include <QMessageBox>
#include <QPushButton>
#include <QSlider>

#include "gui/explorer_fixture.h"
#include "ui/editor/widgets/config_editor.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr const char* kValidConfig = R"({
  "GPU": {
    "RandomGammaGPU": {"p": 1.0, "gamma_range": [2.00, 2.00]},
    "RandomInverseGPU": {"p": 1}
  }
})";

struct EditorFixture : ExplorerFixture {
  explicit EditorFixture(const std::string& config_text) {
    write_file(config_path, {config_text});
    window.open_files({config_path});
    wait_until_idle();
  }

  [[nodiscard]] QString read_config_file() const { return to_qstring(read_file(config_path, 1 << 20)); }
  [[nodiscard]] QString get_gamma_text() const {
    return get_transform_row("RandomGammaGPU").text(TransformList::kSampledValuesColumn);
  }
  void select_text(const char* search_text) const { editor.find_text(QLatin1StringView(search_text), false); }
  void click_message_box_button(QMessageBox::StandardButton button) const {
    QTest::mouseClick(qobject_cast<QMessageBox*>(QApplication::activeModalWidget())->button(button), Qt::LeftButton);
    wait_until_idle();
  }

  QTemporaryDir temporary_directory;
  Path config_path = temporary_directory.filePath("my config.json").toStdString();
  ConfigEditor& editor = find_child<ConfigEditor>("editor");
};

}  // namespace

class EditorTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:
  void test_quick_fixes_correct_invalid_config() {
    EditorFixture explorer(QString(kValidConfig)
                               .replace("gamma_range", "gama_range")
                               .replace("InverseGPU", "InvreseGPU")
                               .replace("1}", "1},")
                               .toStdString());
    const QImage last_valid_image = explorer.grab_view("B Axial");
    QVERIFY(explorer.get_text("config").contains("The preview uses the last valid config"));
    explorer.click_button("Remove");
    QCOMPARE(explorer.editor.extraSelections().size(), 2);
    QCOMPARE(explorer.editor.extraSelections()[0].cursor.selectedText(), "\"gama_range\"");
    explorer.click_button("line 4");
    QCOMPARE(explorer.editor.textCursor().selectedText(), "\"RandomInvreseGPU\"");
    explorer.save_screenshots("diagnostics");
    explorer.click_button("Use RandomInverseGPU");
    QVERIFY(explorer.get_text("config").startsWith("1 error."));
    explorer.click_button("Use gamma_range");
    QCOMPARE(explorer.get_stage_titles(), QStringList({"Input", "Shared", "Inverse", "Gamma"}));
    QVERIFY(explorer.grab_view("B Axial") != last_valid_image);
    explorer.click_button("Save the config");
    QCOMPARE(explorer.read_config_file(), kValidConfig);
    QCOMPARE(explorer.get_text("config"), to_qstring("Valid. Hash " + load_config({"", kValidConfig, {}})->hash));
  }

  void test_edit_updates_preview_and_undo_restores_it() {
    EditorFixture explorer(kValidConfig);
    const QImage initial_image = explorer.grab_view("B Axial");
    explorer.select_text("2.00, 2.00");
    QTest::keyClicks(&explorer.editor, "0.5,");
    explorer.wait_until_idle();
    QCOMPARE(explorer.grab_view("B Axial"), initial_image);
    QTest::keyClicks(&explorer.editor, " 0.5");
    explorer.wait_until_idle();
    QCOMPARE(explorer.get_gamma_text(), "γ 0.5");
    while (explorer.editor.document()->isUndoAvailable())
      QTest::keyClick(&explorer.editor, Qt::Key_Z, Qt::ControlModifier);
    explorer.wait_until_idle();
    QCOMPARE(explorer.grab_view("B Axial"), initial_image);
  }

  void test_editor_supports_completion_hover_and_find() {
    EditorFixture explorer(kValidConfig);
    explorer.editor.setFocus();
    explorer.select_text("\"p\": 1}");
    QTest::keyClicks(&explorer.editor, "\"retain_s");
    QVERIFY(QApplication::activePopupWidget() != nullptr);
    QTest::keyClick(QApplication::activePopupWidget(), Qt::Key_Return);
    QTest::keyClicks(&explorer.editor, "}");
    QVERIFY2(explorer.get_text("editor").contains(R"("RandomInverseGPU": {"retain_stats": false})"),
             qPrintable(explorer.get_text("editor")));
    explorer.find_child<QAction>("Find").trigger();
    explorer.find_child<QLineEdit>("find").clear();
    QTest::keyClicks(&explorer.find_child<QLineEdit>("find"), "GAMMA_R");
    QCOMPARE(explorer.editor.textCursor().selectedText(), "gamma_r");
    QVERIFY(explorer.editor.get_hover_text(explorer.editor.cursorRect().center()).contains("Default: ["));
    explorer.save_screenshots("find");
  }

  void test_form_text_and_transform_list_stay_synchronized() {
    EditorFixture explorer(kValidConfig);
    explorer.open_tab("config tabs", 1);
    const auto get_range_line_edits = [&] {
      return explorer.find_child<QWidget>("GPU.RandomGammaGPU.gamma_range").findChildren<QLineEdit*>();
    };
    QCOMPARE(get_range_line_edits()[1]->text(), "2.00");
    explorer.save_screenshots("form");
    get_range_line_edits()[1]->selectAll();
    QTest::keyClicks(get_range_line_edits()[1], "2.5\r");
    QTest::keyClick(explorer.find_child<QWidget>("GPU.RandomGammaGPU.p").findChild<QSlider*>(), Qt::Key_PageDown);
    explorer.wait_until_idle();
    QCOMPARE(explorer.get_text("editor"), QString(kValidConfig).replace("2.00]", "2.5]").replace("1.0,", "0.9,"));
    QCOMPARE(explorer.get_transform_row("RandomGammaGPU").text(TransformList::kProbabilityColumn), "90 %");
    explorer.find_child<QAction>("Undo").trigger();
    QCOMPARE(explorer.find_child<QWidget>("GPU.RandomGammaGPU.p").findChild<QLineEdit*>()->text(), "1.0");

    explorer.find_child<QAction>("Add RandomScharrGPU").trigger();
    explorer.wait_until_idle();
    QVERIFY(explorer.get_stage_titles().contains("Scharr"));
    explorer.click_button("Remove this transform");
    QVERIFY(!explorer.get_stage_titles().contains("Scharr"));
    explorer.select_combo_item("block", "loss");
    QTest::keyClick(explorer.find_child<QWidget>("loss.consistency.enabled").findChild<QCheckBox*>(), Qt::Key_Space);
    explorer.wait_until_idle();
    QVERIFY(explorer.preview_controller.get_config()->consistency.enabled);
    explorer.select_combo_item("block", "pipeline");
    explorer.save_screenshots("pipeline");
  }

  void test_overrides_modify_text_only_when_written() {
    EditorFixture explorer(kValidConfig);
    explorer.click_checkbox("RandomInverseGPU", TransformList::kNameColumn);
    const QImage overridden_image = explorer.grab_view("B Axial");
    QCOMPARE(explorer.get_text("editor"), kValidConfig);
    explorer.find_child<QAction>("Write overrides to the config").trigger();
    explorer.wait_until_idle();
    QCOMPARE(explorer.get_text("editor"), QString(kValidConfig).replace("1}", "0}"));
    QCOMPARE(explorer.grab_view("B Axial"), overridden_image);
  }

  void test_close_prompts_for_unsaved_edits() {
    EditorFixture explorer(kValidConfig);
    explorer.document.set_json_value({"_note"}, "1");
    explorer.window.close();
    explorer.click_message_box_button(QMessageBox::Cancel);
    QVERIFY(explorer.window.isVisible() && explorer.read_config_file() == kValidConfig);
    explorer.window.close();
    explorer.click_message_box_button(QMessageBox::Save);
    QTRY_VERIFY(!explorer.window.isVisible());
    QVERIFY(explorer.read_config_file().contains("_note"));
  }

  void test_save_commits_pending_form_input() {
    EditorFixture explorer(kValidConfig);
    explorer.open_tab("config tabs", 1);
    auto* line_edit = explorer.find_child<QWidget>("GPU.RandomGammaGPU.p").findChild<QLineEdit*>();
    line_edit->setFocus();
    line_edit->selectAll();
    QTest::keyClicks(line_edit, "0.25");
    QTest::keyClick(line_edit, Qt::Key_S, Qt::ControlModifier);
    explorer.wait_until_idle();
    QCOMPARE(explorer.read_config_file(), QString(kValidConfig).replace("1.0,", "0.25,"));
  }

  void test_external_file_change_shows_conflict_banner() {
    EditorFixture explorer(kValidConfig);
    explorer.document.set_json_value({"_note"}, "1");
    write_file(explorer.config_path, {R"({"GPU": {}})"});
    QTRY_VERIFY(explorer.find_child<QWidget>("conflict").isVisible());
    explorer.save_screenshots("conflict");
    explorer.click_button("Reload");
    QCOMPARE(explorer.get_text("editor"), R"({"GPU": {}})");
  }

  void test_auglab_conversion_preserves_source_file() {
    REQUIRE_DATA(directory, "smauglab-configs/legacy");
    const std::vector<std::string> filenames = list_directory(directory);
    const std::string legacy_text =
        read_file(directory / *std::ranges::find_if(
                                  filenames, [](const std::string& filename) { return filename.ends_with(".json"); }),
                  1 << 20);
    EditorFixture explorer(legacy_text);
    explorer.save_screenshots("auglab");
    explorer.click_button("Convert");
    QVERIFY(explorer.get_text("config").startsWith("Valid"));
    explorer.click_button("Save the config");
    explorer.submit_file_dialog(explorer.config_path.parent_path() / "new.json");
    QVERIFY(check_config(ConfigText::find(explorer.config_path.parent_path() / "new.json")).config);
    QCOMPARE(explorer.read_config_file(), to_qstring(legacy_text));
  }
};

QTEST_MAIN(EditorTest)
#include "editor_test.moc"
