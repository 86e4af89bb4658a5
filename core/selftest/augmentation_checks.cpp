#include <algorithm>
#include <set>

#include "base/progress.h"
#include "ops/geometry.h"
#include "pipeline/presets.h"
#include "selftest/selftest.h"

namespace augscope {
namespace {

constexpr int kChannelCount = 3;

/// A config in which no transform amplifies a differing voxel, so that a complete batch can be compared with the CPU
/// result.
constexpr const char* kContinuousPipelineConfig = R"({
  "GPU": {"RandomAffineGPU": {"p": 0.5}, "RandomInverseGPU": {"p": 0.5}, "RandomContrastGPU": {"p": 0.5},
          "RandomGaussianBlurGPU": {"p": 0.5}},
  "pipeline": {"retain_stats": {"stats": ["mean", "std"]}}})";

/// Configs whose kernels depend on `pipeline` keys or on a second transform, keyed by check name.
constexpr const char* kCombinedCaseConfigs = R"({
  "RandomFlipTransformGPU with label_pairs": {
    "GPU": {"RandomFlipTransformGPU": {"p": 1, "flip_axis": ["LR"]}}, "pipeline": {"label_pairs": [[1, 2]]}},
  "RandomCropTransformGPU before a physical affine": {
    "GPU": {"RandomCropTransformGPU": {"p": 1, "crop": [0.5, 0.8]}, "RandomAffineGPU": {"p": 1, "space": "physical"}},
    "pipeline": {"order": "config"}}})";

/// Returns whether `step` assigns voxels to bins, clusters or nearest neighbors by comparing computed values.
bool has_threshold(const TraceStep& step) {
  static const std::set<std::string> kThresholdingTransforms{
      "HistogramEqualTransform",        "PaletteSynthesisGPU", "RandomAffineGPU",        "RandomFOVExtensionGPU",
      "RandomHistogramEqualizationGPU", "RandomPaletteGPU",    "SpatialCustomTransform", "SpatialTransform"};
  // The trace of a transform has the key background_classes if the transform fits a Gaussian mixture.
  return kThresholdingTransforms.contains(step.get_name()) ||
         step.sampled_transform.parameters.dump().find("background_classes") != std::string::npos;
}

Agreement select_agreement(const Device& device, bool is_thresholded) {
  return !device.is_cuda() ? Agreement::Bitwise : is_thresholded ? Agreement::Thresholded : Agreement::Rounded;
}

/// Applies step `step_index` to a copy of the host sample `input` on `device`, and adds the duration to `elapsed_ms`.
Sample apply_timed_step(const Trace& trace, std::size_t step_index, const Device& device, const Sample& input,
                        double& elapsed_ms) {
  Sample sample = input.to_device(device);
  sample.invalidate_caches();
  device.synchronize();
  const Stopwatch stopwatch;
  trace.apply(step_index, device, sample);
  device.synchronize();
  elapsed_ms += 1000 * stopwatch.get_elapsed_seconds();
  return sample;
}

Sample make_training_patch(Shape shape) {
  const Device cpu_device;
  Sample patch = make_phantom_sample(cpu_device, shape, kChannelCount);
  // The label -1 marks a slice outside the scan.
  crop_or_pad(cpu_device, patch, {shape.d > 1 ? 1 : 0, 0, 0}, shape, {}, {BorderMode::Fill, -1.0});
  patch.masked_channels = {0};
  return patch;
}

Batch make_phantom_batch(const Device& device, Shape shape) {
  return Batch::from_samples(device, {make_phantom_sample(device, shape), make_phantom_sample(device, shape, 1, 1)});
}

Batch run_timed_batch(const Pipeline& pipeline, const Device& device, const Batch& input, SampleKey first_key,
                      double& elapsed_ms) {
  const Stopwatch stopwatch;
  Batch output = run_batch(pipeline, device, input, first_key);
  device.synchronize();
  elapsed_ms = 1000 * stopwatch.get_elapsed_seconds();
  return output;
}

