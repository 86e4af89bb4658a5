// The config parameters that refer to the anatomy instead of the array: named flip axes and the physical space.
#pragma once

#include "config/params.h"
#include "image/anatomy.h"

namespace augscope {

/// An array axis or an anatomical axis.
struct FlipAxis {
  bool is_anatomical = false;
  int index = 0;  ///< An AxisDirection::world_axis if `is_anatomical`, and otherwise an array axis.

  [[nodiscard]] int to_array_axis(const Anatomy& anatomy) const {
    return is_anatomical ? anatomy.find_array_axis(index) : index;
  }
};

/// Returns the config type of one FlipAxis: 0, 1, 2, "LR", "AP" or "SI".
[[nodiscard]] ValueType make_flip_axis_type();
/// Converts one value of make_flip_axis_type(), or a list of them.
[[nodiscard]] std::vector<FlipAxis> to_flip_axes(const Json& value);

enum class Space : std::uint8_t { Voxel, Physical };

/// Reads the config key space.
[[nodiscard]] Space read_space(Params& params, std::string description);
[[nodiscard]] std::string_view get_space_name(Space space);
/// Returns the Anatomy whose frame matrix maps array indices to the coordinates of `space`.
[[nodiscard]] inline Anatomy select_frame(Space space, const Anatomy& anatomy) {
  return space == Space::Physical ? Anatomy{anatomy.directions, anatomy.spacing} : Anatomy{};
}

}  // namespace augscope
