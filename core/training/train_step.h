// One training or validation step: the pipeline's GPU section, the forward pass, the losses and the parameter update.
#pragma once

#include "nn/network.h"
#include "runs/training_history.h"
#include "training/loss_terms.h"
#include "training/optimizer.h"

namespace augscope {

struct StepResult {
  double loss = 0;
  LossTermValues loss_terms;     ///< The enabled terms, starting with the supervised loss.
  std::string non_finite_cause;  ///< Source of the non-finite value that skipped the update; empty for a finite step.
  std::string diagnostic_text;   ///< Diagnostics for `non_finite_cause`, as key=value pairs.
};

class TrainStep {
 public:
  struct Options {
    int global_batch_size;  ///< Global batch size over all ranks.
    Device device;
    at::ScalarType precision = at::kFloat;
    ProcessGroup process_group;
  };
  struct ComputedLossTerm {
    std::string name;
    double weight;
    Tensor value;  ///< The term's value before multiplication by `weight`.
  };
  /// The tensors that a step computes before the backward pass.
  struct ForwardOutputs {
    Tensor image;            ///< The network input.
    Tensor reference_image;  ///< Output of the shared geometric stage; undefined without the consistency loss.
    Tensor labels;
    std::vector<Tensor> head_logits;
    Tensor reference_logits;
    std::vector<ComputedLossTerm> loss_terms;  ///< The enabled terms, starting with the supervised loss.

    Tensor total_loss;
  };

  /// A step that may still be executing on the device.
  struct PendingStep {
    Batch input_batch;
    SampleKey first_key;
    Tensor losses;  ///< The total loss, followed by the enabled terms.
    /// Blocks until the step completes, and returns `losses` followed by the optimizer's failure flag. apply_update()
    /// sets this member.
    std::function<std::vector<float>()> wait_for_results;

    [[nodiscard]] bool has_failed() const { return wait_for_results().back() != 0; }
  };

  /// `pipeline` must outlive this object.
  TrainStep(const Plans& plans, const LabelScheme& scheme, const Pipeline& pipeline, Options options);

  /// `input_batch` is this rank's local batch on the device, after the CPU section. `first_key` is the key of its first
  /// sample.
  [[nodiscard]] ForwardOutputs forward(const Batch& input_batch, SampleKey first_key,
                                       const Network::ForwardHook& hook = {}) const;

  /// A step consists of compute_gradients(), apply_update() and read_result(). Only read_result() synchronizes with the
  /// device, so call it after the next step's compute_gradients(). Call it before the next step's apply_update(),
  /// because classifying a non-finite step reruns the forward pass with unchanged weights.
  [[nodiscard]] PendingStep compute_gradients(const Batch& input_batch, SampleKey first_key);
  void apply_update(PendingStep& pending_step, double learning_rate);
  [[nodiscard]] StepResult read_result(const PendingStep& pending_step) const;

  /// Returns a 1D tensor that contains the supervised loss followed by the counts of Losses::compute_overlap_counts.
  /// Does not synchronize with the device.
  [[nodiscard]] Tensor validate_batch(const Batch& input_batch) const;

  [[nodiscard]] const Device& get_device() const { return options_.device; }
  [[nodiscard]] const std::vector<LossTerm>& get_loss_terms() const { return loss_terms_; }
  [[nodiscard]] ParameterStore& get_parameters() { return network_.get_parameters(); }
  [[nodiscard]] Optimizer& get_optimizer() { return optimizer_; }

 private:
  void classify_non_finite_step(const ForwardOutputs& outputs, StepResult& result) const;

  const Pipeline& pipeline_;
  Options options_;
  int output_count_;
  Network network_;
  Losses losses_;
  std::vector<LossTerm> loss_terms_;
  Optimizer optimizer_;
};

}  // namespace augscope
