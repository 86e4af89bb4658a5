#include "training/train_step.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <ranges>

#include "base/text.h"

namespace augscope {

TrainStep::TrainStep(const Plans& plans, const LabelScheme& scheme, const Pipeline& pipeline, Options options)
    : pipeline_(pipeline),
      options_(std::move(options)),
      output_count_(scheme.get_output_count()),
      network_(plans, scheme.get_output_count(), options_.device, options_.precision),
      losses_(scheme, plans.batch_dice, options_.global_batch_size, options_.process_group, options_.device),
      loss_terms_(list_loss_terms(pipeline.get_config())),
      optimizer_(network_.get_parameters(), options_.device, options_.precision == at::kHalf) {}

TrainStep::ForwardOutputs TrainStep::forward(const Batch& input_batch, SampleKey first_key,
                                             const Network::ForwardHook& hook) const {
  const Device& device = options_.device;
  const ConsistencySettings& consistency_settings = pipeline_.get_config().consistency;
  ForwardOutputs outputs;
  Batch batch = input_batch;
  if (consistency_settings.enabled) {
    batch = run_batch(pipeline_, device, batch, first_key, {.include_gpu_remainder = false});
    outputs.reference_image = view_image_tensor(batch, device);
    // Run the reference pass first, so that, if detached, it frees its activations before the augmented pass allocates.
    const at::AutoGradMode grad_mode(!consistency_settings.detach_reference && consistency_settings.weight > 0);
    outputs.reference_logits = network_.forward(outputs.reference_image, 1)[0];
  }
  batch = run_batch(pipeline_, device, batch, first_key, {.include_shared_geometry = !consistency_settings.enabled});
  outputs.image = view_image_tensor(batch, device);
  outputs.labels = view_label_tensor(batch, device);
  outputs.head_logits = network_.forward(outputs.image, network_.get_supervised_head_count(), hook);
  const LossInputs inputs{losses_,        pipeline_.get_config(),  device, batch, outputs.head_logits,
                          outputs.labels, outputs.reference_logits};
  for (const LossTerm& term : loss_terms_) {
    if (!term.is_enabled) continue;
    const at::AutoGradMode grad_mode(term.weight > 0);
    const Tensor value = term.compute_value(inputs);
    outputs.loss_terms.push_back({term.name, term.weight, value});
    // The first term has weight 1, so it needs no multiplication kernel.
    if (term.weight > 0)
      outputs.total_loss = outputs.total_loss.defined() ? outputs.total_loss + term.weight * value : value;
  }
  return outputs;
}

TrainStep::PendingStep TrainStep::compute_gradients(const Batch& input_batch, SampleKey first_key) {
  ForwardOutputs outputs = forward(input_batch, first_key);
  std::vector<Tensor> losses{outputs.total_loss.detach()};
  for (const ComputedLossTerm& term : outputs.loss_terms) losses.push_back(term.value.detach());
  // Release `outputs`, so that the backward pass frees the logits immediately after using them.
  const Tensor total_loss = std::exchange(outputs, {}).total_loss;
  optimizer_.backward(total_loss, options_.process_group);
  return {input_batch, first_key, at::stack(losses)};
}

void TrainStep::apply_update(PendingStep& pending_step, double learning_rate) {
  const Tensor has_failed = optimizer_.update_parameters(pending_step.losses[0], learning_rate);
  pending_step.wait_for_results =
      options_.process_group.start_download(options_.device, at::cat({pending_step.losses, has_failed.view({1})}));
}

StepResult TrainStep::read_result(const PendingStep& pending_step) const {
  const std::vector<float> values = pending_step.wait_for_results();
  StepResult result{values[0]};
  for (const LossTerm& term : loss_terms_) {
    if (term.is_enabled) result.loss_terms.push_back({term.name, values[1 + result.loss_terms.size()]});
  }
  if (values.back() != 0) classify_non_finite_step(forward(pending_step.input_batch, pending_step.first_key), result);
  return result;
}

void TrainStep::classify_non_finite_step(const ForwardOutputs& outputs, StepResult& result) const {
  const auto make_non_finite_mask = [](const Tensor& values) { return values.isfinite().logical_not(); };
  const Tensor non_finite_input_counts = make_non_finite_mask(outputs.image).flatten(1).sum(1);
  const std::vector<double> diagnostic_counts = options_.process_group.all_reduce_sum(to_host_vector(at::stack(
      {(non_finite_input_counts > 0).sum(), non_finite_input_counts.sum(),
       make_non_finite_mask(outputs.head_logits[0].narrow(1, 0, output_count_)).sum(), (outputs.labels > 0).sum()})));
  const auto get_count = [&](int index) { return std::llround(diagnostic_counts[index]); };
  const auto auxiliary_terms = result.loss_terms | std::views::drop(1);
  if (diagnostic_counts[0] > 0) {
    result.non_finite_cause = "augmentation";
    result.diagnostic_text = fmt::format("nonfinite_samples={} nonfinite_voxels={} ", get_count(0), get_count(1));
  } else if (diagnostic_counts[2] > 0) {
    result.non_finite_cause = "network";
    result.diagnostic_text =
        fmt::format("output_nonfinite={} weights_nonfinite={} ", get_count(2),
                    make_non_finite_mask(network_.get_parameters().get_flat_tensor()).sum().item<std::int64_t>());
  } else {
    const auto non_finite_term =
        std::ranges::find_if(auxiliary_terms, [](const LossTermValue& term) { return !std::isfinite(term.value); });
    result.non_finite_cause = non_finite_term != auxiliary_terms.end() ? non_finite_term->name : "loss";
    result.diagnostic_text = std::isfinite(result.loss) ? "gradient=nonfinite " : "";
  }
  for (const LossTermValue& term : auxiliary_terms)
    result.diagnostic_text += fmt::format("{}={:g} ", term.name, term.value);
  result.diagnostic_text += fmt::format("target_fg_voxels={}", get_count(3));
}

Tensor TrainStep::validate_batch(const Batch& input_batch) const {
  const at::NoGradGuard no_grad_guard;
  const Tensor labels = view_label_tensor(input_batch, options_.device);
  const std::vector<Tensor> head_logits =
      network_.forward(view_image_tensor(input_batch, options_.device), network_.get_supervised_head_count());
  const Tensor loss = losses_.compute_supervised_loss(head_logits, labels);
  return at::cat({loss.to(at::kDouble).view({1}), losses_.compute_overlap_counts(head_logits[0], labels).flatten()});
}

}  // namespace augscope
