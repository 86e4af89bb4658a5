#include "ops/random.h"

#include "compute/launch/philox.h"
#include "compute/launch/splitmix.h"

namespace augscope {

Random Random::derive_stream(std::uint64_t tag) const { return Random(kernels::derive_rng_key(stream_key_, tag)); }

Random Random::derive_stream(std::string_view tag) const {
  std::uint64_t hash = 0xCBF29CE484222325U;  // The 64-bit FNV-1a offset basis.
  for (const char character : tag) hash = (hash ^ static_cast<unsigned char>(character)) * 0x100000001B3U;
  return derive_stream(hash);
}

double Random::sample_unit_interval() { return kernels::sample_uniform(stream_key_, counter_++); }

float Random::sample_uniform(float min_value, float max_value) {
  return static_cast<float>(min_value + sample_unit_interval() * (double{max_value} - min_value));
}

int Random::sample_integer(int min_value, int max_value) {
  return min_value + static_cast<int>(sample_unit_interval() * (1.0 + max_value - min_value));
}

float Random::sample_normal() { return kernels::sample_normal(stream_key_, counter_++); }

std::vector<float> Random::sample_normal_vector(int sample_count, float stddev) {
  std::vector<float> values(sample_count);
  for (float& value : values) value = stddev * sample_normal();
  return values;
}

double Random::sample_log_gamma(double shape_parameter) {
  // Sample Gamma(shape_parameter + 1) by the method of Marsaglia and Tsang (2000), then multiply by a uniform variate
  // raised to the power 1 / shape_parameter.
  const double d = shape_parameter + 2.0 / 3;
  while (true) {
    const double x = sample_normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - sample_unit_interval()) < x * x / 2 + d - d * v + d * std::log(v)) {
      return std::log(d * v) + std::log(1 - sample_unit_interval()) / shape_parameter;
    }
  }
}

std::uint64_t Random::sample_key() { return static_cast<std::uint64_t>(sample_unit_interval() * 0x1p53); }

}  // namespace augscope
