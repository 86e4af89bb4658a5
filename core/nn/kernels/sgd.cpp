#include "nn/kernels/sgd.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {

void SgdStep::run(LaunchTarget launch_target) const {
  reduce_moments(launch_target, parameter_count, gradients, {.moments = &state->gradient_moments});
  run_once(launch_target, [*this] AUG_DEVICE() {
    const double gradient_norm = sqrt(state->gradient_moments.sum_of_squares) / *loss_scale;
    const bool is_loss_finite = fabsf(*loss) < kInfinity;
    const bool is_norm_finite = gradient_norm < HUGE_VAL;
    state->is_applied = is_loss_finite && is_norm_finite ? 1 : 0;
    state->gradient_factor = static_cast<float>(minimum(1.0, kMaxGradientNorm / (gradient_norm + 1e-6)) / *loss_scale);
    *has_failed = !is_loss_finite || (!is_norm_finite && *loss_scale <= 1) ? 1.0F : 0.0F;
    if (!is_loss_finite) return;
    if (!is_norm_finite) {
      *steps_since_overflow = 0;
      if (*loss_scale > 1) *loss_scale /= 2;
    } else if (can_grow_loss_scale && ++*steps_since_overflow == kGrowthInterval) {
      *steps_since_overflow = 0;
      *loss_scale *= 2;
    }
  });
  for_each(launch_target, parameter_count, [*this] AUG_DEVICE() {
    return [is_applied = state->is_applied != 0, gradient_scale = state->gradient_factor, step_size = learning_rate,
            parameter_values = weights, velocities = momentum_buffer, scaled_gradients = gradients](int i) {
      if (!is_applied) return;
      const float gradient =
          scaled_gradients[i] * gradient_scale + static_cast<float>(kWeightDecay) * parameter_values[i];
      const float velocity = static_cast<float>(kMomentum) * velocities[i] + gradient;
      velocities[i] = velocity;
      parameter_values[i] -= step_size * (gradient + static_cast<float>(kMomentum) * velocity);
    };
  });
}

}  // namespace augscope::kernels
