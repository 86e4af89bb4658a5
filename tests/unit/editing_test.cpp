// Tests config editing without a GUI: minimal text edits, completion, quick fixes, saving and file watching.
#include <QProcess>
#include <QRandomGenerator>
#include <QSignalSpy>
#include <QTemporaryDir>

#include "base/error.h"
#include "base/text.h"
#include "support/qt.h"
#include "transforms/registry.h"
#include "ui/editor/models/config_document.h"
#include "ui/editor/models/parameter_field.h"

using namespace augscope;

namespace {

/// Returns the completions at the cursor position, which a `|` in `text` marks.
std::vector<Completion> list_completions(std::string text) {
  const std::size_t cursor_offset = text.find('|');
  return list_completions(get_cached_config_type(), text.erase(cursor_offset, 1), cursor_offset);
}

std::string apply_first_completion(std::string text) {
  const TextEdit edit = list_completions(text).at(0).edit;
  return edit.apply_to(text.erase(text.find('|'), 1));
}

struct ConfigFileFixture {
  explicit ConfigFileFixture(const std::string& bytes) {
    write_file(path, {bytes});
    document.open_config(path);
    wait_until_idle();
  }
  void wait_until_idle() const {
    std::ignore = QTest::qWaitFor([this] { return !job_tracker.is_busy(); }, 60'000);
  }
  [[nodiscard]] std::string read_saved_file() const { return read_file(path, 1 << 20); }

  QTemporaryDir directory;
  Path path = directory.filePath("config.json").toStdString();
  JobTracker job_tracker;
  ConfigDocument document{job_tracker};
};

}  // namespace

class EditingTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void test_edit_preserves_surrounding_bytes() {
    const std::string prefix =
        "\xEF\xBB\xBF{\"_é\": \"\U0001F600\u00A0\",\r\n\t\"GPU\": {\r\n\t\t\"RandomGammaGPU\": {\"p\": ";
    ConfigFileFixture fixture(prefix + "5e-1, \"gamma_range\": [1.50, 2]}\r\n\t}\r\n}");
    fixture.document.set_json_value({"GPU", "RandomGammaGPU", "gamma_range", "1"}, "3");
    fixture.document.set_json_value({"GPU", "RandomInverseGPU", "p"}, "1.0");
    fixture.document.set_json_value({"loss", "consistency", "weight"}, "2");
    QVERIFY(fixture.document.save_config());
    QCOMPARE(fixture.read_saved_file(), prefix +
                                            "5e-1, \"gamma_range\": [1.50, 3]},\r\n\t\t\"RandomInverseGPU\": {\"p\": "
                                            "1.0}\r\n\t},\r\n\t\"loss\": {\"consistency\": {\"weight\": 2}}\r\n}");
    for (const KeyPath& path : {KeyPath{"loss"}, {"GPU", "RandomInverseGPU"}, {"GPU", "RandomGammaGPU", "gamma_range"}})
      fixture.document.remove_key(path);
    QVERIFY(fixture.document.save_config());
    QCOMPARE(fixture.read_saved_file(), prefix + "5e-1}\r\n\t}\r\n}");
  }

