// Tests that the CUDA emulator detects injected bugs, and that the operation counts of real configs are within bounds.
#include "emulator/emulator.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>

#include "base/text.h"
#include "datasets/scan_source.h"
#include "emulator/injected_bugs.h"
#include "kernels/pointwise.h"
#include "ops/geometry.h"
#include "ops/scan_conversion.h"
#include "selftest/selftest.h"
#include "support/qt.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

using Bug = PrefixSum::Bug;

constexpr int kElementCount = 700;

/// Returns the emulator's error message, or "correct result" or "wrong result" if the kernel completes.
std::string run_prefix_sum(Bug bug) {
  const Device device("cuda");
  std::vector<int> input_values(kElementCount);
  std::iota(input_values.begin(), input_values.end(), 1);
  const Buffer<float> output_buffer = device.allocate<float>(kElementCount);
  try {
    const Buffer<int> device_input = device.upload(input_values);
    device.run(PrefixSum{bug, device_input.get(), kElementCount, 0.5F, output_buffer.get()});
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  const Buffer<float> actual = device.to_host(output_buffer, kElementCount);
  for (int i = 1; i <= kElementCount; ++i) {
    if (actual.get()[i - 1] != 0.5F * static_cast<float>(i * (i + 1) + 1)) return "wrong result";
  }
  return "correct result";
}

/// Loads a scan, applies z-score normalization, and center-crops or mirror-pads it to `shape`.
Sample load_patch(const Path& image_path, const Path& label_path, Shape shape) {
  const Device cpu_device("cpu");
  Sample sample = to_sample(cpu_device, read_scan(image_path, label_path), NormalizationMode::ZScore);
  const Shape source_shape = sample.shape;
  crop_or_pad(cpu_device, sample,
              {(source_shape.d - shape.d) / 2, (source_shape.h - shape.h) / 2, (source_shape.w - shape.w) / 2}, shape,
              {BorderMode::Mirror}, {BorderMode::Mirror});
  return sample;
}

std::int64_t find_max_kernel_statistic(const emulator::Statistics& statistics,
                                       std::int64_t emulator::KernelStatistics::* field,
                                       const std::string& kernel_name = "") {
  std::int64_t max_value = 0;
  for (const auto& [signature, kernel_statistics] : statistics.kernels) {
    if (kernel_name.empty() || kernel_statistics.name == kernel_name)
      max_value = std::max(max_value, kernel_statistics.*field);
  }
  return max_value;
}

}  // namespace

class EmulatorTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void test_emulator_detects_injected_kernel_bugs() {
    for (const auto& [bug, expected_message] :
         {std::pair{Bug::MissingInitialization, "read of 4 bytes of uninitialized memory"},
          {Bug::Overrun, "write of 4 bytes outside every allocation"},
          {Bug::CapturedThis, "read of 4 bytes in host memory"},
          {Bug::MissingBarrier, "read of 4 bytes of uninitialized memory"},
          {Bug::DivergentBarrier, "divergent barrier: not reached by all threads"},
          {Bug::SharedMemoryOverrun, "read of 4 bytes outside every allocation"},
          {Bug::WrongLaneMapping, "wrong result"},
          {Bug::None, "correct result"}}) {
      const std::string actual_message = run_prefix_sum(bug);
      QVERIFY2(actual_message.find(expected_message) != std::string::npos, actual_message.c_str());
    }
  }

  void test_emulator_detects_launch_on_freed_memory() {
    const Device device("cuda");
    const Device queued_device = device.with_launch_queue();
    queued_device.run(
        kernels::AddGaussianNoise{{.shape = {1, 1, kElementCount}}, {device.allocate<float>(kElementCount).get()}, 1});
    QVERIFY_THROWS_EXCEPTION(std::runtime_error, queued_device.submit());
  }

  void test_emulator_detects_host_read_of_device_memory() {
    const Buffer<int> values = Device("cuda").upload<int>({1});
    const pid_t child_pid = fork();
    if (child_pid == 0) {
      const rlimit core_size_limit{};
      setrlimit(RLIMIT_CORE, &core_size_limit);
      std::ignore = signal(SIGSEGV, SIG_DFL);
      _exit(*values);
    }
    int wait_status = 0;
    waitpid(child_pid, &wait_status, 0);
    QVERIFY(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGSEGV);
  }

  void test_launch_queue_handles_uploads_exceeding_slab_capacity() {
    const Device queued_device = Device("cuda").with_launch_queue();
    constexpr int kTableSize = 50'001;
    const ChannelBuffer sum_buffer = ChannelBuffer::allocate(queued_device, {1, 1, kTableSize});
    queued_device.run(
        kernels::Identity{{queued_device.upload(std::vector(kTableSize, 0.0F)).get(), nullptr, sum_buffer.shape},
                          sum_buffer.as_output()});
    for (const float addend : {1.0F, 2.0F, 4.0F, 8.0F, 16.0F})
      queued_device.run(kernels::AddElementwise{sum_buffer, sum_buffer.as_output(),
                                                queued_device.upload(std::vector(kTableSize, addend)).get()});
    const Buffer<float> actual = queued_device.to_host(sum_buffer.voxels, kTableSize);
    QCOMPARE(std::count(actual.get(), actual.get() + kTableSize, 31.0F), kTableSize);
  }

  void test_config_operation_counts_are_bounded_data() {
    QTest::addColumn<QString>("config");
    QTest::addColumn<int>("max_launches_per_sample");
    QTest::newRow("Paper") << "smauglab-configs/transform_params_one-sequence-to-segment-them-all.json" << 22;
    QTest::newRow("PALETTE") << "smauglab-configs/transform_params_paper-palette-ours.json" << 38;
    QTest::newRow("SynthSeg") << "smauglab-configs/transform_params_paper-synthseg.json" << 26;
    QTest::newRow("heavy") << "heavy" << 28;
  }

  void test_config_operation_counts_are_bounded() {
    QFETCH(QString, config);
    QFETCH(int, max_launches_per_sample);
    constexpr int kBatchSize = 9;
    constexpr int kBatchCount = 3;
    REQUIRE_DATA(data_directory, "");
    const Sample sample = load_patch(data_directory / "volumes/spine-t2/image.nii.gz",
                                     data_directory / "volumes/spine-t2/cord.nii.gz", {40, 56, 40});
    const std::string config_source =
        config.contains(u'/') ? (data_directory / config.toStdString()).string() : config.toStdString();
    const Pipeline pipeline(load_config(ConfigText::find(config_source)));
    const Device device("cuda");
    const Batch batch = Batch::from_samples(Device(), std::vector(kBatchSize, sample)).to_device(device);
    emulator::reset_statistics();
    for (std::uint64_t step = 0; step < kBatchCount; ++step)
      std::ignore = run_batch(pipeline, device, batch, {0, step});
    const emulator::Statistics statistics = emulator::get_statistics();
    const std::int64_t longest_path_length =
        find_max_kernel_statistic(statistics, &emulator::KernelStatistics::max_path_length);
    qInfo("%s",
          fmt::format(
              "per batch: {} launches, {} uploads, {} allocations, {} synchronizations; longest path {}, summed {}",
              statistics.launch_count / kBatchCount, statistics.upload_count / kBatchCount,
              statistics.allocation_count / kBatchCount, statistics.synchronization_count, longest_path_length,
              statistics.total_path_length / kBatchCount)
              .c_str());
    QCOMPARE_LE(statistics.launch_count, max_launches_per_sample * kBatchSize * kBatchCount);
    QCOMPARE_LE(statistics.upload_count, kBatchSize * kBatchCount);
    QCOMPARE_LE(statistics.allocation_count, 15 * kBatchCount);
    QCOMPARE(statistics.synchronization_count, 0);
    QCOMPARE_LE(longest_path_length, 20'000);
  }

  void test_configs_match_cpu_on_real_scan() {
    REQUIRE_DATA(data_directory, "");
    const Sample sample = load_patch(data_directory / "volumes/vertebrae-t2/image.nii.gz",
                                     data_directory / "volumes/vertebrae-t2/parts.nii.gz", {33, 42, 45});
    for (const char* config_name : {"one-sequence-to-segment-them-all", "paper-palette-ours", "paper-synthseg"}) {
      const auto config = load_config(
          ConfigText::find(data_directory / fmt::format("smauglab-configs/transform_params_{}.json", config_name)));
      CheckResult result;
      compare_steps(Pipeline(config), Device("cuda"), sample, 4, result);
      QCOMPARE(result.failure_message, "");
      QCOMPARE(result.measured_error, 0.0);
    }
  }

  /// Checks an upper bound on the longest per-thread path, in basic blocks, of six cooperative kernels. Run on one
  /// thread, they execute 240,000, 1,300,000, 7,500, 10,000, 7,300 and 16,000 basic blocks on this scan.
  void test_cooperative_kernel_path_lengths_are_bounded() {
    REQUIRE_DATA(data_directory, "cross-contrast/ms-lesion/FLAIR");
    const Sample sample = load_patch(data_directory / "imagesTr/ms_19_0000.nii.gz",
                                     data_directory / "labelsTr/ms_19.nii.gz", {128, 128, 128});
    const Json transforms = Json::parse(R"({
      "RandomSynthSegGPU": {"p": 1, "em_label_completion": true},
      "RandomPaletteGPU": {"p": 1, "skip_parcellation_prob": 0},
      "PercentileNormalizationGPU": {"p": 1},
      "RandomGammaGPU": {"p": 1, "in_seg": 1, "seg_unit": "component"}})");
    const Device device("cuda");
    const Batch batch = Batch::from_samples(Device(), {sample}).to_device(device);
    emulator::reset_statistics();
    for (const auto& [transform_name, transform_params] : transforms.items())
      std::ignore =
          run_batch(Pipeline(make_config({{"GPU", {{transform_name, transform_params}}}})), device, batch, {});
    const emulator::Statistics statistics = emulator::get_statistics();
    for (const auto& [kernel_name, max_path_length] : {std::pair{"SplitByMixture", 2'400},
                                                       {"KMeans", 13'000},
                                                       {"VoronoiPartition", 750},
                                                       {"ComputeQuantiles", 1'000},
                                                       {"run_radix_pass", 730},
                                                       {"LabelConnectedComponents", 1'600}}) {
      const std::int64_t path_length =
          find_max_kernel_statistic(statistics, &emulator::KernelStatistics::max_path_length, kernel_name);
      qInfo("%s", fmt::format("{}: longest path {}", kernel_name, path_length).c_str());
      QCOMPARE_GT(path_length, 0);
      QCOMPARE_LE(path_length, max_path_length);
    }
    // Each of the 512 thread blocks performs one atomic add on each of the 8 histogram bins or 5 region sums in a
    // memory sector. The limit of 10 atomics per block includes a margin for cache misses.
    const std::int64_t atomic_count =
        find_max_kernel_statistic(statistics, &emulator::KernelStatistics::max_atomics_per_sector);
    qInfo("%s", fmt::format("atomics on one sector: {}", atomic_count).c_str());
    QCOMPARE_LE(atomic_count, 512 * 10);
  }
};

QTEST_GUILESS_MAIN(EmulatorTest)
#include "emulator_test.moc"
