#include "compute/launch/instruction_set.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace augscope::kernels {
namespace {

constexpr std::array<std::string_view, 3> kInstructionSetNames{"baseline", "avx2", "avx512"};

InstructionSet detect_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    return InstructionSet::Avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return InstructionSet::Avx2;
#endif
  return InstructionSet::Baseline;
}

}  // namespace

InstructionSet get_instruction_set() {
  static const InstructionSet selected_set = [] {
    const char* requested_name = std::getenv("AUGSCOPE_ISA");
    const auto requested_index =
        std::ranges::find(kInstructionSetNames, requested_name != nullptr ? requested_name : "") -
        kInstructionSetNames.begin();
    return std::min(detect_instruction_set(), static_cast<InstructionSet>(requested_index));
  }();
  return selected_set;
}

std::string_view get_instruction_set_name() {
  return kInstructionSetNames.at(static_cast<std::size_t>(get_instruction_set()));
}

}  // namespace augscope::kernels
