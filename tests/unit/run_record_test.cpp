// Tests run.json, and the checkpoint and the options that are derived from it.
#include "runs/run_record.h"

#include <QTemporaryDir>

#include "base/text.h"
#include "formats/json_file.h"
#include "runs/train_options.h"
#include "support/qt.h"

using namespace augscope;

namespace {

/// Returns the message of the InputError that `function` throws, or an empty string.
QString capture_input_error(const std::function<void()>& function) {
  try {
    function();
  } catch (const InputError& error) {
    return QString::fromStdString(error.what());
  }
  return {};
}

}  // namespace

class RunRecordTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void test_released_record_round_trips_to_equal_json() {
    const RunDirectory run_directory{Path(AUGSCOPE_SOURCE_DIR) /
                                     "tests/released/fixtures/fe6b0d3/finished/Dataset001_Spheres" /
                                     "nnUNetTrainerNoMirroring-c-2d6f5505__nnUNetPlans__3d_fullres/fold_0"};
    QVERIFY(run_directory.has_run_record());
    QCOMPARE(run_directory.read_record().to_json().dump(), read_json(run_directory.get_record_path()).dump());
  }

  void test_missing_key_is_rejected_only_if_required() {
    const Json json{{"tag", "a"}};
    const RunRecord record = RunRecord::from_json(json, {&RunRecord::tag});
    QCOMPARE(record.tag, "a");
    QCOMPARE(record.configuration_name, Plans::kDefaultConfigurationName);
    QVERIFY(!record.settings && !record.training_case_ids);
    QCOMPARE(capture_input_error([&] { std::ignore = RunRecord::from_json(json, {&RunRecord::device_name}); }),
             QStringLiteral("required key \"device\" is missing"));
  }

  void test_directory_without_record_is_not_a_run() {
    const RunDirectory run_directory{AUGSCOPE_SOURCE_DIR};
    QVERIFY(!run_directory.has_run_record());
    QVERIFY(!run_directory.find_record());
    QVERIFY(
        capture_input_error([&] { std::ignore = run_directory.read_record(); }).contains(u"run.json: No such file"));
  }

  void test_default_checkpoint_skips_best_of_run_without_validation() {
    const QTemporaryDir temporary_directory;
    const RunDirectory run_directory{temporary_directory.path().toStdString()};
    const auto add_checkpoint = [&](const std::string& checkpoint_name) {
      write_file(run_directory.get_checkpoint_path(checkpoint_name), {""});
      return run_directory.find_default_checkpoint_name().value_or("none");
    };
    QVERIFY(!run_directory.find_default_checkpoint_name());
    run_directory.write_record({.settings = RunSettings{.validation_step_count = 0}});
    QCOMPARE(add_checkpoint("best"), "best");
    QCOMPARE(add_checkpoint("latest"), "latest");
    run_directory.write_record({.settings = RunSettings{.validation_step_count = 1}});
    QCOMPARE(run_directory.find_default_checkpoint_name().value_or("none"), "best");
    QCOMPARE(add_checkpoint("final"), "final");
  }

  void test_resume_arguments_repeat_recorded_options() {
    const QTemporaryDir temporary_directory;
    const Path results_directory = temporary_directory.path().toStdString();
    const RunDirectory run_directory{results_directory / "dataset/model/fold_2"};
    const ConfigText config_text = ConfigText::find("light");
    create_directory_tree(run_directory.path);
    QCOMPARE(run_directory.save_config(config_text, *load_config(config_text)), "");
    run_directory.write_record({.settings = RunSettings{.fold = "2", .seed = 7},
                                .config_source = "light",
                                .dataset_source = "raw",
                                .preprocessed_directory = "cache",
                                .plans_name = Plans::kDefaultName,
                                .tag = "-a",
                                .device_name = "cpu",
                                .precision_name = "auto",
                                .deterministic = true});
    QCOMPARE(
        join(TrainOptions::from_run(run_directory).to_arguments(), " "),
        fmt::format("train raw --config light --out {} --preprocessed cache --fold 2 --seed 7 --tag=-a --device cpu "
                    "--deterministic --resume",
                    results_directory.string()));
  }
};

QTEST_GUILESS_MAIN(RunRecordTest)
#include "run_record_test.moc"
