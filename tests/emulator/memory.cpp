#include "emulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "emulator/emulator.h"

// Linker symbols that bound the program image, which contains the static fiber stacks and kernel parameters.
extern "C" char __executable_start;  // NOLINT(bugprone-reserved-identifier)
extern "C" char _end;                // NOLINT(bugprone-reserved-identifier)

namespace augscope::kernels::gpu {
alignas(16) unsigned char shared_memory[2 * emulator::kMaxSharedBytes];
}

namespace augscope::emulator {
namespace {

using kernels::gpu::shared_memory;

constexpr std::size_t kArenaBytes = std::size_t{16} << 30U;
/// Alignment of an allocation, and the minimum size of the guard region before and after it.
constexpr std::size_t kGuardBytes = 512;

enum ByteState : unsigned char { kUnallocated, kUnwritten, kWritten };

/// Base address of the two contiguous arenas, which are followed by their shadow memory.
unsigned char* arena_base = nullptr;
std::array<unsigned char, sizeof shared_memory> shared_shadow;

struct Allocations {
  /// Allocation sizes in bytes, keyed by offset from `arena_base`.
  std::map<std::size_t, std::size_t> sizes_by_offset;
  std::size_t buffer_extent_bytes = 0;
  std::size_t used_bytes = 0;
  std::size_t peak_bytes = 0;

