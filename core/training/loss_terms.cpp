#include "training/loss_terms.h"

#include "runs/training_history.h"

namespace augscope {
namespace {

Tensor compute_supervised_term(const LossInputs& inputs) {
  return inputs.losses.compute_supervised_loss(inputs.head_logits, inputs.labels);
}

Tensor compute_consistency_term(const LossInputs& inputs) {
  return inputs.losses.compute_consistency_loss(
      inputs.head_logits[0], inputs.reference_logits,
      inputs.config.consistency.mask_occluded ? make_visibility_mask(inputs.batch, inputs.device) : Tensor());
}

}  // namespace

std::vector<LossTerm> list_loss_terms(const Config& config) {
  return {{.name = kSupervisedTermName, .compute_value = compute_supervised_term},
          {.name = "consistency",
           .compute_value = compute_consistency_term,
           .is_enabled = config.consistency.enabled,
           .weight = config.consistency.weight,
           .log_label = "soft dice",
           .log_sign = -1}};
}

}  // namespace augscope
