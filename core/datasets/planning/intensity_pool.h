// Foreground intensities of one channel, sampled from every case with nnU-Net's sampling procedure.
#pragma once

#include <vector>

#include "base/json.h"
#include "datasets/numpy_random.h"

namespace augscope {

class IntensityPool {
 public:
  /// Samples `sample_count` elements of `values` with replacement and adds them to the pool.
  void sample_values(const std::vector<float>& values, std::uint32_t sample_count, NumpyRandom& rng);
  void merge(IntensityPool other);
  /// Returns the statistics in the format of dataset_fingerprint.json. All values are 0 for an empty pool.
  [[nodiscard]] Json compute_statistics() const;

 private:
  struct SampledValue {
    float value;
    std::uint32_t occurrence_count;
  };

  /// Returns the order statistics at `ranks`, using a two-pass radix select on the high and low 16 bits.
  [[nodiscard]] std::vector<double> select_by_rank(std::vector<std::uint64_t> ranks) const;

  std::vector<std::vector<SampledValue>> samples_by_case_;
};

}  // namespace augscope
