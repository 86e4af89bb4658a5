// Dice plus cross-entropy with deep supervision, and the consistency loss, each computed over the global batch. Logits
// are float32, float16 or bfloat16, and may include the padding channels of Network::forward. No method of Losses
// synchronizes with the device.
#pragma once

#include "labels/label_scheme.h"
#include "nn/differentiable.h"
#include "nn/kernels/loss.h"
#include "training/distributed/process_group.h"

namespace augscope {

class Losses {
 public:
  /// `global_batch_size` is the total sample count over all ranks.
  Losses(const LabelScheme& scheme, bool use_batch_dice, int global_batch_size, ProcessGroup process_group,
         Device device);

  /// Returns the Dice plus cross-entropy loss. `head_logits` is ordered from highest to lowest resolution. `labels` is
  /// int16 with shape samples x 1 x the spatial shape of `head_logits[0]`.
  [[nodiscard]] Tensor compute_supervised_loss(const std::vector<Tensor>& head_logits, const Tensor& labels) const;
  /// Returns the negative soft Dice between `augmented_logits` and `reference_logits`, over the voxels where
  /// `visibility_mask` is 1, or over all voxels if the mask is undefined.
  [[nodiscard]] Tensor compute_consistency_loss(const Tensor& augmented_logits, const Tensor& reference_logits,
                                                const Tensor& visibility_mask) const;
  /// Returns voxel counts of the discrete prediction per structure, summed over all ranks. Row 0 contains the true
  /// positive count, and row 1 the sum of the predicted and reference voxel counts.
  [[nodiscard]] Tensor compute_overlap_counts(const Tensor& logits, const Tensor& labels) const;

 private:
  using Operands = std::vector<kernels::LossOperands>;

  [[nodiscard]] kernels::LossOperands make_logit_operands(const Tensor& logits) const;
  [[nodiscard]] kernels::LossOperands make_supervised_operands(const Tensor& logits, const Tensor& labels) const;
  [[nodiscard]] kernels::LossOperands make_consistency_operands(const Tensor& logits, const Tensor& target_logits,
                                                                const Tensor& mask) const;
  /// Returns the kernels::LossSums of the global batch, with shape terms x batch size x columns x 4.
  [[nodiscard]] Tensor sum_terms(const Operands& terms, bool use_hard_predictions) const;
  /// Returns the weighted sum of `terms`, and their kernels::LossCoefficients in the layout of sum_terms().
  [[nodiscard]] std::pair<Tensor, Tensor> evaluate_terms(const Operands& terms) const;
  [[nodiscard]] Tensor compute_gradient(const kernels::LossOperands& term, const Tensor& logits,
                                        const Tensor& coefficients, const Tensor& loss_gradient) const;

  kernels::LossOperands common_operands_;  ///< The LossOperands fields that are identical for all terms.
  Buffer<float> label_memberships_;
  bool use_batch_dice_;
  int global_batch_size_;
  ProcessGroup process_group_;
  Device device_;
};

}  // namespace augscope
