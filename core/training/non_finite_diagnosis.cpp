#include "base/text.h"
#include "runs/non_finite_step_record.h"
#include "training/run_training.h"
#include "training/train_step.h"

namespace augscope {
namespace {

std::ptrdiff_t count_non_finite_voxels(const Device& device, const Sample& sample) {
  std::ptrdiff_t non_finite_count = 0;
  for (const ChannelBuffer& channel : sample.channels) {
    const Buffer<float> values = device.to_host(channel.voxels, sample.shape.size());
    non_finite_count += std::count_if(values.get(), values.get() + sample.shape.size(),
                                      [](float value) { return !std::isfinite(value); });
  }
  return non_finite_count;
}

/// Returns a description of the stage that made the network input non-finite, or an empty string if the input is
/// finite. Applies the CPU section to `sample` in place, as BatchLoader does.
std::string find_non_finite_transform(const Trace& trace, const Device& device, Sample& sample) {
  const Device host_device("cpu", 1);
  std::string location_description =
      count_non_finite_voxels(host_device, sample) > 0 ? "the preprocessed case, before any transform" : "";
  const auto apply_steps = [&](std::size_t begin_index, std::size_t end_index, const Device& step_device,
                               Sample& current_sample) {
    for (std::size_t step_index = begin_index; step_index < end_index; ++step_index) {
      trace.apply(step_index, step_device, current_sample);
      const std::ptrdiff_t non_finite_count = count_non_finite_voxels(step_device, current_sample);
      if (non_finite_count == 0) location_description.clear();
      if (non_finite_count > 0 && location_description.empty())
        location_description =
            fmt::format("the transform {} ({} voxels), with sampled parameters {}", trace.steps[step_index].get_name(),
                        non_finite_count, dump_json(trace.steps[step_index].sampled_transform.parameters));
    }
  };
  apply_steps(0, trace.gpu_begin_index, host_device, sample);
  Sample device_sample = sample.to_device(device);
  apply_steps(trace.gpu_begin_index, trace.steps.size(), device, device_sample);
  return location_description;
}

bool is_finite_tensor(const Tensor& values) { return !values.defined() || values.isfinite().all().item<bool>(); }

std::string find_non_finite_layer(TrainStep& train_step, const Batch& batch, SampleKey first_key) {
  for (const ParameterStore::ParameterEntry& entry : train_step.get_parameters().get_entries()) {
    if (!is_finite_tensor(entry.value)) return "the weights " + entry.state_dict_keys[0];
  }
  std::string layer_description;
  double max_magnitude = 0;
  const TrainStep::ForwardOutputs outputs =
      train_step.forward(batch, first_key, [&](const std::string& layer_name, const Tensor& output) {
        if (!layer_description.empty()) return;
        if (!is_finite_tensor(output))
          layer_description =
              fmt::format("the layer {}{}", layer_name,
                          max_magnitude > 0 ? fmt::format(", whose input reaches {}", format_number(max_magnitude))
                                            : ", where the selected precision overflows");
        max_magnitude = output.abs().max().item<double>();
      });
  if (!layer_description.empty()) return layer_description;
  if (!is_finite_tensor(outputs.reference_image)) return "the consistency loss's reference image";
  if (!is_finite_tensor(outputs.reference_logits))
    return "the network's output for the consistency loss's reference image";
  for (const TrainStep::ComputedLossTerm& term : outputs.loss_terms | std::views::drop(1)) {
    if (!is_finite_tensor(term.value)) return fmt::format("the {} term", term.name);
  }
  if (!is_finite_tensor(outputs.total_loss)) return "the supervised loss";
  train_step.get_optimizer().backward(outputs.total_loss, {});
  for (const ParameterStore::ParameterEntry& entry : train_step.get_parameters().get_entries() | std::views::reverse) {
    if (!is_finite_tensor(entry.value.grad())) return "the gradient of " + entry.state_dict_keys[0];
  }
  return "";
}

}  // namespace

std::string diagnose_non_finite_step(const Path& directory, const Device& device) {
  const NonFiniteStepRecord record = NonFiniteStepRecord::open(directory);
  const RunDirectory& run_directory = record.run_directory;
  const Plans plans =
      Plans::read(run_directory.get_model_directory() / "plans.json", run_directory.read_record().configuration_name);
  const Pipeline pipeline(run_directory.load_trained_config());
  const std::string header_line =
      fmt::format("Seed {}, step {}, verdict {}.\n", record.seed, record.step, record.cause);
  std::vector<Sample> samples;
  for (int sample_index = 0; sample_index < std::ssize(record.case_ids); ++sample_index) {
    Sample& sample = samples.emplace_back(record.load_patch(sample_index));
    const Trace trace = pipeline.sample_trace({record.seed, record.step, sample_index}, plans.patch_size,
                                              static_cast<int>(sample.channels.size()), sample.anatomy);
    if (const std::string location_description = find_non_finite_transform(trace, device, sample);
        !location_description.empty())
      return fmt::format("{}The first non-finite value of sample {} (case {}) appears in {}.", header_line,
                         sample_index, record.case_ids[sample_index], location_description);
  }
  configure_torch(device, true);
  TrainStep train_step(plans, LabelScheme::from_file(run_directory.get_model_directory() / "dataset.json"), pipeline,
                       {static_cast<int>(samples.size()), device, parse_precision(record.precision_name, device), {}});
  with_error_context(record.get_weights_path(),
                     [&] { train_step.get_parameters().load(TorchFile(record.get_weights_path())); });
  const std::string location_description = find_non_finite_layer(
      train_step, Batch::from_samples(Device(), samples).to_device(device), {record.seed, record.step, 0});
  return header_line +
         (location_description.empty()
              ? fmt::format("All values of this step are finite on {}. Rerun with the --device used for training.",
                            device.get_name())
              : fmt::format("The input batch (cases {}) is finite. The first non-finite value appears in {}.",
                            join(record.case_ids), location_description));
}

}  // namespace augscope
