// Kernel with selectable injected bugs, to test that the emulator detects each of them.
#pragma once

#include <cstdlib>

#include "compute/launch/kernel_types.h"

namespace augscope::testing {

/// With Bug::None, target[i] = offset + the sum of source[0..i], for i < element_count.
struct PrefixSum {
  enum class Bug : std::uint8_t {
    None,
    MissingInitialization,
    Overrun,
    CapturedThis,
    MissingBarrier,
    DivergentBarrier,
    SharedMemoryOverrun,
    WrongLaneMapping,
  };
  static constexpr int kMaxElementCount = 1000;

  Bug bug;
  const int* source;
  int element_count;
  float offset;
  float* target;

  void run(kernels::Cuda launch_target) const;
  /// This overload is never called; Device::run requires it in order to compile.
  void run(kernels::Cpu /*launch_target*/) const { std::abort(); }
};

}  // namespace augscope::testing
