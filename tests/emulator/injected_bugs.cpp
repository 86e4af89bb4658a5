#include "emulator/injected_bugs.h"

#include "compute/launch/launchers.h"

namespace augscope::testing {
namespace {

struct SharedValues {
  int reversed_values[PrefixSum::kMaxElementCount];
  int values[PrefixSum::kMaxElementCount];
};

}  // namespace

void PrefixSum::run(kernels::Cuda launch_target) const {
  using kernels::Block;
  if (bug != Bug::MissingInitialization) {
    const PrefixSum* host_pointer = this;
    kernels::for_each_row(launch_target, Shape{1, 1, element_count}, [*this, host_pointer](kernels::Row row) {
      const int end = bug == Bug::Overrun ? element_count + 1 : element_count;
      const float value = bug == Bug::CapturedThis ? host_pointer->offset : offset;
      row.for_each(0, end, [&](int x) { target[x] = value; });
    });
  }
  kernels::for_each_block<SharedValues>(
      launch_target, 1, [*this](Block block, int /*task_index*/, SharedValues& shared_memory) {
        // Reversing twice makes each thread read values written by another thread.
        block.for_each(element_count, [&](int i) { shared_memory.reversed_values[i] = source[element_count - 1 - i]; });
        if (bug != Bug::MissingBarrier) block.synchronize();
        block.for_each(element_count,
                       [&](int i) { shared_memory.values[i] = shared_memory.reversed_values[element_count - 1 - i]; });
        if (bug == Bug::DivergentBarrier && threadIdx.x == 7) return;
        const int overrun_offset = bug == Bug::SharedMemoryOverrun ? kMaxElementCount : 0;
        block.exclusive_scan(
            element_count, [&](int i) { return (&shared_memory.values[0])[i + overrun_offset]; },
            [&](int i, int prefix_sum, int value) {
              target[bug == Bug::WrongLaneMapping ? i / 2 * 2 : i] += static_cast<float>(prefix_sum + value);
            });
      });
}

}  // namespace augscope::testing
