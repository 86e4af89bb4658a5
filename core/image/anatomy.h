// What a pipeline needs to know about the patient in an array: axis directions, voxel size and left/right label pairs.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "image/grid.h"

namespace augscope {

/// Pairs of label values that a left-right flip exchanges.
using LabelPairs = std::vector<std::pair<int, int>>;

/// Returns the label that `label_pairs` pairs with `label`, or `label` if it is in no pair.
[[nodiscard]] int find_paired_label(const LabelPairs& label_pairs, int label);
/// Throws InputError unless every label of `label_pairs` is a positive label value that occurs only once.
void check_label_pairs(const LabelPairs& label_pairs);
/// Formats `label_pairs` as, for example, "1/2, 5/6".
[[nodiscard]] std::string format_label_pairs(const LabelPairs& label_pairs);

/// The names of the anatomical axes in a config, indexed by AxisDirection::world_axis.
inline constexpr std::array<std::string_view, 3> kAnatomicalAxisNames{"LR", "AP", "SI"};
inline constexpr int kLeftRightWorldAxis = 0;

/// The default value describes an isotropic RAS file, whose array axes 0, 1 and 2 point to S, A and R.
struct Anatomy {
  std::array<AxisDirection, 3> directions{{{2}, {1}, {0}}};  ///< The direction of each array axis.
  Vector spacing{1, 1, 1};                                   ///< The voxel size along each array axis, in millimeters.
  LabelPairs label_pairs;
  bool is_orientation_assumed = false;  ///< True if the scan has no orientation and counts as RAS.

  /// If `grid` has no orientation, the result has the default directions.
  [[nodiscard]] static Anatomy from_grid(const Grid& grid, LabelPairs label_pairs = {});
  /// `axis_codes` has one letter per array axis, which names the direction of increasing index: "SAR" is the default.
  /// Throws InputError if `axis_codes` does not name three different axes, or `spacing` is not positive and finite.
  [[nodiscard]] static Anatomy from_axis_codes(std::string_view axis_codes, const Vector& spacing = {1, 1, 1});

  /// Returns the `axis_codes` of from_axis_codes().
  [[nodiscard]] std::string get_axis_codes() const;
  /// Returns the array axis along `world_axis`; see AxisDirection.
  [[nodiscard]] int find_array_axis(int world_axis) const;
  /// Returns the matrix from an index in an array of `shape` to the anatomical frame: millimeters toward S, A and R,
  /// measured from the most inferior, posterior and left voxel. It is the identity for the default Anatomy.
  [[nodiscard]] Affine make_frame_matrix(Shape shape) const;
};

}  // namespace augscope
