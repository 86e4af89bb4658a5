#include <ATen/TensorOperators.h>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "compute/cuda_runtime.h"
#include "datasets/planning/planner.h"
#include "inference/model.h"
#include "selftest/selftest.h"
#include "training/train_step.h"

namespace augscope {
namespace {

constexpr Shape kSelftestPatchShape{16, 32, 24};
constexpr Shape kScanShape{20, 37, 23};
constexpr Shape kResampledShape{29, 31, 40};

/// A floating-point precision and its tolerances relative to float32 on the CPU. The tolerances are derived from the
/// unit roundoff propagated through 14 layers.
struct PrecisionCase {
  const char* name;
  double update_tolerance;
  double loss_tolerance;
  double label_tolerance;
};

constexpr std::array<PrecisionCase, 3> kPrecisionCases{
    {{"float32", 5e-3, 1e-4, 1e-3}, {"float16", 0.1, 2e-3, 1e-2}, {"bfloat16", 0.3, 2e-2, 5e-2}}};

struct NetworkCase {
  const char* name;
  const char* plans_name;
  const char* dataset_json;
};

constexpr std::array<NetworkCase, 2> kNetworkCases{
    {{"plain U-Net", "nnUNetPlans",
      R"({"channel_names": {"0": "MRI"}, "labels": {"background": 0, "a": 1, "b": 2, "c": 3, "d": 4, "e": 5}})"},
     {"residual U-Net with regions", "nnUNetResEncUNetMPlans",
      R"({"channel_names": {"0": "MRI"}, "regions_class_order": [1, 3, 5],
          "labels": {"background": 0, "all": [1, 2, 3, 4, 5], "canal": [3, 4], "aorta": 5}})"}}};

constexpr const char* kTrainingConfig = R"({
  "GPU": {"RandomFlipTransformGPU": {"p": 1}, "RandomGammaGPU": {"p": 1},
          "RandomCropTransformGPU": {"p": 1, "crop": [0.7, 0.9]}},
  "loss": {"consistency": {"enabled": true}}})";

/// Returns nnU-Net plans for kSelftestPatchShape, with reduced feature counts.
Plans make_reduced_width_plans(const NetworkCase& network_case) {
  const Json fingerprint{
      {"spacings", Json::array({Vector{1, 1, 1}})},
      {"shapes_after_crop", Json::array({Index3{kSelftestPatchShape.d, kSelftestPatchShape.h, kSelftestPatchShape.w}})},
      {"median_relative_size_after_cropping", 1},
      {"foreground_intensity_properties_per_channel", Json::object()}};
  Plans plans = Plans::from_json(make_plans(network_case.plans_name, "Dataset000_Selftest",
                                            Json::parse(network_case.dataset_json), fingerprint, "SimpleITKIO"));
  for (int feature_count = 0; Architecture::Level& level : plans.architecture.levels)
    level.feature_count = feature_count += 8;
  return plans;
}

struct TrainingStepMeasurement {
  double loss;
  Tensor weight_update;
};

TrainingStepMeasurement run_training_step(const NetworkCase& network_case, const Device& device,
                                          const std::string& precision_name, double& elapsed_ms) {
  configure_torch(device, true);
  const Pipeline pipeline(load_config({"selftest", kTrainingConfig, {}}));
  const Plans plans = make_reduced_width_plans(network_case);
  TrainStep train_step(plans, LabelScheme::from_json(Json::parse(network_case.dataset_json)), pipeline,
                       {2, device, parse_precision(precision_name, device), {}});
  train_step.get_parameters().initialize(1);
  const Device cpu_device;
  const Batch batch = Batch::from_samples(cpu_device, {make_phantom_sample(cpu_device, plans.patch_size),
                                                       make_phantom_sample(cpu_device, plans.patch_size, 1, 1)})
                          .to_device(device);
  const Tensor initial_weights = train_step.get_parameters().get_flat_tensor().clone();
  std::ignore = train_step.compute_gradients(batch, {});  // An untimed warm-up step that loads the libraries.
  constexpr int kMaxAttemptCount = 16;
  // With float16, steps are skipped until the loss scale is low enough to avoid overflow.
  for (int attempt_index = 0; attempt_index < kMaxAttemptCount; ++attempt_index) {
    device.synchronize();
    const Stopwatch stopwatch;
    TrainStep::PendingStep pending_step = train_step.compute_gradients(batch, {});
    train_step.apply_update(pending_step, 0.01);
    const StepResult result = train_step.read_result(pending_step);
    elapsed_ms = 1000 * stopwatch.get_elapsed_seconds();
    if (!result.non_finite_cause.empty())
      throw EnvironmentError(fmt::format("non-finite loss with verdict {}", result.non_finite_cause));
    const Tensor weight_update = (train_step.get_parameters().get_flat_tensor() - initial_weights).cpu();
    if (weight_update.any().item<bool>()) return {result.loss, weight_update};
  }
  throw EnvironmentError(fmt::format("no weight changed in {} steps", kMaxAttemptCount));
}

void compare_training_step(const NetworkCase& network_case, const Device& device, const PrecisionCase& precision_case,
                           CheckResult& result) {
  const TrainingStepMeasurement expected = run_training_step(network_case, Device("cpu", 1), "float32", result.cpu_ms);
  const TrainingStepMeasurement actual = run_training_step(network_case, device, precision_case.name, result.device_ms);
  result.measured_error =
      ((actual.weight_update - expected.weight_update).norm() / expected.weight_update.norm()).item<double>();
  result.tolerance = precision_case.update_tolerance;
  if (!(std::abs(actual.loss - expected.loss) <= precision_case.loss_tolerance))
    result.failure_message = fmt::format("loss {:g} differs from the CPU loss {:g} by more than {:g}", actual.loss,
                                         expected.loss, precision_case.loss_tolerance);
}

Labels run_prediction(const NetworkCase& network_case, const Device& device, const std::string& precision_name,
                      double& elapsed_ms) {
  configure_torch(device, true);
  const Plans plans = make_reduced_width_plans(network_case);
  const LabelScheme label_scheme = LabelScheme::from_json(Json::parse(network_case.dataset_json));
  const auto network = std::make_shared<Network>(plans, label_scheme.get_output_count(), device,
                                                 parse_precision(precision_name, device));
  network->get_parameters().initialize(1);
  const Model model(plans, label_scheme, network, {2}, device);
  const Sample phantom_sample = make_phantom_sample(Device(), kScanShape);
  const Stopwatch stopwatch;
  Labels labels =
      model.predict_labels(phantom_sample, VolumeResizer(kScanShape, kResampledShape, {1, 1, 1}, {1, 1, 1}, {}), [] {});
  elapsed_ms = 1000 * stopwatch.get_elapsed_seconds();
  return labels;
}

void compare_prediction(const NetworkCase& network_case, const Device& device, const PrecisionCase& precision_case,
                        CheckResult& result) {
  const Labels expected = run_prediction(network_case, Device("cpu", 1), "float32", result.cpu_ms);
  const Labels actual = run_prediction(network_case, device, precision_case.name, result.device_ms);
  for (std::ptrdiff_t i = 0; i < kResampledShape.size(); ++i)
    result.measured_error += actual.voxels.get()[i] != expected.voxels.get()[i] ? 1 : 0;
  result.measured_error /= static_cast<double>(kResampledShape.size());
  result.tolerance = precision_case.label_tolerance;
}

}  // namespace

std::vector<Check> list_network_checks(const Device& device) {
  // bfloat16 needs compute capability 8.0.
  const int precision_count = !device.is_cuda() ? 1 : device.get_gpu_properties().compute_capability < 80 ? 2 : 3;
  std::vector<Check> checks;
  for (const NetworkCase& network_case : kNetworkCases) {
    for (const PrecisionCase& precision_case : kPrecisionCases | std::views::take(precision_count)) {
      const std::string check_name = fmt::format("{}, {}", network_case.name, precision_case.name);
      checks.push_back(
          {"training", check_name, std::bind_front(compare_training_step, network_case, device, precision_case)});
      checks.push_back(
          {"prediction", check_name, std::bind_front(compare_prediction, network_case, device, precision_case)});
    }
  }
  return checks;
}

}  // namespace augscope
