#include "io/length_units.h"

#include <algorithm>
#include <array>

namespace augscope {
namespace {

struct LengthUnit {
  std::string_view name;
  double length_mm;
};

/// The first entry of each length has the unit's symbol.
constexpr auto kLengthUnits = std::to_array<LengthUnit>({{"nm", 1e-6},
                                                         {"nanometer", 1e-6},
                                                         {"nanometre", 1e-6},
                                                         {"um", 1e-3},
                                                         {"\u00B5m", 1e-3},
                                                         {"\u03BCm", 1e-3},
                                                         {"micron", 1e-3},
                                                         {"micrometer", 1e-3},
                                                         {"micrometre", 1e-3},
                                                         {"mm", 1},
                                                         {"millimeter", 1},
                                                         {"millimetre", 1},
                                                         {"cm", 10},
                                                         {"centimeter", 10},
                                                         {"centimetre", 10},
                                                         {"m", 1000},
                                                         {"meter", 1000},
                                                         {"metre", 1000}});

}  // namespace

std::optional<double> find_unit_length_mm(std::string_view unit_name) {
  if (unit_name.size() > 2 && unit_name.ends_with('s')) unit_name.remove_suffix(1);
  const auto* match = std::ranges::find(kLengthUnits, unit_name, &LengthUnit::name);
  return match != kLengthUnits.end() ? std::optional(match->length_mm) : std::nullopt;
}

std::string_view get_unit_symbol(double length_mm) {
  return std::ranges::find(kLengthUnits, length_mm, &LengthUnit::length_mm)->name;
}

}  // namespace augscope
