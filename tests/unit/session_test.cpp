// Tests the explorer's models without a GUI.
#include "ui/shell/models/session.h"

#include <QSignalSpy>
#include <QTemporaryDir>

#include "datasets/sampling/batch_source.h"
#include "datasets/scan_source.h"
#include "ops/scan_conversion.h"
#include "support/qt.h"
#include "training/run_training.h"
#include "ui/pipeline/models/normalization_frequencies.h"
#include "ui/training/models/training_launcher.h"
#include "ui/viewer/models/slice_layout.h"

using namespace augscope;
using namespace augscope::testing;

class SessionTest : public QObject {
  Q_OBJECT

  static const Preview& wait_for_preview(Session& session) {
    if (!QTest::qWaitFor([&] { return !session.get_job_tracker().is_busy(); }, 60'000) ||
        !session.get_preview_controller().get_preview())
      qFatal("no preview within 60 s");
    return *session.get_preview_controller().get_preview();
  }

  static Session make_default_session() {
    return Session({.device_name = "cpu"}, std::make_shared<Scan>(read_scan(kPhantomName)),
                   load_config(ConfigText::find("default")));
  }

  /// Returns a scan in which each voxel's value is its linear index.
  static std::shared_ptr<Scan> make_ramp_scan(Shape shape) {
    const Scan scan{{.grid = {shape}, .voxels = Device().allocate<float>(shape.size())}, {}};
    std::iota(scan.image.voxels.get(), scan.image.voxels.get() + shape.size(), 0.0F);
    return std::make_shared<Scan>(scan);
  }

 private Q_SLOTS:
  void test_cached_preview_matches_pipeline_output() {
    const Device device;
    Session session = make_default_session();
    for (const std::uint64_t seed : {1, 2, 3}) {
      session.get_settings().set_seed(seed);
      for (const Override override_mode : {Override::Force, Override::Skip, Override::None}) {
        session.get_settings().set_override("RandomGammaGPU", override_mode);
        const PreviewRequest request = session.get_preview_controller().make_request();
        const Sample expected = run_sample(Pipeline(request.config, request.overrides), device,
                                           to_sample(device, *request.scan, NormalizationMode::ZScore), {seed});
        QVERIFY(HostVoxels::download(device, wait_for_preview(session).stages.back().sample) ==
                HostVoxels::download(device, expected));
      }
    }
  }

  void test_intensity_window_matches_volume_percentiles() {
    // Quantile q of the ramp equals q times the voxel count.
    for (const Shape shape : {Shape{128, 128, 128}, Shape{50, 100, 100}, Shape{31, 61, 127}}) {
      Session session({.normalization_mode = NormalizationMode::None}, make_ramp_scan(shape),
                      load_config(ConfigText::find("default")));
      const Range intensity_window = wait_for_preview(session).stages[0].channel_summaries[0]->intensity_window;
      QCOMPARE_LT(std::abs(intensity_window.low / static_cast<double>(shape.size()) - 0.005), 0.001);
      QCOMPARE_LT(std::abs(intensity_window.high / static_cast<double>(shape.size()) - 0.995), 0.001);
    }
  }

  void test_override_recomputes_only_downstream_steps() {
    Session session = make_default_session();
    session.get_settings().set_override("RandomAffineGPU", Override::Force);
    session.get_settings().set_override("MinMaxNormalizationGPU", Override::Force);
    QCOMPARE_GT(wait_for_preview(session).computed_step_count, 0);
    session.get_settings().set_override("MaxScaleNormalizationGPU", Override::Force);
    QCOMPARE(wait_for_preview(session).computed_step_count, 1);
    QCOMPARE(wait_for_preview(session).stages.back().id, "MaxScaleNormalizationGPU");
  }

  void test_config_edit_recomputes_only_downstream_steps() {
    Session session = make_default_session();
    session.get_document().open_config("default");
    wait_for_preview(session);
    for (const char* transform_name : {"RandomAffineGPU", "PercentileNormalizationGPU"})
      session.get_settings().set_override(transform_name, Override::Force);
    const HostVoxels original_voxels = HostVoxels::download(Device(), wait_for_preview(session).stages.back().sample);
    session.get_document().set_json_value({"GPU", "PercentileNormalizationGPU", "stats_from"}, "\"nonzero\"");
    session.get_document().set_json_value({"GPU", "PercentileNormalizationGPU", "nonzero_threshold"}, "1");
    QCOMPARE(wait_for_preview(session).computed_step_count, 1);
    QVERIFY(HostVoxels::download(Device(), wait_for_preview(session).stages.back().sample) != original_voxels);
  }

  void test_memory_budget_subsamples_only_hidden_stages() {
    PreviewRequest request{{.seed = 22, .device_name = "cpu"},
                           std::make_shared<Scan>(read_scan(kPhantomName)),
                           nullptr,
                           load_config(ConfigText::find("default"))};
    const auto full_preview = PreviewEngine().compute_preview(request, [] {});
    PreviewEngine low_memory_engine(1e6);
    for (const std::size_t stage_index :
         {full_preview->stages.size() - 1, std::size_t{3}, std::size_t{0}, std::size_t{5}}) {
      request.visible_stage_ids = {StageImage::kSharedId, full_preview->stages[stage_index].id};
      const auto preview = low_memory_engine.compute_preview(request, [] {});
      QVERIFY(HostVoxels::download(Device(), preview->stages[stage_index].sample) ==
              HostVoxels::download(Device(), full_preview->stages[stage_index].sample));
      QCOMPARE_LE(std::ranges::count(preview->stages, 1, &StageImage::stride), 3);
    }
  }

  void test_replay_and_dataset_previews_match_training_sample() {
    const QTemporaryDir directory;
    const TrainOptions train_options{
        .dataset_source = "phantom",
        .config_source = "light",
        .output_directory = directory.path().toStdString(),
        .settings = {.epoch_count = 1, .steps_per_epoch = 1, .validation_step_count = 0, .seed = 4},
        .device_name = "cpu",
        .skip_validation = true};
    const RunDirectory run_directory{run_training(train_options)};
    const Dataset dataset = Dataset::open(run_directory.get_model_directory().parent_path() / "preprocessed", {});
    const Pipeline pipeline(load_config(ConfigText::find("light")));
    const BatchSource batch_source(dataset, dataset.load_split("0").train_ids, dataset.plans.batch_size, &pipeline);
    const SampleKey sample_key{4, 7, 1};
    const HostVoxels training_voxels = HostVoxels::download(
        Device(),
        run_batch(pipeline, Device(), Batch::from_samples(Device(), {batch_source.load_sample(sample_key)}), sample_key)
            .get_sample(0));

    const Json training_anatomy = anatomy_to_json(batch_source.read_anatomy(batch_source.get_case_id(sample_key)));

    Session session = make_default_session();
    session.open_replay(run_directory, 7);
    wait_for_preview(session);
    session.get_settings().set_batch_size_and_index(2, 1);
    QCOMPARE(wait_for_preview(session).request.scan->image.name, batch_source.get_case_id(sample_key));
    QVERIFY(HostVoxels::download(Device(), wait_for_preview(session).stages.back().sample) == training_voxels);
    QVERIFY(anatomy_to_json(wait_for_preview(session).trace.anatomy) == training_anatomy);

    for (const Path& path : {dataset.directory / "raw" / dataset.name, dataset.directory}) {
      session.get_input_model().open_dataset(path);
      wait_for_preview(session);
      session.get_input_model().set_case_index(static_cast<int>(
          std::ranges::find(dataset.case_ids, batch_source.get_case_id(sample_key)) - dataset.case_ids.begin()));
      session.get_settings().set_batch_size_and_index(2, 1);
      QVERIFY(HostVoxels::download(Device(), wait_for_preview(session).stages.back().sample) == training_voxels);
      QVERIFY(anatomy_to_json(wait_for_preview(session).trace.anatomy) == training_anatomy);
    }
  }

  void test_normalization_frequencies_are_p_over_n_and_respect_overrides() {
    Session session({.normalization_mode = NormalizationMode::None, .device_name = "cpu"}, make_ramp_scan({4, 4, 4}),
                    make_config(Json::parse(R"({"GPU": {"ZscoreNormalizationGPU": {}, "MinMaxNormalizationGPU": {},
                        "MaxScaleNormalizationGPU": {}, "MeanScaleNormalizationGPU": {}}})")));
    const NormalizationFrequencies frequencies(session.get_preview_controller(), session.get_job_tracker());
    session.get_settings().set_override("MinMaxNormalizationGPU", Override::Skip);
    wait_for_preview(session);
    QVERIFY(frequencies.is_counting());
    QTRY_VERIFY_WITH_TIMEOUT(!frequencies.is_counting(), 60'000);
    const NormalizationFrequencies::Table& table = frequencies.get_table();
    QVERIFY(table.is_complete());
    QCOMPARE(table.rows.size(), 5);
    for (const NormalizationFrequencies::Row& row : table.rows) {
      const double probability = row.title == "Min-max" ? 0 : 0.25;
      QCOMPARE_LT(std::abs(row.probability - probability), 1e-6);
      // The bound is three standard deviations of the binomial distribution.
      QCOMPARE_LE(std::abs(row.applied_count - probability * table.draw_count),
                  3 * std::sqrt(table.draw_count * probability * (1 - probability)));
      QCOMPARE(row.skipped_count, 0);
    }
  }

  void test_cancel_preserves_previous_preview() {
    Session session = make_default_session();
    wait_for_preview(session);
    session.get_settings().set_seed(5);
    session.get_job_tracker().cancel_jobs();
    QCOMPARE(wait_for_preview(session).trace.sample_key.seed, 0);
  }

  void test_train_command_is_shell_quoted() {
    const TrainOptions train_options{.dataset_source = "/a b/it's",
                                     .config_source = "light",
                                     .output_directory = "/$(out)",
                                     .tag = "-x",
                                     .settings = {.epoch_count = 3}};
    QCOMPARE(format_train_command(train_options),
             "augscope train '/a b/it'\\''s' --config light --out '/$(out)' --epochs 3 --tag=-x");
  }

  void test_requests_are_asynchronous_and_coalesced() {
    Session session = make_default_session();
    const QSignalSpy preview_spy(&session.get_preview_controller(), &PreviewController::preview_changed);
    for (int seed = 1; seed <= 200; ++seed) session.get_settings().set_seed(seed);
    QVERIFY(session.get_job_tracker().is_busy() && !session.get_preview_controller().get_preview());
    QCOMPARE(wait_for_preview(session).trace.sample_key.seed, 200);
    QCOMPARE(preview_spy.size(), 1);
  }

  void test_failed_open_preserves_session_state() {
    Session session = make_default_session();
    const PreviewRequest original_request = wait_for_preview(session).request;
    const QSignalSpy failure_spy(&session.get_job_tracker(), &JobTracker::job_failed);
    session.get_input_model().open_scan("absent.nii.gz");
    session.get_input_model().open_labels("absent.nii.gz");
    session.get_document().open_config("absent.json");
    QVERIFY(wait_for_preview(session).request.scan == original_request.scan &&
            wait_for_preview(session).request.config == original_request.config);
    QCOMPARE(failure_spy.size(), 3);
  }

  void test_las_and_ras_scans_render_identically() {
    REQUIRE_DATA(directory, "nifti-forms/public");
    for (const AnatomicalPlane plane : {AnatomicalPlane::Axial, AnatomicalPlane::Coronal}) {
      const auto render_file = [&](const char* file_name) {
        const Scan scan = read_scan(directory / file_name);
        return SliceLayout(scan.image.grid, plane)
            .render_slice(
                {StageImage::from_sample(Device(), to_sample(Device(), scan, NormalizationMode::None)), 0, {0, 255}},
                45);
      };
      QCOMPARE(render_file("left-right-las.nii.gz"), render_file("left-right-ras.nii.gz"));
    }
  }

  void test_axial_slice_uses_radiological_orientation() {
    const Shape shape{1, 2, 2};
    const Sample sample{shape, {{shape, Device().upload<float>({0, 0, 0, 1}), nullptr}}};
    const SliceLayout layout({shape, Affine::make_scaling({1, 3, 1})}, AnatomicalPlane::Axial);
    QCOMPARE(layout.render_slice({StageImage::from_sample(Device(), sample), 0, {0, 1}}, 0).pixel(0, 0),
             qRgb(255, 255, 255));
    QCOMPARE(layout.get_orientation_labels(), "RLAP");
    QCOMPARE(layout.get_slice_rect().size(), QSizeF(2, 6));
  }
};

QTEST_GUILESS_MAIN(SessionTest)
#include "session_test.moc"
