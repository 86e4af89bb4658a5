#include "kernels/synthesis.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {

void SampleClassIntensities::run(LaunchTarget launch_target) const {
  map_noise(launch_target, voxel_count, rng_key, output, [*this] AUG_DEVICE(int i, float noise) {
    const int class_index = class_map[i];
    return means[class_index] + stddevs[class_index] * noise;
  });
}

void ClipAndApplyGamma::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    const Moments range{.min = normalize ? clip(input.moments->min, lower_bound, upper_bound) : 0,
                        .max = normalize ? clip(input.moments->max, lower_bound, upper_bound) : 1};
    const MinMaxNormalizer normalizer(range, normalize ? 1e-7F : 0);
    return [=, data = input.data, min_value = lower_bound, max_value = upper_bound, exponent = gamma](int i) {
      const float value = normalizer(clip(data[i], min_value, max_value));
      const float gamma_value = fast_pow(value, exponent);
      return exponent != 0 ? gamma_value : value;
    };
  });
}

void SelectTransferRange::run(LaunchTarget launch_target) const {
  run_once(launch_target, [*this] AUG_DEVICE() {
    *is_z_scored = force_percentiles || input_moments->min < -1e-3F || input_moments->max > 1 + 1e-3F ? 1 : 0;
    if (*is_z_scored != 0) return;
    intensity_bounds[0] = 0;
    intensity_bounds[1] = 1;
  });
}

void AddWeightedCurve::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  if (field == nullptr) {
    for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
      output[i] += weights[i] * interpolate_table(curves[0], point_count, input.data[i]);
    });
    return;
  }
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    output[i] +=
        weights[i] * lerp(interpolate_table(curves[0], point_count, input.data[i]),
                          interpolate_table(curves[1], point_count, input.data[i]), sigmoid(gain * field[i] + shift));
  });
}

void MatchNorm::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    double reference_squared_norm = 0;
    double current_squared_norm = 0;
    for (int channel = 0; channel < channel_count; ++channel) {
      reference_squared_norm += reference_moments[channel]->sum_of_squares;
      current_squared_norm += current_moments[channel]->sum_of_squares;
    }
    const float gain = current_squared_norm < static_cast<double>(kInfinity)
                           ? static_cast<float>(sqrt(reference_squared_norm) / (sqrt(current_squared_norm) + 1e-5))
                           : kNaN;
    return [gain, data = input.data](int i) { return data[i] * gain; };
  });
}

}  // namespace augscope::kernels
