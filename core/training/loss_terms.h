// The terms of the training loss. TrainStep, the logs, the checkpoints and the charts iterate over list_loss_terms().
#pragma once

#include "pipeline/config.h"
#include "training/losses.h"

namespace augscope {

/// The inputs of LossTerm::compute_value for one training step.
struct LossInputs {
  const Losses& losses;
  const Config& config;
  const Device& device;
  const Batch& batch;                      ///< The augmented batch.
  const std::vector<Tensor>& head_logits;  ///< The logits for `batch`, highest resolution first.
  const Tensor& labels;
  const Tensor& reference_logits;  ///< Logits for the reference image; undefined if the consistency loss is disabled.
};

struct LossTerm {
  /// The term's key in steps.jsonl, epochs.jsonl and checkpoints. Must be unique among the keys in these files.
  std::string name;
  /// Computes the term as a float32 scalar. Must not synchronize with the device.
  Tensor (*compute_value)(const LossInputs& inputs);
  bool is_enabled = true;  ///< A disabled term is not computed, and is logged as null.
  double weight = 1;  ///< Multiplier in the total loss. If 0, the term is computed without gradients and only logged.
  /// The epoch summary in the log shows `log_label` and the term's mean multiplied by `log_sign`.
  const char* log_label = "mean";
  double log_sign = 1;
};

/// Returns all loss terms, including disabled terms, in evaluation order. Index 0 is the supervised loss, which is
/// always enabled and has weight 1. The remaining elements are the auxiliary terms.
[[nodiscard]] std::vector<LossTerm> list_loss_terms(const Config& config);

}  // namespace augscope