/// Checks that run_batch(), which queues kernel launches, reuses scratch memory and writes directly into its output
/// buffers, is bit-identical to per-sample execution.
void compare_batches(const Pipeline& pipeline, const Device& device, Shape shape, bool is_continuous,
                     CheckResult& result) {
  const Device cpu_device("cpu", 1);
  const Batch cpu_input = make_phantom_batch(cpu_device, shape);
  const Batch input = cpu_input.to_device(device);
  for (std::uint64_t step = 0; step < 3; ++step) {
    const Batch cpu_output = run_timed_batch(pipeline, cpu_device, cpu_input, {1, step}, result.cpu_ms);
    const Batch output = run_timed_batch(pipeline, device, input, {1, step}, result.device_ms);
    for (int sample_index = 0; sample_index < input.size; ++sample_index) {
      const HostVoxels actual = HostVoxels::download(device, output.get_sample(sample_index));
      Sample single_sample = input.get_sample(sample_index);
      const Trace trace = pipeline.sample_trace({1, step, sample_index}, shape, 1, single_sample.anatomy);
      trace.apply(trace.gpu_begin_index, trace.steps.size(), device, single_sample);
      if (actual != HostVoxels::download(device, single_sample))
        result.failure_message = "the batched output differs from the per-sample output";
      if (is_continuous || !device.is_cuda())
        compare_voxels(HostVoxels::download(cpu_device, cpu_output.get_sample(sample_index)), actual, shape,
                       select_agreement(device, true), result);
    }
  }
}

}  // namespace

void compare_steps(const Pipeline& pipeline, const Device& device, const Sample& input, int run_count,
                   CheckResult& result) {
  const Device cpu_device("cpu", 1);
  for (int run_index = 0; run_index < run_count; ++run_index) {
    const Trace trace = pipeline.sample_trace({1, static_cast<std::uint64_t>(run_index)}, input.shape,
                                              static_cast<int>(input.channels.size()), input.anatomy);
    Sample sample = input;
    for (std::size_t step_index = 0; step_index < trace.steps.size(); ++step_index) {
      if (!trace.steps[step_index].is_applied) continue;
      double warm_up_ms = 0;
      const HostVoxels actual =
          HostVoxels::download(device, apply_timed_step(trace, step_index, device, sample, warm_up_ms));
      if (actual != HostVoxels::download(device, apply_timed_step(trace, step_index, device, sample, result.device_ms)))
        result.failure_message = "two runs with the same input are not bit-identical";
      sample = apply_timed_step(trace, step_index, cpu_device, sample, result.cpu_ms);
      compare_voxels(HostVoxels::download(cpu_device, sample), actual, sample.shape,
                     select_agreement(device, has_threshold(trace.steps[step_index])), result);
    }
  }
  result.cpu_ms /= run_count;
  result.device_ms /= run_count;
}

std::vector<Check> list_augmentation_checks(const Device& device, Shape shape, const Path& scratch_directory) {
  std::vector<Check> checks;
  const auto add_transform_check = [&](const std::string& name, const Json& config) {
    checks.push_back({"transform", name, [=](CheckResult& result) {
                        compare_steps(Pipeline(load_config({"selftest", config.dump(), {}})), device,
                                      make_training_patch(shape), 2, result);
                      }});
  };
  for (const TransformCase& transform_case : list_transform_cases(scratch_directory))
    add_transform_check(transform_case.title, transform_case.config);
  const Json combined_configs = Json::parse(kCombinedCaseConfigs);
  for (const auto& [name, config] : combined_configs.items()) add_transform_check(name, config);
  for (const std::string& preset_name : list_preset_names()) {
    checks.push_back({"batch", preset_name, [=](CheckResult& result) {
                        compare_batches(Pipeline(load_config(
                                            ConfigText{preset_name, std::string(get_presets().at(preset_name)), {}})),
                                        device, shape, false, result);
                      }});
  }
  checks.push_back({"batch", "chain with retain_stats", [=](CheckResult& result) {
                      compare_batches(Pipeline(load_config({"selftest", kContinuousPipelineConfig, {}})), device, shape,
                                      true, result);
                    }});
  return checks;
}

}  // namespace augscope