  void test_smauglab_configs_round_trip_byte_identical() {
    REQUIRE_DATA(directory, "smauglab-configs");
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      if (entry.path().extension() != ".json") continue;
      const std::string bytes = read_file(entry, 1 << 20);
      ConfigFileFixture fixture(bytes);
      fixture.document.set_json_value({"_added"}, "1");
      fixture.document.remove_key({"_added"});
      QVERIFY(fixture.document.is_modified() && fixture.document.save_config());
      QCOMPARE(fixture.read_saved_file(), bytes);
    }
  }

  void test_add_transform_yields_valid_config() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    for (const TransformDescriptor& descriptor : get_transform_registry()) {
      if (descriptor.name.find("DomainTransfer") == std::string::npos) fixture.document.add_transform(descriptor);
    }
    fixture.wait_until_idle();
    if (!fixture.document.get_validation_result().config)
      QFAIL(fixture.document.get_validation_result().diagnostics.at(0).message.c_str());
    QCOMPARE(fixture.document.get_validation_result().config->transforms.size(), get_transform_registry().size() - 1);
  }

  void test_completion_suggests_names_keys_and_values() {
    QCOMPARE(apply_first_completion(R"({"GPU": {"randomgam|}})"), R"({"GPU": {"RandomGammaGPU": {}}})");
    QCOMPARE(apply_first_completion(R"({"GPU": {"RandomGammaGPU": {"gam|x": 2}}})"),
             R"({"GPU": {"RandomGammaGPU": {"gamma_range": 2}}})");
    QCOMPARE(apply_first_completion(R"({"pipeline": {"mode": "seq|}})"), R"({"pipeline": {"mode": "sequential"}})");
    QCOMPARE(apply_first_completion(R"({"loss": {"consistency": {"enabled": t|}}})"),
             R"({"loss": {"consistency": {"enabled": true}}})");
    const std::vector<Completion> remaining_completions =
        list_completions(R"({"loss": {"consistency": {"enabled": true, | "weight": 1}}})");
    QCOMPARE(remaining_completions.size(), 2);
    QCOMPARE(remaining_completions[0].edit.replacement_text, R"("detach_reference": true,)");
  }

  void test_first_quick_fix_yields_valid_config() {
    for (const char* invalid_config :
         {R"({"GPU": {"RandomGamaGPU": {}}})", R"({"GPU": {"RandomGammaGPU": {"probability": 1}}})", R"({"GPU": {},})",
          R"({"GPU": {} "CPU": {}})", R"({"GPU": {}, "pipeline": {"mode": "sequentail"}})",
          R"({"GPU": {}, "pipeline": {"same_on_batch": True}})"}) {
      const TextEdit fix = check_config({"", invalid_config, {}}).diagnostics.at(0).fixes.at(0);
      QVERIFY2(check_config({"", fix.apply_to(invalid_config), {}}).config, invalid_config);
    }
  }

  void test_field_input_converts_to_json_unless_ambiguous() {
    const ParameterField range_field({"GPU", "RandomGammaGPU", "gamma_range"});
    QCOMPARE(convert_input_to_json(" .50 ", range_field, true), "0.50");
    QCOMPARE(convert_input_to_json("0.5, 2", range_field, false), "[0.5, 2]");
    QVERIFY_THROWS_EXCEPTION(InputError, std::ignore = convert_input_to_json("0,5", range_field, true));
  }

  void test_external_change_reloads_or_reports_conflict() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    write_file(fixture.path, {R"({"CPU": {}})"});
    QTRY_COMPARE(fixture.document.get_text(), R"({"CPU": {}})");
    fixture.document.set_json_value({"_local"}, "1");
    write_file(fixture.path, {R"({"_external": 1})"});
    QVERIFY(!fixture.document.save_config() && fixture.document.has_conflict());
    QCOMPARE(fixture.read_saved_file(), R"({"_external": 1})");
    fixture.document.keep_local_changes();
    QVERIFY(fixture.document.save_config());
    QCOMPARE(fixture.read_saved_file(), R"({"CPU": {}, "_local": 1})");
  }

  void test_copy_has_no_save_path_after_reload() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    QVERIFY(fixture.document.open_copy(ConfigText::find(fixture.path), fixture.document.get_text()));
    fixture.document.set_json_value({"_local"}, "1");
    fixture.document.reload_config();
    fixture.wait_until_idle();
    QCOMPARE(fixture.document.get_text(), R"({"GPU": {}})");
    QVERIFY(fixture.document.get_path().empty());
  }

  void test_edits_during_load_are_preserved() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    const QSignalSpy failure_spy(&fixture.job_tracker, &JobTracker::job_failed);
    fixture.document.open_config("light");
    fixture.document.set_json_value({"_local"}, "1");
    fixture.wait_until_idle();
    QCOMPARE(fixture.document.get_text(), R"({"GPU": {}, "_local": 1})");
    QCOMPARE(failure_spy.size(), 1);
  }

  void test_watcher_detects_recreated_file() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    remove(fixture.path);
    QTest::qWait(500);
    write_file(fixture.path, {R"({"CPU": {}})"});
    QTRY_COMPARE(fixture.document.get_text(), R"({"CPU": {}})");
  }

  /// The test runs its own executable as a child process that saves in a loop until it is killed.
  void test_save_is_atomic_under_sigkill() {
    const auto make_config_text = [](int marker_value) {
      return fmt::format("{}{}{}{}}}", R"({"_long": ")", std::string(100'000, 'x'), R"(", "_mark": )", marker_value);
    };
    ConfigFileFixture fixture(make_config_text(0));
    const Path save_loop_path = qEnvironmentVariable("SAVE_LOOP_PATH").toStdString();
    for (int marker_value = 0; !save_loop_path.empty(); marker_value = 1 - marker_value) {
      fixture.document.set_json_value({"_mark"}, fmt::format("{}", marker_value));
      QVERIFY(fixture.document.save_config(save_loop_path));
    }
    for (int trial_index = 0; trial_index < std::max(4, qEnvironmentVariableIntValue("AUGSCOPE_KILLS"));
         ++trial_index) {
      const Path path = fixture.path.parent_path() / fmt::format("{}.json", trial_index);
      QProcess save_process;
      save_process.start("env", {"SAVE_LOOP_PATH=" + QString::fromStdString(path),
                                 QCoreApplication::applicationFilePath(), QTest::currentTestFunction()});
      QTRY_VERIFY_WITH_TIMEOUT(exists(path), 60'000);
      QThread::usleep(QRandomGenerator(trial_index).bounded(30'000));
      save_process.kill();
      QVERIFY(save_process.waitForFinished() && save_process.exitStatus() == QProcess::CrashExit);
      QVERIFY(file_content_equals(path, make_config_text(0)) || file_content_equals(path, make_config_text(1)));
    }
  }

  void test_failed_save_preserves_edits() {
    ConfigFileFixture fixture(R"({"GPU": {}})");
    const QSignalSpy failure_spy(&fixture.job_tracker, &JobTracker::job_failed);
    fixture.document.set_json_value({"_local"}, "1");
    QVERIFY(!fixture.document.save_config(fixture.path / "child.json"));
    QVERIFY(failure_spy.size() == 1 && fixture.document.is_modified() && fixture.document.get_path() == fixture.path);
  }
};

QTEST_MAIN(EditingTest)
#include "editing_test.moc"
