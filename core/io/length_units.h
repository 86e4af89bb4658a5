// The names of length units in NRRD and MetaImage headers.
#pragma once

#include <optional>
#include <string_view>

namespace augscope {

/// Returns the length in millimeters of the unit `unit_name`, which is in lower case, or std::nullopt if it is unknown.
[[nodiscard]] std::optional<double> find_unit_length_mm(std::string_view unit_name);

/// Returns the symbol of the unit of length `length_mm`, which must be a result of find_unit_length_mm().
[[nodiscard]] std::string_view get_unit_symbol(double length_mm);

}  // namespace augscope
