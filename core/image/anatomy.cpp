#include "image/anatomy.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace augscope {

int find_paired_label(const LabelPairs& label_pairs, int label) {
  for (const auto& [first_label, second_label] : label_pairs) {
    if (label == first_label) return second_label;
    if (label == second_label) return first_label;
  }
  return label;
}

void check_label_pairs(const LabelPairs& label_pairs) {
  std::set<int> paired_labels;
  for (const auto& [first_label, second_label] : label_pairs) {
    for (const int label : {first_label, second_label}) {
      if (label < 1 || label > limits::kMaxLabel)
        throw InputError(fmt::format("label_pairs contains {}, outside the range [1, {}]", label, limits::kMaxLabel));
      if (!paired_labels.insert(label).second)
        throw InputError(fmt::format("label_pairs contains label {} more than once", label));
    }
  }
}

std::string format_label_pairs(const LabelPairs& label_pairs) {
  std::vector<std::string> pair_texts;
  pair_texts.reserve(label_pairs.size());
  for (const auto& [first_label, second_label] : label_pairs)
    pair_texts.push_back(fmt::format("{}/{}", first_label, second_label));
  return join(pair_texts);
}

Anatomy Anatomy::from_grid(const Grid& grid, LabelPairs label_pairs) {
  const std::array<AxisDirection, 3> file_directions = (grid.space_code != 0 ? grid : Grid{}).compute_axis_directions();
  return {{file_directions[2], file_directions[1], file_directions[0]},
          grid.get_array_spacing(),
          std::move(label_pairs),
          grid.space_code == 0};
}

Anatomy Anatomy::from_axis_codes(std::string_view axis_codes, const Vector& spacing) {
  if (!std::ranges::all_of(spacing, [](double size_mm) { return std::isfinite(size_mm) && size_mm > 0; }))
    throw InputError(fmt::format("spacing must be positive and finite, got {}", join(spacing)));
  return {parse_orientation_code(std::string(axis_codes)), spacing};
}

std::string Anatomy::get_axis_codes() const { return format_orientation_code(directions); }

int Anatomy::find_array_axis(int world_axis) const {
  return static_cast<int>(std::ranges::find(directions, world_axis, &AxisDirection::world_axis) - directions.begin());
}

Affine Anatomy::make_frame_matrix(Shape shape) const {
  Affine frame_matrix{{}};
  for (int axis = 0; axis < 3; ++axis) {
    auto& row = frame_matrix.rows[2 - directions[axis].world_axis];
    row[axis] = directions[axis].is_reversed ? -spacing[axis] : spacing[axis];
    row[3] = directions[axis].is_reversed ? (shape[axis] - 1) * spacing[axis] : 0;
  }
  return frame_matrix;
}

}  // namespace augscope