  Allocations() {
    void* mapping = mmap(nullptr, 4 * kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    arena_base = static_cast<unsigned char*>(mapping);
    mprotect(arena_base + kArenaBytes, 3 * kArenaBytes, PROT_READ | PROT_WRITE);
  }
};

Allocations& get_allocations() {
  // Never freed, because static tensors may be released after static destructors have run.
  static auto* const allocations = new Allocations;
  return *allocations;
}

std::size_t get_offset(const void* address, const void* base) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(base);
}

/// Returns an error message, or null if the access is valid. Struct padding is often uninitialized, so a read fails
/// only if all of its bytes are uninitialized.
[[gnu::always_inline]] inline const char* check_shadow(unsigned char* shadow_bytes, std::size_t size_bytes,
                                                       bool is_write) {
  if (shadow_bytes[0] == kUnallocated || shadow_bytes[size_bytes - 1] == kUnallocated)
    return "outside every allocation";
  if (is_write) {
    std::memset(shadow_bytes, kWritten, size_bytes);
  } else if (shadow_bytes[0] != kWritten && std::memchr(shadow_bytes, kWritten, size_bytes) == nullptr) {
    return "of uninitialized memory";
  }
  return nullptr;
}

[[noreturn, gnu::noinline]] void report_invalid_access(std::size_t size_bytes, bool is_write,
                                                       const char* error_message) {
  is_in_kernel = false;
  abort_kernel(std::string(is_write ? "write" : "read") + " of " + std::to_string(size_bytes) + " bytes " +
               error_message);
}

[[gnu::always_inline]] inline void check_kernel_access(const void* address, std::size_t size_bytes, bool is_write) {
  if (!is_in_kernel) return;
  const char* error_message = nullptr;
  if (const std::size_t offset = get_offset(address, arena_base); offset < 2 * kArenaBytes) {
    error_message = check_shadow(arena_base + 2 * kArenaBytes + offset, size_bytes, is_write);
  } else if (const std::size_t shared_offset = get_offset(address, shared_memory);
             shared_offset < sizeof shared_memory - size_bytes) {
    error_message = check_shadow(shared_shadow.data() + shared_offset, size_bytes, is_write);
  } else if (get_offset(address, &__executable_start) >= get_offset(&_end, &__executable_start) &&
             address != &path_length) {
    error_message = "in host memory";
  }
  if (error_message != nullptr) report_invalid_access(size_bytes, is_write, error_message);
}

}  // namespace

std::size_t get_memory_capacity() {
  const char* megabytes_text = std::getenv("AUGSCOPE_EMULATED_MEMORY_MB");
  return std::stoull(megabytes_text != nullptr ? megabytes_text : "8192") << 20U;
}

std::size_t get_and_reset_peak_bytes() {
  return std::exchange(get_allocations().peak_bytes, get_allocations().used_bytes);
}

void* allocate_memory(Arena arena, std::size_t size_bytes) {
  Allocations& allocations = get_allocations();
  const std::size_t arena_begin = arena == Arena::Buffers ? 0 : kArenaBytes;
  std::size_t offset = arena_begin + kGuardBytes;
  for (auto next_allocation = allocations.sizes_by_offset.lower_bound(offset);
       next_allocation != allocations.sizes_by_offset.end() &&
       next_allocation->first < offset + size_bytes + kGuardBytes;
       ++next_allocation)
    offset = (next_allocation->first + next_allocation->second + 2 * kGuardBytes - 1) / kGuardBytes * kGuardBytes;
  if (allocations.used_bytes + size_bytes > get_memory_capacity() || offset + size_bytes > arena_begin + kArenaBytes)
    throw std::runtime_error("CUDA out of memory. Tried to allocate " + std::to_string(size_bytes) + " bytes");
  allocations.sizes_by_offset[offset] = size_bytes;
  allocations.used_bytes += size_bytes;
  allocations.peak_bytes = std::max(allocations.peak_bytes, allocations.used_bytes);
  std::memset(arena_base + 2 * kArenaBytes + offset, arena == Arena::Buffers ? kUnwritten : kWritten, size_bytes);
  if (arena == Arena::Buffers)
    allocations.buffer_extent_bytes = std::max(allocations.buffer_extent_bytes, offset + size_bytes + kGuardBytes);
  const DeviceAccess access_guard;
  return std::memset(arena_base + offset, 0xFF, size_bytes);
}

void release_memory(void* memory) {
  const auto allocation = get_allocations().sizes_by_offset.extract(get_offset(memory, arena_base));
  std::memset(arena_base + 2 * kArenaBytes + allocation.key(), kUnallocated, allocation.mapped());
  get_allocations().used_bytes -= allocation.mapped();
}

const char* check_device_range(const void* address, std::size_t size_bytes, bool is_write) {
  if (size_bytes == 0) return nullptr;
  if (!is_global_memory(address)) return "in host memory";
  unsigned char* shadow_bytes = arena_base + 2 * kArenaBytes + get_offset(address, arena_base);
  if (std::memchr(shadow_bytes, kUnallocated, size_bytes) != nullptr) return "outside every allocation";
  return check_shadow(shadow_bytes, size_bytes, is_write);
}

bool is_global_memory(const void* address) { return get_offset(address, arena_base) < 2 * kArenaBytes; }

void reset_shared_memory(std::size_t size_bytes) {
  static std::size_t previous_bytes = 0;
  std::fill_n(shared_shadow.begin(), std::exchange(previous_bytes, size_bytes), kUnallocated);
  std::fill_n(shared_shadow.begin(), size_bytes, kUnwritten);
  std::fill_n(shared_memory, size_bytes, 0xFF);
}

DeviceAccess::DeviceAccess() { mprotect(arena_base, get_allocations().buffer_extent_bytes, PROT_READ | PROT_WRITE); }

DeviceAccess::~DeviceAccess() { mprotect(arena_base, get_allocations().buffer_extent_bytes, PROT_NONE); }

// The callbacks that -fsanitize=kernel-address and -fsanitize-coverage=trace-pc insert.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define DEFINE_ACCESS_HOOKS(bytes)                                                                       \
  void __asan_load##bytes##_noabort(const void* address) { check_kernel_access(address, bytes, false); } \
  void __asan_store##bytes##_noabort(const void* address) { check_kernel_access(address, bytes, true); }

extern "C" {
DEFINE_ACCESS_HOOKS(1)
DEFINE_ACCESS_HOOKS(2)
DEFINE_ACCESS_HOOKS(4)
DEFINE_ACCESS_HOOKS(8)
DEFINE_ACCESS_HOOKS(16)
void __asan_loadN_noabort(const void* address, std::size_t size_bytes) {
  check_kernel_access(address, size_bytes, false);
}
void __asan_storeN_noabort(const void* address, std::size_t size_bytes) {
  check_kernel_access(address, size_bytes, true);
}
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char* /*module*/) {}
void __asan_after_dynamic_init() {}
void __sanitizer_cov_trace_pc() { ++path_length; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace augscope::emulator
