// Counter-based random number generation on the host. A stream is a key and a counter. Substreams are derived by tag,
// so sampling from one stream never changes the values of another.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/range.h"

namespace augscope {

class Random {
 public:
  explicit Random(std::uint64_t stream_key) : stream_key_(stream_key) {}

  [[nodiscard]] Random derive_stream(std::uint64_t tag) const;
  [[nodiscard]] Random derive_stream(std::string_view tag) const;

  /// Returns a uniform sample from [0, 1).
  double sample_unit_interval();
  float sample_uniform(float min_value, float max_value);
  float sample_uniform(Range range) { return sample_uniform(range.low, range.high); }
  /// Returns a uniform integer from [min_value, max_value], inclusive.
  int sample_integer(int min_value, int max_value);
  int sample_integer(Range range) { return sample_integer(static_cast<int>(range.low), static_cast<int>(range.high)); }
  /// Returns true with `probability`: never for 0 and always for 1.
  bool sample_bernoulli(double probability) { return sample_unit_interval() < probability; }
  float sample_normal();
  std::vector<float> sample_normal_vector(int sample_count, float stddev = 1);
  /// Returns the logarithm of a Gamma(shape_parameter, 1) variate. The logarithm does not underflow for a small
  /// `shape_parameter`.
  double sample_log_gamma(double shape_parameter);
  /// Returns an RNG key for deferred sampling, such as per voxel or per label. The key has 53 bits, so a JSON number
  /// represents it exactly.
  std::uint64_t sample_key();

  template <class T>
  T sample_element(const std::vector<T>& items) {
    return items[sample_integer(0, static_cast<int>(items.size()) - 1)];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (int last_index = static_cast<int>(items.size()) - 1; last_index > 0; --last_index)
      std::swap(items[last_index], items[sample_integer(0, last_index)]);
  }

 private:
  std::uint64_t stream_key_;
  std::uint32_t counter_ = 0;
};

}  // namespace augscope
