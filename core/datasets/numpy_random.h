#pragma once

#include <bit>
#include <random>

namespace augscope {

/// Reproduces the output of NumPy's RandomState, on which nnU-Net's splits and fingerprints depend.
class NumpyRandom {
 public:
  explicit NumpyRandom(std::uint32_t seed) : engine_(seed) {}

  /// Returns a uniform integer in [0, `max_value`].
  std::uint32_t sample_integer(std::uint32_t max_value) {
    if (max_value == 0) return 0;
    const std::uint32_t mask = ~0U >> static_cast<unsigned>(std::countl_zero(max_value));
    std::uint32_t value = 0;
    do {
      value = static_cast<std::uint32_t>(engine_()) & mask;
    } while (value > max_value);
    return value;
  }

 private:
  std::mersenne_twister_engine<std::uint32_t, 32, 624, 397, 31, 0x9908B0DF, 11, 0xFFFFFFFF, 7, 0x9D2C5680, 15,
                               0xEFC60000, 18, 1812433253>
      engine_;
};

}  // namespace augscope
