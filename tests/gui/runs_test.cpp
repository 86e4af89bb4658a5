// GUI tests that start, stop, resume and inspect a training run from MainWindow.
#include <unistd.h>

#include <QDialog>
#include <QSignalSpy>
#include <QSpinBox>
#include <csignal>

#include "analysis/audit/audit.h"
#include "datasets/preprocessed/dataset_preparation.h"
#include "formats/json_file.h"
#include "gui/explorer_fixture.h"
#include "gui/release_fixture.h"
#include "metrics/nan_mean.h"
#include "metrics/segmentation_metrics.h"
#include "ops/scan_conversion.h"
#include "runs/training_history.h"
#include "training/run_training.h"
#include "ui/common/widgets/chart_view.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr int kTrainingTimeoutMs = 240'000;

/// Prepares the phantom dataset in `directory`, with 8 features per network stage so that training steps are fast.
Dataset create_small_dataset(const Path& directory) {
  const Dataset dataset = PreprocessOptions{
      "phantom", [&](const std::string& /*name*/) { return directory; }, {}, 2, [](const std::string& /*line*/) {},
      true}
                              .prepare_dataset();
  Json plans = dataset.plans.document;
  for (Json& feature_count : plans["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"]["features_per_stage"])
    feature_count = 8;
  write_json(directory / "nnUNetPlans.json", plans);
  return Dataset::open(directory, {});
}

std::size_t count_chart_points(const ExplorerFixture& explorer, const char* chart_name) {
  return explorer.find_child<ChartView>(chart_name).get_chart().series.at(0).points.size();
}

/// Clicks the first model's score in row `row_index` of the audit table.
void click_audit_score(const ExplorerFixture& explorer, int row_index) {
  const auto& score_table = explorer.find_child<QTreeWidget>("audit scores");
  QTest::mouseClick(score_table.viewport(), Qt::LeftButton, {},
                    score_table.visualRect(score_table.model()->index(row_index, 2)).center());
  explorer.wait_until_idle();
}

/// Returns the mean Dice between the labels of stage B and the model's prediction, or NaN without a prediction.
double compute_displayed_dice(ExplorerFixture& explorer) {
  const ViewState& view_state = explorer.window.get_view_state();
  const Labels* prediction = view_state.find_prediction(view_state.get_stage(Side::B));
  if (prediction == nullptr) return NAN;
  const Sample& sample = explorer.get_displayed_sample(Side::B);
  std::vector<double> dice_scores;
  for (const Json& metrics : compute_metrics(
           compute_confusion_matrix(sample.labels.voxels.get(), prediction->voxels.get(), sample.shape.size()),
           explorer.input.get_model()->get_label_scheme()))
    dice_scores.push_back(metrics["Dice"]);
  return compute_nan_mean(dice_scores);
}

}  // namespace

class RunsTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:
  void test_run_continues_after_window_close_and_resumes_after_stop() {
    const QTemporaryDir temporary_directory;
    const Dataset dataset = create_small_dataset(temporary_directory.filePath("it's $data").toStdString());
    Path run_directory;
    {
      ExplorerFixture explorer;
      explorer.find_child<QAction>("Preset: consistency").trigger();
      explorer.open_tab("pages", MainWindow::kTrainingPage);
      explorer.save_screenshots("empty-state");
      explorer.find_child<QAction>("New run").trigger();
      explorer.find_child<QLineEdit>("dataset").setText(temporary_directory.filePath("absent"));
      explorer.find_child<QLineEdit>("out").setText(temporary_directory.filePath("results"));
      explorer.wait_until_idle();
      QVERIFY(explorer.get_text("verdict").contains("No such file") &&
              !explorer.find_child<QWidget>("Start").isEnabled());
      explorer.find_child<QLineEdit>("dataset").setText(to_qstring(dataset.directory));
      for (const auto& [spin_box_name, value] : {std::pair{"epochs", 6}, {"steps", 10}, {"validation", 1}})
        explorer.find_child<QSpinBox>(spin_box_name).setValue(value);
      explorer.wait_until_idle();
      QVERIFY(explorer.get_text("command").endsWith("--epochs 6 --steps-per-epoch 10 --val-steps 1"));
      explorer.save_screenshots("dialog", QApplication::activeModalWidget());
      explorer.click_button("Start");
      QTRY_VERIFY_WITH_TIMEOUT(explorer.get_text("run state").contains("left"), kTrainingTimeoutMs);
      run_directory = explorer.window.get_run_monitor().get_run_directory()->path;
      // Suspend the training process so that it cannot finish before the second window observes the Running state.
      kill(static_cast<pid_t>(*explorer.window.get_run_monitor().get_status().pid), SIGSTOP);
    }
    ExplorerFixture explorer;
    const RunStatus& status = explorer.window.get_run_monitor().get_status();
    explorer.window.open_files({run_directory});
    QTRY_VERIFY(explorer.get_text("run state").startsWith("Running"));
    const auto pid = static_cast<pid_t>(*status.pid);
    // A process in another session receives no signal from the terminal of the explorer.
    QCOMPARE_NE(getsid(pid), getsid(0));
    explorer.click_button("Stop");
    kill(pid, SIGCONT);
    QTRY_VERIFY_WITH_TIMEOUT(explorer.get_text("run state").startsWith("Stopped"), kTrainingTimeoutMs);
    QVERIFY(status.step_count < 60 && explorer.get_text("log").contains("Interrupted by a signal"));
    explorer.click_button("Resume");
    QTRY_COMPARE_WITH_TIMEOUT(explorer.get_text("run state"), "Finished: step 60 of 60", kTrainingTimeoutMs);
    QCOMPARE(count_chart_points(explorer, "Supervised loss"), 60);
    QCOMPARE(count_chart_points(explorer, "Consistency term"), 60);
    QCOMPARE(count_chart_points(explorer, "Learning rate"), 6);
    explorer.save_screenshots("training");

    explorer.find_child<QSpinBox>("run step").setValue(17);
    explorer.click_button("Open batch");
    const Json step_record =
        Json::parse(to_qstring(read_file(run_directory / "steps.jsonl", 1 << 20)).split(u'\n')[17].toStdString());
    QVERIFY(explorer.get_text("scan").startsWith(to_qstring(step_record["cases"][0])));
    QCOMPARE(explorer.find_child<QLineEdit>("step").text(), "17");
    explorer.open_tab("pages", MainWindow::kTrainingPage);
    explorer.click_button("Load model weights");
    QVERIFY2(explorer.get_text("readout").count("predicted") == 2, qPrintable(explorer.get_text("error text")));
    // The "best" checkpoint is from the first epoch, whose weights still predict many foreground voxels.
    explorer.input.open_model({.directory = run_directory, .checkpoint_name = "best"});
    explorer.wait_until_idle();
    QVERIFY(explorer.get_text("agreement").startsWith("Predictions agree: Dice 0."));
    explorer.click_stage("Shared");
    QCOMPARE(explorer.get_text("agreement"), "Predictions agree: Dice 1.000");
  }

  void test_audit_score_click_opens_lowest_dice_case() {
    const QTemporaryDir temporary_directory;
    const Dataset dataset = create_small_dataset(temporary_directory.filePath("data").toStdString());
    const Path run_directory =
        run_training({.dataset_source = dataset.directory,
                      .config_source = "light",
                      .output_directory = temporary_directory.filePath("results").toStdString(),
                      .settings = {.epoch_count = 1, .steps_per_epoch = 3, .validation_step_count = 0},
                      .skip_validation = true});
    const AuditReport report = AuditOptions{.model_directories = {run_directory, run_directory},
                                            .model_names = {"<b>first"},
                                            .dataset_path = dataset.directory / "raw" / dataset.name,
                                            .shift_names = {"noise"},
                                            .seed = 5,
                                            .level_count = 2}
                                   .run_audit(Device(), [](const std::string& /*line*/) {}, {});
    const Path report_path = temporary_directory.filePath(AuditReport::kFileName).toStdString();
    write_file(report_path, {dump_json(report.to_json())});

    ExplorerFixture explorer;
    explorer.window.open_files({report_path.parent_path()});
    explorer.wait_until_idle();
    const auto& score_table = explorer.find_child<QTreeWidget>("audit scores");
    QVERIFY(score_table.isVisible() && score_table.topLevelItemCount() == 3 &&
            score_table.headerItem()->text(2) == "<b>first");
    QCOMPARE(count_chart_points(explorer, "Dice: Noise"), 3);
    explorer.save_screenshots("audit");
    click_audit_score(explorer, 2);
    const std::vector<double>& case_scores = report.shifts[1].levels[1].model_scores[0].dice_by_case;
    const auto min_score = std::ranges::min_element(case_scores);
    QVERIFY2(explorer.get_text("scan").startsWith(to_qstring(report.cases[min_score - case_scores.begin()].name)),
             qPrintable(explorer.get_text("error text")));
    QVERIFY(explorer.get_stage_titles().contains("Noise"));

    QCOMPARE_GT(*min_score, 0);
    QCOMPARE(compute_displayed_dice(explorer), *min_score);

    explorer.open_tab("pages", MainWindow::kAuditPage);
    auto& chart_view = explorer.find_child<ChartView>("Dice: Noise");
    QTest::mouseClick(&chart_view, Qt::LeftButton, {}, chart_view.rect().center());
    explorer.wait_until_idle();
    QCOMPARE(explorer.document.get_source_name(), "Noise at 50 %");
  }

  void test_non_finite_batch_opens_in_preview() {
    const QTemporaryDir temporary_directory;
    const Dataset dataset = create_small_dataset(temporary_directory.filePath("data").toStdString());
    for (const std::string& case_id : dataset.case_ids) {
      const Sample sample = dataset.open_case(case_id).read_full_sample();
      std::fill_n(sample.channels[0].voxels.get() + sample.shape.size() / 4, sample.shape.size() / 2, kNaN);
      StoredCase::write_npz(dataset.get_array_directory() / (case_id + ".npz"), to_scan(Device(), sample, {}));
    }
    ExplorerFixture explorer;
    explorer.window.get_run_monitor().start_training(
        {{.dataset_source = dataset.directory,
          .config_source = "light",
          .output_directory = temporary_directory.filePath("results").toStdString()}});
    QTRY_VERIFY_WITH_TIMEOUT(explorer.get_text("run state").startsWith("Stopped"), kTrainingTimeoutMs);
    QVERIFY(explorer.get_text("log").contains("verdict=augmentation"));
    explorer.click_button("Non-finite batch");
    QVERIFY(explorer.get_text("scan").contains("Non-finite step 0"));
    explorer.save_screenshots("nonfinite");
    const QImage image = explorer.find_child<SliceView>("B Sagittal").get_image();
    QCOMPARE(image.pixel(image.rect().center()), qRgb(255, 0, 255));
  }

  void test_released_run_opens_and_replays_data() {
    QTest::addColumn<QString>("results_name");
    QTest::addColumn<QString>("expected_state");
    QTest::addColumn<std::size_t>("step_count");
    QTest::addColumn<std::size_t>("epoch_count");
    QTest::newRow("finished") << "finished" << "Finished: step 75 of 75" << std::size_t{75} << std::size_t{3};
    QTest::newRow("interrupted") << "interrupted" << "Stopped: step 38 of 75" << std::size_t{38} << std::size_t{1};
  }

  void test_released_run_opens_and_replays() {
    QFETCH(const QString, results_name);
    QFETCH(const QString, expected_state);
    QFETCH(const std::size_t, step_count);
    QFETCH(const std::size_t, epoch_count);
    const ReleaseFixture release_fixture;
    ExplorerFixture explorer;
    explorer.window.open_files({release_fixture.find_run_directory(results_name.toStdString())});
    QTRY_COMPARE(explorer.get_text("run state"), expected_state);
    QCOMPARE(count_chart_points(explorer, "Supervised loss"), step_count);
    QCOMPARE(count_chart_points(explorer, "Learning rate"), epoch_count);
    QVERIFY(explorer.get_text("log").contains("3 epochs of 25 steps; seed 3"));
    QCOMPARE(explorer.find_child<QAbstractButton>("Resume").isEnabled(), step_count < 75);

    // steps.jsonl lists case_4 and case_0 for step 17, and case_4 and case_1 for step 18.
    explorer.find_child<QSpinBox>("run step").setValue(17);
    explorer.click_button("Open batch");
    QVERIFY2(explorer.get_text("scan").startsWith("case_4"), qPrintable(explorer.get_text("error text")));
    QCOMPARE(explorer.find_child<QLineEdit>("seed").text(), "3");
    QVERIFY(explorer.get_text("config").contains("2d6f5505"));
    const QSignalSpy request_spy(&explorer.preview_controller, &PreviewController::request_changed);
    explorer.find_child<QSpinBox>("sample").setValue(1);
    explorer.wait_until_idle();
    QVERIFY(explorer.get_text("scan").startsWith("case_0"));
    explorer.find_child<QAction>("New draw").trigger();
    explorer.wait_until_idle();
    QCOMPARE(explorer.find_child<QLineEdit>("step").text(), "18");
    QVERIFY(explorer.get_text("scan").startsWith("case_1"));
    QCOMPARE(request_spy.size(), 2);

    explorer.open_tab("pages", MainWindow::kTrainingPage);
    explorer.click_button("Load model weights");
    const ViewState& view_state = explorer.window.get_view_state();
    QVERIFY2(view_state.find_prediction(view_state.get_stage(Side::B)) != nullptr,
             qPrintable(explorer.get_text("error text")));
  }

  void test_released_run_provides_resume_options() {
    const ReleaseFixture release_fixture;
    const RunDirectory run_directory{release_fixture.find_run_directory("interrupted")};
    const TrainOptions options = TrainOptions::from_run(run_directory);
    QVERIFY(options.resume);
    QCOMPARE(options.config_source, (release_fixture.root_directory / "configs/training.json").string());
    QCOMPARE(options.settings.get_total_step_count(), 75);
    QCOMPARE(options.settings.seed, 3);
    QCOMPARE(resolve_run_directory(options).path.string(), run_directory.path.string());
  }

  void test_released_non_finite_batch_opens_in_preview() {
    const ReleaseFixture release_fixture;
    ExplorerFixture explorer;
    explorer.window.open_files({release_fixture.find_run_directory("nonfinite")});
    QTRY_COMPARE(explorer.get_text("run state"), "Finished: step 6 of 6");
    explorer.click_button("Non-finite batch");
    QVERIFY2(explorer.get_text("scan").startsWith("case_4"), qPrintable(explorer.get_text("error text")));
    QVERIFY(explorer.get_text("scan").contains("Non-finite step 1 of"));
    // nonfinite/traces.json records a brightness factor of 1.04e28 for this step.
    const StageImage& output_stage = explorer.window.get_view_state().get_stage(Side::B);
    QCOMPARE(output_stage.id, "RandomBrightnessGPU");
    QCOMPARE_GT(output_stage.channel_summaries[0]->moments.max, 1e27F);
    explorer.find_child<QSpinBox>("sample").setValue(1);
    explorer.wait_until_idle();
    QVERIFY(explorer.get_text("scan").startsWith("case_1"));
  }

  void test_released_audit_opens_lowest_dice_cases() {
    const ReleaseFixture release_fixture;
    ExplorerFixture explorer;
    explorer.window.open_files({release_fixture.root_directory / "audit"});
    explorer.wait_until_idle();
    const auto& score_table = explorer.find_child<QTreeWidget>("audit scores");
    QVERIFY2(score_table.isVisible(), qPrintable(explorer.get_text("error text")));
    QCOMPARE(score_table.topLevelItem(0)->text(0), "Clean");
    QCOMPARE(score_table.topLevelItem(0)->text(2), "0.728");

    click_audit_score(explorer, 0);
    QVERIFY2(explorer.get_text("scan").startsWith("case_5"), qPrintable(explorer.get_text("error text")));
    // audit.json records 0.7009 for case_5. The tolerance allows for rounding differences between CPUs.
    QCOMPARE_LT(std::abs(compute_displayed_dice(explorer) - 0.7009), 0.01);

    explorer.open_tab("pages", MainWindow::kAuditPage);
    click_audit_score(explorer, 1);
    QVERIFY(explorer.get_text("scan").startsWith("case_3"));
    QCOMPARE(explorer.document.get_source_name(), "Inverse at 100 %");
  }
};

QTEST_MAIN(RunsTest)
#include "runs_test.moc"
