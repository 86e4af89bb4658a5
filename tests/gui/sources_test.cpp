// GUI tests of which plans, checkpoint, fold and bank the window uses, on the files of a released build.
#include <QCheckBox>
#include <QDir>
#include <QInputDialog>
#include <QListView>
#include <QScopeGuard>
#include <QSpinBox>

#include "formats/json_file.h"
#include "gui/explorer_fixture.h"
#include "gui/release_fixture.h"
#include "image/axis_permutation.h"
#include "io/scan_io.h"
#include "transforms/bank.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr int kTrainingTimeoutMs = 240'000;

struct SourcesFixture : ReleaseFixture, ExplorerFixture {
  SourcesFixture() : ExplorerFixture(root_directory / "scans/scan_0_0000.nii.gz") {}

  /// Opens Train > New run for one step, with `results_directory` as its output.
  void open_train_dialog() const {
    find_child<QAction>("New run").trigger();
    find_child<QLineEdit>("out").setText(to_qstring(results_directory));
    for (const auto& [spin_box_name, value] : {std::pair{"epochs", 1}, {"steps", 1}, {"validation", 0}})
      find_child<QSpinBox>(spin_box_name).setValue(value);
    wait_until_idle();
  }

  [[nodiscard]] std::vector<Label> get_predicted_labels() {
    const ViewState& view_state = window.get_view_state();
    const Labels* labels = view_state.find_prediction(view_state.get_stage(Side::B));
    if (labels == nullptr) return {};
    return {labels->voxels.get(), labels->voxels.get() + get_displayed_sample(Side::B).shape.size()};
  }

  Path raw_directory = root_directory / "raw/Dataset001_Spheres";
  Path preprocessed_directory = root_directory / "preprocessed/Dataset001_Spheres";
  Path results_directory = root_directory / "results";
};

}  // namespace

class SourcesTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:
  void test_new_run_trains_with_plans_of_model() {
    SourcesFixture explorer;
    // The model's patch size is 10 x 12 x 12, which the planner does not choose for this dataset.
    explorer.drop_files({explorer.raw_directory});
    QVERIFY(explorer.get_displayed_sample(Side::B).shape != (Shape{10, 12, 12}));
    explorer.drop_files({explorer.find_run_directory("finished").parent_path()});
    explorer.open_train_dialog();
    explorer.save_screenshots("new-run", QApplication::activeModalWidget());
    QVERIFY2(explorer.get_text("command").contains("--plans previewPlans_"), qPrintable(explorer.get_text("verdict")));
    // The run is a single process even if the window was started by `srun --ntasks 2`.
    qputenv("SLURM_STEP_NUM_TASKS", "2");
    explorer.click_button("Start");
    qunsetenv("SLURM_STEP_NUM_TASKS");
    QTRY_VERIFY_WITH_TIMEOUT(!explorer.window.get_run_monitor().get_status().is_active(), kTrainingTimeoutMs);
    QVERIFY2(explorer.get_text("run state") == "Finished: step 1 of 1", qPrintable(explorer.get_text("log")));
    const Plans plans =
        Plans::read(explorer.window.get_run_monitor().get_run_directory()->get_model_directory() / "plans.json");
    QVERIFY(plans.patch_size == (Shape{10, 12, 12}));
    QVERIFY(plans.get_preprocessing_settings() == explorer.input.get_model()->get_plans().get_preprocessing_settings());
  }

  void test_new_run_selects_preprocessed_directory_of_preview() {
    const auto environment_guard = qScopeGuard([] { qunsetenv("nnUNet_preprocessed"); });
    SourcesFixture explorer;
    qputenv("nnUNet_preprocessed", explorer.preprocessed_directory.parent_path().c_str());
    explorer.drop_files({explorer.raw_directory});
    explorer.open_train_dialog();
    const QString directory_option = "--preprocessed " + to_qstring(explorer.preprocessed_directory);
    QVERIFY2(explorer.get_text("command").contains(directory_option + " --epochs"),
             qPrintable(explorer.get_text("command")));
    QTest::keyClick(&explorer.find_child<QCheckBox>("preview plans"), Qt::Key_Space);
    explorer.wait_until_idle();
    QVERIFY(!explorer.get_text("command").contains("--preprocessed"));
    QTest::keyClick(QApplication::activeModalWidget(), Qt::Key_Escape);

    std::filesystem::copy(explorer.preprocessed_directory / "nnUNetPlans.json",
                          explorer.preprocessed_directory / "other.json");
    explorer.drop_files({explorer.preprocessed_directory / "other.json"});
    explorer.open_train_dialog();
    QVERIFY(explorer.get_text("command").contains(directory_option + " --plans other"));
    explorer.find_child<QLineEdit>("dataset").setText("phantom");
    explorer.wait_until_idle();
    QVERIFY(!explorer.get_text("command").contains("--plans"));
  }

  void test_plans_that_do_not_fit_dataset_are_not_previewed() {
    const auto environment_guard = qScopeGuard([] { qunsetenv("nnUNet_preprocessed"); });
    SourcesFixture explorer;
    qputenv("nnUNet_preprocessed", explorer.preprocessed_directory.parent_path().c_str());
    Json dataset_json = read_json(explorer.raw_directory / "dataset.json");
    dataset_json["channel_names"]["0"] = "CT";
    write_json(explorer.raw_directory / "dataset.json", dataset_json);
    explorer.drop_files({explorer.raw_directory});
    QVERIFY2(explorer.get_text("scan").endsWith("CTNormalization\nPlans: planned from the dataset"),
             qPrintable(explorer.get_text("scan")));
  }

  void test_new_run_saves_computed_plans_beside_different_plans() {
    SourcesFixture explorer;
    explorer.drop_files({explorer.raw_directory});
    const ActivePlans preview_plans = *explorer.input.find_plans();
    const TrainOptions options{.dataset_source = explorer.raw_directory,
                               .output_directory = explorer.results_directory};
    const Path cache_directory = explorer.results_directory / "Dataset001_Spheres/preprocessed";
    QCOMPARE(TrainingRequest::from_plans(options, preview_plans).plans_copy_path, cache_directory / "nnUNetPlans.json");

    create_directory_tree(cache_directory);
    std::filesystem::copy(explorer.preprocessed_directory, cache_directory, std::filesystem::copy_options::recursive);
    const TrainingRequest request = TrainingRequest::from_plans(options, preview_plans);
    request.write_plans_copy();
    const Dataset dataset = Dataset::open(request.options.preprocessed_directory, request.options.plans_selection);
    QVERIFY(dataset.plans.patch_size == explorer.get_displayed_sample(Side::B).shape);
    QVERIFY(dataset.case_ids.empty());
    QVERIFY(Dataset::open(cache_directory, {}).plans.patch_size == (Shape{10, 12, 12}));
  }

  void test_resume_passes_recorded_options() {
    SourcesFixture explorer;
    const RunDirectory run_directory{explorer.find_run_directory("interrupted")};
    RunRecord record = run_directory.read_record();
    record.deterministic = true;
    run_directory.write_record(record);
    explorer.drop_files({run_directory.path});
    QTRY_VERIFY(explorer.get_text("run state").startsWith("Stopped"));
    explorer.click_button("Resume");
    QTRY_VERIFY_WITH_TIMEOUT(run_directory.read_record().pid != record.pid, kTrainingTimeoutMs);
    explorer.click_button("Stop");
    QTRY_VERIFY_WITH_TIMEOUT(!explorer.window.get_run_monitor().get_status().is_active(), kTrainingTimeoutMs);
    QVERIFY(run_directory.read_record().segments->back().deterministic);
  }

  void test_run_without_validation_loads_latest_checkpoint() {
    SourcesFixture explorer;
    const RunDirectory run_directory{explorer.find_run_directory("interrupted")};
    RunRecord record = run_directory.read_record();
    record.settings->validation_step_count = 0;
    run_directory.write_record(record);
    explorer.drop_files({run_directory.path});
    QTRY_VERIFY(explorer.get_text("run state").startsWith("Stopped"));
    explorer.click_button("Load model weights");
    QVERIFY2(explorer.input.get_model(), qPrintable(explorer.get_text("error text")));
    const Model latest_model({.directory = run_directory.path, .checkpoint_name = "latest"}, Device());
    QVERIFY(explorer.input.get_model()->get_identity() == latest_model.get_identity());
  }

  void test_folds_of_different_models_require_choice() {
    SourcesFixture explorer;
    const Path model_directory = explorer.find_run_directory("finished").parent_path();
    std::filesystem::copy(model_directory / "fold_0", model_directory / "fold_all");
    explorer.drop_files({model_directory});
    QVERIFY(!explorer.input.get_model());
    auto& dialog = explorer.find_child<QInputDialog>("fold dialog");
    QCOMPARE(dialog.comboBoxItems(), QStringList({"fold_0", "fold_all"}));
    explorer.save_screenshots("folds", &dialog);
    const auto* list_view = dialog.findChild<QListView*>();
    QTest::mouseClick(list_view->viewport(), Qt::LeftButton, {},
                      list_view->visualRect(list_view->model()->index(1, 0)).center());
    QTest::keyClick(&dialog, Qt::Key_Return);
    explorer.wait_until_idle();
    QVERIFY(explorer.input.get_model() && explorer.input.get_model()->get_folds() == std::vector<std::string>{"all"});
  }

  void test_prediction_uses_training_orientation_or_shows_note() {
    SourcesFixture explorer;
    const Path model_directory = explorer.find_run_directory("finished").parent_path();
    explorer.drop_files({model_directory});
    const std::vector<Label> ras_labels = explorer.get_predicted_labels();
    QVERIFY(std::ranges::count(ras_labels, 0) < std::ssize(ras_labels));
    const Path permuted_path = explorer.root_directory / "permuted.nii";
    write_image(permuted_path, AxisPermutation{{2, 0, 1}, {false, true, true}}(*explorer.input.get_source().scan).image,
                1);
    explorer.input.open_scan(permuted_path);
    explorer.wait_until_idle();
    QVERIFY(explorer.get_text("scan").contains("PIR"));
    QVERIFY(explorer.get_predicted_labels() == ras_labels);
    QVERIFY(!explorer.get_text("warnings").contains("Model: "));

    remove(model_directory / "dataset_fingerprint.json");
    explorer.drop_files({model_directory});
    QVERIFY(explorer.get_text("warnings").contains(QRegularExpression("Model: .*orientation")));
  }

  void test_audit_lists_cases_that_were_not_scored() {
    SourcesFixture explorer;
    const Path report_path = explorer.root_directory / "audit/audit.json";
    AuditReport report = AuditReport::read(report_path);
    report.errors = {"case broken: the file is truncated"};
    write_json(report_path, report.to_json());
    explorer.drop_files({report_path});
    QVERIFY(explorer.find_child<QWidget>("audit notes").isVisible());
    QCOMPARE(explorer.get_text("audit notes text"), "Not scored: case broken: the file is truncated");
  }

  void test_replaced_bank_updates_preview() {
    SourcesFixture explorer;
    // A relative bank_path prefers the working directory, where other tests write a bank.npz.
    const auto directory_guard = qScopeGuard([path = QDir::currentPath()] { QDir::setCurrent(path); });
    QVERIFY(QDir::setCurrent(to_qstring(explorer.root_directory)));
    explorer.drop_files({explorer.raw_directory, explorer.root_directory / "configs/domain_transfer.json"});
    const HostVoxels original_voxels = HostVoxels::download(Device(), explorer.get_displayed_sample(Side::B));
    const Path bank_path = explorer.root_directory / "configs/bank.npz";
    Bank bank = Bank::load(bank_path);
    for (auto& [domain_pair, curve_values] : bank.curves) std::ranges::reverse(curve_values);
    QWidget other_window;
    other_window.show();
    other_window.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&other_window));
    bank.save(bank_path);
    explorer.window.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&explorer.window));
    // The activation event, which starts the reload, may be delivered after the window reports that it is active.
    QTRY_VERIFY_WITH_TIMEOUT(HostVoxels::download(Device(), explorer.get_displayed_sample(Side::B)) != original_voxels,
                             60'000);
  }
};

QTEST_MAIN(SourcesTest)
#include "sources_test.moc"
