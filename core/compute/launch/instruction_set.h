#pragma once

#include <cstdint>
#include <string_view>

namespace augscope::kernels {

enum class InstructionSet : std::uint8_t { Baseline, Avx2, Avx512 };

/// Returns the widest instruction set that the CPU supports, limited by AUGSCOPE_ISA (baseline or avx2) if set.
[[nodiscard]] InstructionSet get_instruction_set();
[[nodiscard]] std::string_view get_instruction_set_name();

}  // namespace augscope::kernels
