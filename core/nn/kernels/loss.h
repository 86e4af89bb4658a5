// Soft Dice plus cross-entropy loss, computed from logits and a label map without a one-hot tensor.
//
// SumLossTerms reduces one output head to LossSums per sample and class. After an all-reduce over the ranks, FinishLoss
// computes the loss and its gradient coefficients, and LossGradient writes the gradient with respect to the logits.
#pragma once

#include "compute/launch/matrix.h"

namespace augscope::kernels {

/// Logits of one output head and their target: either a label map or the probabilities of `target_logits`.
struct LossOperands {
  Precision precision;
  MatrixShape shape;  ///< column_count is `class_count` rounded up to a multiple of kPackSize.
  int class_count;
  bool uses_sigmoid;  ///< True for overlapping regions with binary cross-entropy; false for softmax.
  Matrix logits;

  Matrix target_logits;  ///< Optional soft target; disables the cross-entropy term.
  const float* mask;     ///< Per-voxel weight for `target_logits`; null means 1.

  /// The label map of each sample, with shape `label_shape`. It is sampled at the head's voxel centers (nearest
  /// neighbor).
  const Label* labels;
  Shape label_shape;
  Shape head_shape;
  int max_label;
  bool has_ignore_label;
  Label ignore_label;
  /// A (max_label + 1) x column_count matrix: 1 where the label belongs to the class, otherwise 0.
  const float* class_memberships;
};

/// Per-voxel values shared by all classes.
struct alignas(16) VoxelLossTerms {
  float normalizer;  ///< The log-sum-exp of the logits, or their argmax if `use_hard_predictions`.
  float target;      ///< The label, or the log-sum-exp of the target logits.
  float weight;
  float mean_gradient;  ///< The expectation of the Dice gradient under the softmax.
};

/// Weighted sums over the voxels of one sample and class.
struct LossSums {
  double intersection;  ///< The sum of the products of the predicted and target probabilities.
  double cardinality;   ///< The sum of the predicted and target probabilities.
  double cross_entropy;
  double weight;
};

/// The derivative of the Dice term with respect to the predicted probability is slope * target probability + offset.
/// `cross_entropy` is the weight of each voxel's cross-entropy term.
struct LossCoefficients {
  float slope;
  float offset;
  float cross_entropy;
};

struct SumLossTerms {
  LossOperands operands;
  bool use_hard_predictions;    ///< If true, the predicted probability is 1 for the predicted classes and 0 otherwise.
  LossSums* sums;               ///< Output: sample_count x column_count sums.
  VoxelLossTerms* voxel_terms;  ///< Scratch buffer: one element per voxel.
  AUG_KERNEL
};

/// Adds weight * (cross-entropy - mean Dice) to `*loss`. The background class is excluded from the Dice term.
struct FinishLoss {
  const LossSums* sums;  ///< The loss sums of the global batch.
  int sample_count;
  int column_count;
  int class_count;
  bool uses_sigmoid;
  bool has_cross_entropy;
  bool batch_dice;  ///< Compute Dice over the batch instead of per sample.
  double weight;
  float* loss;
  LossCoefficients* coefficients;  ///< Output: one element per element of `sums`.
  AUG_KERNEL
};

struct LossGradient {
  LossOperands operands;
  const LossCoefficients* coefficients;  ///< sample_count x column_count coefficients.
  const float* loss_gradient;            ///< Scalar upstream gradient.
  Matrix logits_gradient;                ///< Output: the gradient of the logits; 0 in the padding columns.
  VoxelLossTerms* voxel_terms;           ///< Scratch buffer: one element per voxel.
  AUG_KERNEL
};

}  // namespace augscope::kernels
