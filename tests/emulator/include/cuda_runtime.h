// The part of CUDA C++ that the launchers use, for the emulator. It is included before every kernel file.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,modernize-macro-to-enum): CUDA's names
#pragma once

#include <cmath>
#include <tuple>

#include "emulator/emulator.h"

#define __CUDACC__ 1
#define __host__
#define __device__
#define __global__ [[gnu::flatten]]
#define __launch_bounds__(...)
#define __align__(bytes)
// Only dynamic shared memory is shared. CUB's static storage is not used.
#define __shared__

using std::isnan;

struct dim3 {
  unsigned x = 1;
  dim3() = default;
  explicit dim3(unsigned size) : x(size) {}
};

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 gridDim;

using cudaStream_t = void*;
enum cudaError_t : std::uint8_t { cudaSuccess, cudaErrorLaunchFailure };

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return augscope::emulator::get_last_error(); }

inline cudaError_t cudaMemsetAsync(void* target, int value, std::size_t size_bytes, cudaStream_t /*stream*/) {
  return augscope::emulator::run_memset(target, value, size_bytes) ? cudaSuccess : cudaErrorLaunchFailure;
}

namespace augscope::emulator {

template <class... Arguments>
struct KernelCall {
  void (*kernel)(Arguments...);
  std::tuple<Arguments...> arguments;

  /// Initialized before main(), so the statistics also list the kernels that are never launched.
  static inline KernelStatistics* const statistics = register_kernel(typeid(void(Arguments...)));

  static void run_thread(const void* parameters) {
    const auto* call = static_cast<const KernelCall*>(parameters);
    std::apply(call->kernel, call->arguments);
  }
};

}  // namespace augscope::emulator

template <class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...), Arguments... arguments) {
  static_assert((std::is_trivially_copyable_v<Arguments> && ...), "CUDA copies kernel parameters as bytes");
  using Call = augscope::emulator::KernelCall<Arguments...>;
  const Call call{kernel, {arguments...}};
  return augscope::emulator::run_kernel({config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes,
                                         Call::statistics, Call::run_thread, &call, sizeof call})
             ? cudaSuccess
             : cudaErrorLaunchFailure;
}

inline void __syncthreads() { augscope::emulator::wait_at_barrier(false); }
inline int __syncthreads_or(int predicate) { return augscope::emulator::wait_at_barrier(predicate != 0) ? 1 : 0; }
inline void __threadfence() {}
inline int __ffs(int bits) { return __builtin_ffs(bits); }

namespace augscope::emulator {

/// Stores `value` in `*target` and returns the previous value. Fibers switch only at barriers, so a non-atomic update
/// suffices.
template <class T>
T exchange_atomically(T* target, T value) {
  record_atomic(target);
  const T old_value = *target;
  *target = value;
  return old_value;
}

}  // namespace augscope::emulator

template <class T>
T atomicAdd(T* target, T value) {
  return augscope::emulator::exchange_atomically<T>(target, *target + value);
}
inline int atomicMin(int* target, int value) {
  return augscope::emulator::exchange_atomically(target, value < *target ? value : *target);
}
inline int atomicMax(int* target, int value) {
  return augscope::emulator::exchange_atomically(target, value > *target ? value : *target);
}
inline int atomicCAS(int* target, int expected, int value) {
  return augscope::emulator::exchange_atomically(target, *target == expected ? value : *target);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,modernize-macro-to-enum)
