// Branch-free elementary functions, shared by the CPU and CUDA kernels. Unlike the C library's functions, they can be
// inlined into SIMD loops.
#pragma once

#include <cstring>

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

template <class T>
AUG_HOST_DEVICE constexpr T minimum(T a, T b) {
  return b < a ? b : a;
}

template <class T>
AUG_HOST_DEVICE constexpr T maximum(T a, T b) {
  return a < b ? b : a;
}

/// Clips `value` to [lower_bound, upper_bound]. Propagates NaN.
template <class T>
AUG_HOST_DEVICE constexpr T clip(T value, T lower_bound, T upper_bound) {
  return minimum(maximum(value, lower_bound), upper_bound);
}

/// Clips `value` to [0, 1] and maps NaN to 0, so the result is safe for computing a table index.
AUG_HOST_DEVICE inline float saturate(float value) { return value > 0 ? minimum(value, 1.0F) : 0.0F; }

AUG_HOST_DEVICE inline float lerp(float start, float end, float weight) { return start + weight * (end - start); }

template <class Destination, class Source>
AUG_HOST_DEVICE Destination bit_cast(Source value) {
  Destination result;
  memcpy(&result, &value, sizeof result);
  return result;
}

/// Returns exp(x) for -80 <= x <= 88.3, with a relative error below 3e-7.
AUG_HOST_DEVICE inline float fast_exp_unchecked(float x) {
  const float binary_exponent = rintf(x * 1.44269504F);
  const float remainder = (x - binary_exponent * 0.693359375F) + binary_exponent * 2.12194440e-4F;
  const float taylor_sum =
      1 +
      remainder *
          (1 + remainder *
                   (0.5F + remainder * (1.0F / 6 + remainder * (1.0F / 24 +
                                                                remainder * (1.0F / 120 + remainder * (1.0F / 720))))));
  return taylor_sum * bit_cast<float>((static_cast<int>(binary_exponent) + 127) << 23);
}

/// Returns exp(x), flushed to 0 for x < -80 to avoid subnormal products.
AUG_HOST_DEVICE inline float fast_exp(float x) {
  const float result = fast_exp_unchecked(x > -80.0F ? minimum(x, 88.3F) : -80.0F);
  return x < -80.0F ? 0.0F : x <= 88.3F ? result : x * kInfinity;
}

/// Returns the natural logarithm of `x`, which must be a positive normal number.
AUG_HOST_DEVICE inline float fast_log(float x) {
  const int exponent = (bit_cast<int>(x) - 0x3F3504F3) >> 23;
  const auto mantissa = bit_cast<float>(bit_cast<int>(x) - exponent * (1 << 23));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  const float ratio_squared = ratio * ratio;
  return static_cast<float>(exponent) * 0.693147181F +
         ratio * (2 + ratio_squared *
                          (2.0F / 3 +
                           ratio_squared * (2.0F / 5 + ratio_squared * (2.0F / 7 + ratio_squared * (2.0F / 9)))));
}

/// Returns base^exponent, or 0 if `base` is not positive. `exponent` must be positive.
AUG_HOST_DEVICE inline float fast_pow(float base, float exponent) {
  const float result = fast_exp(exponent * fast_log(maximum(base, 1e-37F)));
  return base > 0 ? result : 0.0F;
}

/// Returns sin(2 pi * angle_turns).
AUG_HOST_DEVICE inline float fast_sin_2pi(float angle_turns) {
  const float reduced_turns = angle_turns - rintf(angle_turns);
  const float angle_radians =
      6.28318531F * (fabsf(reduced_turns) > 0.25F ? copysignf(0.5F, reduced_turns) - reduced_turns : reduced_turns);
  const float angle_squared = angle_radians * angle_radians;
  return angle_radians *
         (1 - angle_squared *
                  (1.0F / 6 - angle_squared * (1.0F / 120 -
                                               angle_squared * (1.0F / 5040 -
                                                                angle_squared * (1.0F / 362880 -
                                                                                 angle_squared * (1 / 39916800.0F))))));
}

AUG_HOST_DEVICE inline float sigmoid(float x) { return 1 / (1 + fast_exp(-x)); }

/// Linearly interpolates `table`, whose `point_count` values are evenly spaced over [0, 1], at `x`. `table` must have
/// point_count + 1 readable elements.
AUG_HOST_DEVICE inline float interpolate_table(const float* table, int point_count, float x) {
  const float position = saturate(x) * static_cast<float>(point_count - 1);
  const int lower_index = static_cast<int>(position);
  return lerp(table[lower_index], table[lower_index + 1], position - static_cast<float>(lower_index));
}

/// Specifies how an out-of-range index is resolved.
enum class BorderMode : std::uint8_t {
  Fill,          ///< Uses a constant fill value.
  Clamp,         ///< Reads the nearest edge voxel.
  Mirror,        ///< Index -k reads index k.
  MirrorRepeat,  ///< Index -k reads index k - 1.
};

/// Maps `index` into [0, length) according to `border_mode`. Returns -1 if the fill value applies.
AUG_HOST_DEVICE inline int resolve_border_index(int index, int length, BorderMode border_mode) {
  if (index >= 0 && index < length) return index;
  if (border_mode == BorderMode::Fill) return -1;
  if (border_mode == BorderMode::Clamp || length == 1) return clip(index, 0, length - 1);
  const int edge_repeat_count = border_mode == BorderMode::MirrorRepeat ? 1 : 0;
  const int period = 2 * (length - 1 + edge_repeat_count);
  int index_in_period = index < 0 ? -index - edge_repeat_count : index;
  if (index_in_period >= period) index_in_period %= period;
  return index_in_period < length ? index_in_period : period - edge_repeat_count - index_in_period;
}

/// Linearly maps the intensity range of a channel to [0, 1].
struct MinMaxNormalizer {
  float min;
  float range;

  AUG_HOST_DEVICE MinMaxNormalizer(const Moments& moments, float epsilon, float min_range = 0)
      : min(moments.min), range(maximum(moments.max - moments.min + epsilon, min_range)) {}
  AUG_HOST_DEVICE float operator()(float value) const { return (value - min) / range; }
};

}  // namespace augscope::kernels
