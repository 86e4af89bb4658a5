#include "transforms/anatomy_params.h"

#include <algorithm>

namespace augscope {

ValueType make_flip_axis_type() {
  return types::make_integer(0, 2) | types::make_choice({kAnatomicalAxisNames.begin(), kAnatomicalAxisNames.end()});
}

std::vector<FlipAxis> to_flip_axes(const Json& value) {
  std::vector<FlipAxis> flip_axes;
  // Iterating over a Json visits a scalar once.
  for (const Json& item : value) {
    flip_axes.push_back(
        {item.is_string(), item.is_string()
                               ? static_cast<int>(std::ranges::find(kAnatomicalAxisNames, item.get<std::string>()) -
                                                  kAnatomicalAxisNames.begin())
                               : item.get<int>()});
  }
  return flip_axes;
}

Space read_space(Params& params, std::string description) {
  const auto space = params.read_choice<Space>("space", {get_space_name(Space::Voxel), get_space_name(Space::Physical)},
                                               std::move(description));
  params.mark_as_extension("space");
  return space;
}

std::string_view get_space_name(Space space) { return space == Space::Physical ? "physical" : "voxel"; }

}  // namespace augscope
