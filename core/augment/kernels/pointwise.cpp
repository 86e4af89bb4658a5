#include "kernels/pointwise.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

template <ApplyUnaryFunction::Function kFunction>
AUG_DEVICE float evaluate_unary_function(float x) {
  using Function = ApplyUnaryFunction::Function;
  if constexpr (kFunction == Function::Log1p) {
    return fast_log(1 + x);
  } else if constexpr (kFunction == Function::Sqrt) {
    return sqrtf(x);
  } else if constexpr (kFunction == Function::Sin) {
    return fast_sin_2pi(x * 0.159154943F);
  } else if constexpr (kFunction == Function::Exp) {
    return fast_exp(x);
  } else {
    return sigmoid(x);
  }
}

template <ApplyUnaryFunction::Function kFunction>
void map_unary_function(LaunchTarget launch_target, KernelInput input, const KernelOutput& output) {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [=] AUG_DEVICE() {
    const MinMaxNormalizer normalizer(*input.moments, 1e-5F);
    return [data = input.data, min_value = normalizer.min, gain = 1 / normalizer.range](int i) {
      return evaluate_unary_function<kFunction>((data[i] - min_value) * gain);
    };
  });
}

struct HistogramBinner {
  float min;
  float bin_width;
  bool is_right_closed;

  AUG_DEVICE HistogramBinner(const Moments& moments, bool use_right_closed_bins)
      : min(moments.min),
        bin_width((moments.max - moments.min) / EqualizeHistogram::kBinCount + (use_right_closed_bins ? 0 : 1e-10F)),
        is_right_closed(use_right_closed_bins) {}
  AUG_DEVICE int operator()(float value) const {
    const float position = (value - min) / bin_width;
    const float bin = is_right_closed ? ceilf(position) - 1 : position;
    return static_cast<int>(bin > 0 ? minimum(bin, EqualizeHistogram::kBinCount - 1.0F) : 0.0F);
  }
};

}  // namespace

void Identity::run(LaunchTarget launch_target) const {
  if (output.data == nullptr) {
    reduce_moments(launch_target, input.shape.get_voxel_count(), input.data, output);
    return;
  }
  map_elements(launch_target, input.shape.get_voxel_count(), output,
               [*this] AUG_DEVICE(int i) { return input.data[i]; });
}

void LinearMap::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    return [data = input.data, slope = gain, pivot_value = pivot.get_value(), offset_value = offset.get_value(),
            min_value = lower_bound.get_value(), max_value = upper_bound.get_value()](int i) {
      return clip(offset_value + slope * (data[i] - pivot_value), min_value, max_value);
    };
  });
}

void AbsoluteDifference::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    return [data = input.data, pivot_value = pivot.get_value()](int i) { return fabsf(data[i] - pivot_value); };
  });
}

void AddElementwise::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output,
               [*this] AUG_DEVICE(int i) { return input.data[i] + addend[i]; });
}

void NormalizeMinMax::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    const MinMaxNormalizer normalizer(Moments{.min = lower_bound.get_value(), .max = upper_bound.get_value()}, epsilon,
                                      min_range);
    return [=, data = input.data](int i) { return saturate(normalizer(data[i])); };
  });
}

void ApplyGamma::run(LaunchTarget launch_target) const {
  map_elements(launch_target, input.shape.get_voxel_count(), output, [*this] AUG_DEVICE() {
    const float range = input.moments->max - input.moments->min;
    const float origin_intensity = is_inverted ? input.moments->max : input.moments->min;
    const float signed_range = is_inverted ? -range : range;
    const float scale = (is_inverted ? -1.0F : 1.0F) / (range + 1e-8F);
    return [=, data = input.data, exponent = gamma](int i) {
      return origin_intensity + signed_range * fast_pow((data[i] - origin_intensity) * scale, exponent);
    };
  });
}

void ApplyUnaryFunction::run(LaunchTarget launch_target) const {
  switch (function) {
    case Function::Log1p:
      map_unary_function<Function::Log1p>(launch_target, input, output);
      break;
    case Function::Sqrt:
      map_unary_function<Function::Sqrt>(launch_target, input, output);
      break;
    case Function::Sin:
      map_unary_function<Function::Sin>(launch_target, input, output);
      break;
    case Function::Exp:
      map_unary_function<Function::Exp>(launch_target, input, output);
      break;
    case Function::Sigmoid:
      map_unary_function<Function::Sigmoid>(launch_target, input, output);
      break;
  }
}

void AddGaussianNoise::run(LaunchTarget launch_target) const {
  if (input.data == nullptr) {
    map_noise(launch_target, input.shape.get_voxel_count(), rng_key, output,
              [*this] AUG_DEVICE(int /*i*/, float noise) { return mean + stddev * noise; });
  } else {
    map_noise(launch_target, input.shape.get_voxel_count(), rng_key, output,
              [*this] AUG_DEVICE(int i, float noise) { return input.data[i] + mean + stddev * noise; });
  }
}

void EqualizeHistogram::run(LaunchTarget launch_target) const {
  const int voxel_count = input.shape.get_voxel_count();
  compute_histogram(launch_target, voxel_count, kBinCount, bin_counts, [*this] AUG_DEVICE() {
    return [data = input.data, binner = HistogramBinner(*input.moments, is_right_closed)](int i) {
      return binner(data[i]);
    };
  });
  for_each_block(launch_target, 1,
                 [*this, voxel_count] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
                   const double range = double{input.moments->max} - input.moments->min;
                   block.exclusive_scan(
                       kBinCount, [&](int bin) { return bin > 0 ? bin_counts[bin] : 0; },
                       [&](int bin, int prefix_count, int count_in_bin) {
                         lookup_table[bin] =
                             static_cast<float>(input.moments->min + range * (prefix_count + count_in_bin) /
                                                                         (voxel_count - bin_counts[0] + 1e-10));
                       });
                 });
  map_elements(launch_target, voxel_count, output, [*this] AUG_DEVICE() {
    return [data = input.data, table = lookup_table, binner = HistogramBinner(*input.moments, is_right_closed)](int i) {
      return table[binner(data[i])];
    };
  });
}

}  // namespace augscope::kernels
