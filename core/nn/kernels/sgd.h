// nnU-Net's optimizer step, including the overflow check, executed on the device.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// SGD with Nesterov momentum, weight decay and gradient clipping. The update is skipped if the loss or the gradient is
/// non-finite. As in PyTorch's GradScaler, `loss_scale` halves when a gradient overflows and doubles after
/// kGrowthInterval steps without overflow.
struct SgdStep {
  static constexpr double kMomentum = 0.99;
  static constexpr double kWeightDecay = 3e-5;
  static constexpr double kMaxGradientNorm = 12;
  static constexpr int kGrowthInterval = 2000;

  struct StepState {
    Moments gradient_moments;
    float gradient_factor;
    int is_applied;
  };

  int parameter_count;
  float* weights;
  float* momentum_buffer;
  const float* gradients;  ///< The gradients, multiplied by `*loss_scale`.
  const float* loss;
  float learning_rate;
  bool can_grow_loss_scale;
  float* loss_scale;
  int* steps_since_overflow;
  /// Output: 1 if the loss is non-finite, or if the gradient is non-finite and `*loss_scale` <= 1; otherwise 0.
  float* has_failed;
  StepState* state;  ///< Scratch buffer: one element.
  AUG_KERNEL
};

}  // namespace augscope::kernels
