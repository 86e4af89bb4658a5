// Counter-based random numbers: Philox-2x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011). Each value depends only on
// `rng_key` and `counter`, not on the thread or device that computes it.
#pragma once

#include "compute/launch/scalar_math.h"

namespace augscope::kernels {

struct RandomWords {
  std::uint32_t first_word;
  std::uint32_t second_word;
};

inline constexpr int kPhiloxRoundCount = 10;

/// Returns the 64-bit Philox counter: `counter` and the high 32 bits of `rng_key`. The low 32 bits of `rng_key` are the
/// Philox key.
AUG_HOST_DEVICE inline RandomWords make_philox_counter(std::uint64_t rng_key, std::uint32_t counter) {
  return {counter, static_cast<std::uint32_t>(rng_key >> 32U)};
}

AUG_HOST_DEVICE inline void apply_philox_round(std::uint32_t& first_word, std::uint32_t& second_word,
                                               std::uint64_t rng_key, std::uint32_t round_index) {
  const std::uint32_t multiplicand = first_word;
  const auto high_word = static_cast<std::uint32_t>((std::uint64_t{multiplicand} * 0xD256D193U) >> 32U);
  first_word = high_word ^ (static_cast<std::uint32_t>(rng_key) + round_index * 0x9E3779B9U) ^ second_word;
  second_word = multiplicand * 0xD256D193U;
}

AUG_HOST_DEVICE inline RandomWords compute_philox(std::uint64_t rng_key, std::uint32_t counter) {
  RandomWords words = make_philox_counter(rng_key, counter);
  AUG_UNROLL
  for (int round_index = 0; round_index < kPhiloxRoundCount; ++round_index)
    apply_philox_round(words.first_word, words.second_word, rng_key, round_index);
  return words;
}

/// Returns a uniform sample from [0, 1) with 53 random bits.
AUG_HOST_DEVICE inline double sample_uniform(std::uint64_t rng_key, std::uint32_t counter) {
  const RandomWords words = compute_philox(rng_key, counter);
  return static_cast<double>((std::uint64_t{words.first_word} << 21U) | (words.second_word >> 11U)) * 0x1p-53;
}

/// Returns a uniform integer sample from [0, upper_bound).
AUG_HOST_DEVICE inline int sample_uniform_index(std::uint64_t rng_key, std::uint32_t counter, int upper_bound) {
  return static_cast<int>(
      (std::uint64_t{compute_philox(rng_key, counter).first_word} * static_cast<std::uint32_t>(upper_bound)) >> 32U);
}

/// Returns a standard normal sample by the Box-Muller transform of `uniform_value` in (0, 1] and the angle 2 pi *
/// `angle_turns`.
AUG_HOST_DEVICE inline float apply_box_muller(float uniform_value, float angle_turns) {
  return sqrtf(-2 * fast_log(uniform_value)) * fast_sin_2pi(angle_turns);
}

AUG_HOST_DEVICE inline float sample_normal(std::uint64_t rng_key, std::uint32_t counter) {
  const RandomWords words = compute_philox(rng_key, counter);
  return apply_box_muller(static_cast<float>(static_cast<int>(words.first_word >> 8U) + 1) * 0x1p-24F,
                          static_cast<float>(static_cast<int>(words.second_word >> 8U)) * 0x1p-24F);
}

/// Voxel noise uses four normal samples per Philox word pair. Within a chunk of 4 * kNoiseLaneCount voxels, voxels that
/// are kNoiseLaneCount apart share a pair, so the SIMD code needs no shuffle.
inline constexpr int kNoiseLaneCount = 256;

/// Returns one of the two independent normal samples encoded in `word`; `normal_index` is 0 or 1. The absolute value is
/// at most 5.3.
AUG_HOST_DEVICE inline float decode_normal(std::uint32_t word, int normal_index) {
  return apply_box_muller(static_cast<float>(static_cast<int>(word >> 12U) + 1) * 0x1p-20F,
                          (static_cast<float>(static_cast<int>(word & 4095U)) + 0.5F) * 0x1p-12F +
                              0.25F * static_cast<float>(normal_index));
}

AUG_HOST_DEVICE inline float sample_voxel_noise(std::uint64_t rng_key, int voxel_index) {
  const int quarter_index = voxel_index / kNoiseLaneCount % 4;
  const RandomWords words =
      compute_philox(rng_key, voxel_index / (4 * kNoiseLaneCount) * kNoiseLaneCount + voxel_index % kNoiseLaneCount);
  return decode_normal(quarter_index < 2 ? words.first_word : words.second_word, quarter_index % 2);
}

}  // namespace augscope::kernels
