// Tests the explorer on the emulated GPU.
#include <QSignalSpy>

#include "emulator/emulator.h"
#include "gui/explorer_fixture.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

HostVoxels get_final_voxels(const ExplorerFixture& explorer) {
  return HostVoxels::download(Device(), explorer.preview_controller.get_preview()->stages.back().sample);
}

}  // namespace

class EmulatedExplorerTest : public WindowTestBase {
  Q_OBJECT

 private Q_SLOTS:
  void test_previews_match_cpu() {
    REQUIRE_DATA(data_directory, "");
    ExplorerFixture explorer;
    explorer.input.open_scan(data_directory / "volumes/spine-t2/image.nii.gz",
                             data_directory / "volumes/spine-t2/cord.nii.gz");
    for (const auto& [config_name, forced_transform] :
         {std::pair{"one-sequence-to-segment-them-all", "RandomRedistributeSegGPU"},
          {"paper-palette-ours", "RandomPaletteGPU"},
          {"paper-synthseg", "RandomSynthSegGPU"}}) {
      explorer.document.open_config(data_directory /
                                    (std::string("smauglab-configs/transform_params_") + config_name + ".json"));
      explorer.wait_until_idle();
      explorer.select_combo_item("device", "CPU");
      explorer.click_checkbox(forced_transform, TransformList::kForceColumn);
      const HostVoxels expected = get_final_voxels(explorer);
      emulator::reset_statistics();
      explorer.select_combo_item("device", "CUDA:0");
      QCOMPARE(explorer.preview_controller.get_preview()->device_name, "cuda:0");
      QCOMPARE_GT(emulator::get_statistics().launch_count, 10);
      const HostVoxels actual = get_final_voxels(explorer);
      QVERIFY(actual.labels == expected.labels);
      const auto [min, max] = std::ranges::minmax(expected.image);
      // A rounding difference in one transform can move a voxel across a histogram bin edge in a later transform.
      std::size_t differing_count = 0;
      for (std::size_t i = 0; i < expected.image.size(); ++i)
        differing_count += std::abs(actual.image[i] - expected.image[i]) <= 1e-4F * (max - min) ? 0 : 1;
      QCOMPARE_LE(differing_count, expected.image.size() / 1000);
    }
    explorer.save_screenshots("emulated-gpu");
  }

  void test_explorer_reports_and_recovers_from_out_of_memory() {
    ExplorerFixture explorer;
    QSignalSpy failure_spy(&explorer.job_tracker, &JobTracker::job_failed);
    qputenv("AUGSCOPE_EMULATED_MEMORY_MB", "16");
    explorer.select_combo_item("device", "CUDA:0");
    qunsetenv("AUGSCOPE_EMULATED_MEMORY_MB");
    QCOMPARE(failure_spy.size(), 1);
    const QString message = failure_spy[0][0].toString();
    QVERIFY2(message.contains("ran out of memory while previewing a batch of 1 with a patch of 128 x 128 x 128"),
             qPrintable(message));
    QCOMPARE(explorer.find_child<QComboBox>("device").currentText(), "CUDA:0");
    explorer.save_screenshots("out-of-memory");
    explorer.select_combo_item("device", "CPU");
    explorer.press_key(Qt::Key_N);
    QCOMPARE(explorer.preview_controller.get_preview()->request.seed, 2);
    QCOMPARE(failure_spy.size(), 1);
  }
};

QTEST_MAIN(EmulatedExplorerTest)
#include "explorer_test.moc"
