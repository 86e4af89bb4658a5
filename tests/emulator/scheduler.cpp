// Executes a grid one block at a time, with one fiber per thread.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/text.h"
#include "emulator/include/cuda_runtime.h"
#include "emulator/memory.h"

dim3 threadIdx;
dim3 blockIdx;
dim3 gridDim;

/// Pushes the callee-saved registers, stores the stack pointer in `*saved_stack_pointer`, and resumes at
/// `next_stack_pointer`. Unlike swapcontext, it makes no system call, which would dominate the emulator's run time.
extern "C" void switch_fiber(void** saved_stack_pointer, void* next_stack_pointer);
asm(R"(
  .text
  .type switch_fiber, @function
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

namespace augscope::emulator {

thread_local constinit bool is_in_kernel = false;
thread_local constinit std::int64_t path_length = 0;

namespace {

constexpr unsigned kMaxThreadCount = 1024;
/// Stack size in words. A size that is not a power of two avoids cache set conflicts between the stacks.
constexpr std::size_t kStackWordCount = 8192 + 56;

struct Fiber {
  alignas(64) std::array<void*, kStackWordCount> stack;
  void* stack_pointer;
};

std::array<Fiber, kMaxThreadCount> fibers;
alignas(64) std::array<char, 4096> parameter_buffer;  // CUDA's kernel parameter size limit before version 12.1.
void* scheduler_stack_pointer = nullptr;
void (*run_thread)(const void*) = nullptr;
unsigned finished_thread_count = 0;
bool has_true_predicate = false;
bool barrier_result = false;
std::string last_error;
std::unordered_map<std::uintptr_t, std::int64_t> atomics_by_sector;
std::minstd_rand order_rng;  // NOLINT(bugprone-random-generator-seed): deterministic runs

void yield_to_scheduler() { switch_fiber(&fibers[threadIdx.x].stack_pointer, scheduler_stack_pointer); }

[[noreturn]] void run_fiber() {
  for (;;) {
    run_thread(parameter_buffer.data());
    ++finished_thread_count;
    yield_to_scheduler();
  }
}

void reset_fiber(Fiber& fiber) {
  // The initial stack frame holds six registers, the entry point, and one word of padding for the ABI's stack
  // alignment.
  fiber.stack[kStackWordCount - 2] = reinterpret_cast<void*>(&run_fiber);
  fiber.stack_pointer = static_cast<void*>(&fiber.stack[kStackWordCount - 8]);
}

std::vector<unsigned> shuffle_indices(unsigned count) {
  std::vector<unsigned> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::shuffle(indices, order_rng);
  return indices;
}

/// Runs one block to completion and returns its critical path length in basic blocks.
std::int64_t run_block(std::vector<unsigned>& thread_order) {
  std::int64_t block_path_length = 0;
  for (finished_thread_count = 0; finished_thread_count == 0;) {
    std::ranges::rotate(thread_order, thread_order.begin() + static_cast<int>(order_rng() % thread_order.size()));
    if (order_rng() % 2 == 0) std::ranges::reverse(thread_order);
    barrier_result = std::exchange(has_true_predicate, false);
    std::int64_t phase_path_length = 0;
    for (const unsigned thread_index : thread_order) {
      threadIdx.x = thread_index;
      path_length = 0;
      is_in_kernel = true;
      switch_fiber(&scheduler_stack_pointer, fibers[thread_index].stack_pointer);
      is_in_kernel = false;
      if (!last_error.empty()) return 0;
      phase_path_length = std::max(phase_path_length, path_length);
    }
    block_path_length += phase_path_length;
  }
  if (finished_thread_count < thread_order.size())
    last_error = "divergent barrier: not reached by all threads of the block";
  return block_path_length;
}

}  // namespace

bool run_kernel(const Launch& launch) {
  const auto lock = lock_device();
  last_error.clear();
  if (launch.block_count < 1 || launch.thread_count < 1 || launch.thread_count > kMaxThreadCount ||
      launch.shared_bytes > kMaxSharedBytes || launch.parameter_bytes > parameter_buffer.size()) {
    last_error = launch.statistics->name + ": invalid launch configuration";
    return false;
  }
  std::memcpy(parameter_buffer.data(), launch.parameters, launch.parameter_bytes);
  run_thread = launch.run_thread;
  gridDim.x = launch.block_count;
  atomics_by_sector.clear();
  std::for_each_n(fibers.begin(), launch.thread_count, reset_fiber);
  std::vector<unsigned> thread_order = shuffle_indices(launch.thread_count);
  std::int64_t max_path_length = 0;
  const DeviceAccess access_guard;
  for (const unsigned block_index : shuffle_indices(launch.block_count)) {
    blockIdx.x = block_index;
    reset_shared_memory(launch.shared_bytes);
    max_path_length = std::max(max_path_length, run_block(thread_order));
    if (last_error.empty()) continue;
    last_error =
        fmt::format("{}, block {}, thread {}: {}", launch.statistics->name, block_index, threadIdx.x, last_error);
    return false;
  }
  KernelStatistics& kernel_statistics = *launch.statistics;
  ++kernel_statistics.launch_count;
  kernel_statistics.max_path_length = std::max(kernel_statistics.max_path_length, max_path_length);
  for (const auto& [sector, atomic_count] : atomics_by_sector)
    kernel_statistics.max_atomics_per_sector = std::max(kernel_statistics.max_atomics_per_sector, atomic_count);
  ++get_mutable_statistics().launch_count;
  get_mutable_statistics().total_path_length += max_path_length;
  return true;
}

bool run_memset(void* target, int value, std::size_t size_bytes) {
  const auto lock = lock_device();
  if (const char* error_message = check_device_range(target, size_bytes, true)) {
    last_error = std::string("memset ") + error_message;
    return false;
  }
  const DeviceAccess access_guard;
  std::memset(target, value, size_bytes);
  ++get_mutable_statistics().launch_count;
  return true;
}

const char* get_last_error() { return last_error.c_str(); }

bool wait_at_barrier(bool predicate) {
  has_true_predicate = has_true_predicate || predicate;
  yield_to_scheduler();
  return barrier_result;
}

void record_atomic(const void* address) {
  if (!is_global_memory(address)) return;
  // Disable access checks: the linker may have selected an instrumented instantiation of a library template.
  is_in_kernel = false;
  ++atomics_by_sector[reinterpret_cast<std::uintptr_t>(address) / 32];
  is_in_kernel = true;
}

void abort_kernel(const std::string& message) {
  last_error = message;
  yield_to_scheduler();
  std::abort();  // The next launch resets this fiber.
}

}  // namespace augscope::emulator
