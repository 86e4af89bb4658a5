// Emulated device memory, with one shadow byte recording the state of each byte. Callers must hold lock_device().
#pragma once

#include <cstddef>

namespace augscope::emulator {

enum class Arena : unsigned char {
  Buffers,  ///< Memory that is inaccessible to the host and initially uninitialized.
  Tensors,  ///< Host-accessible memory that is marked initialized, because LibTorch runs CPU operators on it.
};

[[nodiscard]] std::size_t get_memory_capacity();
/// Returns the peak allocated size in bytes since the previous call.
[[nodiscard]] std::size_t get_and_reset_peak_bytes();

/// Allocates memory filled with 0xFF, which is NaN in every floating-point type. Throws std::runtime_error if the
/// capacity is exceeded.
[[nodiscard]] void* allocate_memory(Arena arena, std::size_t size_bytes);
void release_memory(void* memory);

/// Validates the address range of a copy or memset. Returns an error message, or null if the range is valid.
[[nodiscard]] const char* check_device_range(const void* address, std::size_t size_bytes, bool is_write);
[[nodiscard]] bool is_global_memory(const void* address);

/// Provides `size_bytes` of uninitialized shared memory for the next block.
void reset_shared_memory(std::size_t size_bytes);
inline constexpr std::size_t kMaxSharedBytes = 48 << 10;

/// RAII guard that makes Arena::Buffers readable and writable during a kernel or a copy.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace augscope::emulator
