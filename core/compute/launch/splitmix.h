// Derives the key of a random substream with SplitMix64 (Steele, Lea and Flood, OOPSLA 2014), on the host or a device.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Returns `bits` hashed by the SplitMix64 finalizer.
AUG_HOST_DEVICE inline std::uint64_t apply_splitmix64(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

/// Returns the key of the substream `tag` of the stream `rng_key`.
AUG_HOST_DEVICE inline std::uint64_t derive_rng_key(std::uint64_t rng_key, std::uint64_t tag) {
  return apply_splitmix64(apply_splitmix64(rng_key + 0x9E3779B97F4A7C15U) + tag);
}

}  // namespace augscope::kernels
