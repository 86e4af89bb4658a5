// Tests that the self-test's comparisons detect injected errors.
#include "selftest/selftest.h"

#include <cmath>
#include <numeric>

#include "support/qt.h"

using namespace augscope;
using namespace augscope::testing;

namespace {

constexpr Shape kShape{10, 20, 30};
/// The first voxel of label 1, which borders label 0.
constexpr int kBoundaryIndex = 3000;

using VoxelEdit = std::function<void(HostVoxels&)>;

/// Returns three channels with a ramp from 1 to 18,000, and labels that are 0 in the first half and 1 in the second.
HostVoxels make_ramp_voxels() {
  HostVoxels voxels{std::vector<float>(3 * kShape.size()), std::vector<Label>(kShape.size())};
  std::iota(voxels.image.begin(), voxels.image.end(), 1.0F);
  std::fill(voxels.labels.begin() + kBoundaryIndex, voxels.labels.end(), 1);
  return voxels;
}

/// Returns the names of the Agreement values under which the comparison accepts the error that `inject_error` makes.
std::string list_accepting_agreements(const VoxelEdit& inject_error) {
  HostVoxels actual = make_ramp_voxels();
  inject_error(actual);
  std::string names;
  for (const auto& [agreement, name] : {std::pair{Agreement::Bitwise, "bitwise "},
                                        {Agreement::Rounded, "rounded "},
                                        {Agreement::Thresholded, "thresholded"}}) {
    CheckResult result;
    compare_voxels(make_ramp_voxels(), actual, kShape, agreement, result);
    if (result.has_passed()) names += name;
  }
  return names;
}

/// Returns a pipeline whose only transform ends with `inject_error` if it runs on more than one thread.
Pipeline make_thread_dependent_pipeline(const VoxelEdit& inject_error) {
  Config config = *make_config({{"GPU", {{"RandomGammaGPU", {{"p", 1}}}}}});
  auto& sample_parameters = config.transforms[0].transform.sample_parameters;
  sample_parameters = [inject_error, sample_original = sample_parameters](const SamplingContext& sampling_context) {
    SampledTransform sampled_transform = sample_original(sampling_context);
    sampled_transform.apply = [inject_error, apply_original = sampled_transform.apply](ApplyContext& context) {
      apply_original(context);
      HostVoxels voxels = HostVoxels::download(context.device, context.sample);
      if (context.device.get_thread_count() > 1) inject_error(voxels);
      context.sample.channels = {{kShape, context.device.upload(voxels.image), nullptr}};
      context.sample.labels.voxels = context.device.upload(voxels.labels);
    };
    return sampled_transform;
  };
  return Pipeline(std::make_shared<const Config>(std::move(config)));
}

void keep_voxels(HostVoxels& /*voxels*/) {}
void change_last_bit(HostVoxels& voxels) { voxels.image[7] = std::nextafter(voxels.image[7], kInfinity); }

}  // namespace

class SelftestTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void test_comparison_accepts_equal_voxels() {
    QCOMPARE(list_accepting_agreements(keep_voxels), "bitwise rounded thresholded");
  }

  void test_bitwise_comparison_rejects_one_changed_bit() {
    QCOMPARE(list_accepting_agreements(change_last_bit), "rounded thresholded");
  }

  void test_only_thresholded_comparison_accepts_one_reassigned_voxel() {
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { voxels.image[7] += 2; }), "thresholded");
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { voxels.labels[kBoundaryIndex] = 0; }), "thresholded");
  }

  void test_every_comparison_rejects_one_impossible_voxel() {
    for (const float value : {kNaN, kInfinity, -5.0F, 1e6F})
      QCOMPARE(list_accepting_agreements([=](HostVoxels& voxels) { voxels.image.back() = value; }), "");
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { voxels.labels[0] = 1; }), "");
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { voxels.labels[kBoundaryIndex] = 2; }), "");
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { voxels.labels.clear(); }), "");
  }

  /// Seven voxels are 0.12 % of one channel, and 0.04 % of the image.
  void test_differing_fraction_is_per_channel() {
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { std::fill_n(voxels.image.begin(), 7, 100); }), "");
    QCOMPARE(list_accepting_agreements([](HostVoxels& voxels) { std::fill_n(&voxels.labels[kBoundaryIndex], 7, 0); }),
             "");
  }

  void test_thresholded_step_does_not_hide_error_of_other_step() {
    HostVoxels actual = make_ramp_voxels();
    actual.image[7] += 2;
    CheckResult result;
    compare_voxels(make_ramp_voxels(), actual, kShape, Agreement::Rounded, result);
    compare_voxels(make_ramp_voxels(), make_ramp_voxels(), kShape, Agreement::Thresholded, result);
    QVERIFY(!result.has_passed());
  }

  void test_thread_comparison_detects_injected_errors() {
    const Device device("cpu", 2);
    const auto has_passed = [&](const VoxelEdit& inject_error) {
      CheckResult result;
      compare_steps(make_thread_dependent_pipeline(inject_error), device, make_phantom_sample(device, kShape), 1,
                    result);
      return result.has_passed();
    };
    QVERIFY(has_passed(keep_voxels));
    QVERIFY(!has_passed(change_last_bit));
    QVERIFY(!has_passed([](HostVoxels& voxels) { voxels.image[7] = kNaN; }));
    QVERIFY(!has_passed([](HostVoxels& voxels) { ++voxels.labels[7]; }));
  }
};

QTEST_APPLESS_MAIN(SelftestTest)
#include "selftest_test.moc"
