#pragma once

#include <cstdint>

namespace augscope {

/// The seed, step and sample index from which a sample's random streams are derived.
struct SampleKey {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  int sample_index = 0;  ///< The index of the sample in the global batch.
};

}  // namespace augscope
