#pragma once

#include "image/axis_permutation.h"

namespace augscope {

/// Returns the axis permutation that maps `other_volume` onto the grid of `image`. Either NIfTI form of either file
/// may match, and a file without a position is aligned by voxel index. Throws InputError if the grids differ in shape,
/// spacing or world position. `content_name` describes `other_volume` in messages, such as "label map".
[[nodiscard]] AxisPermutation find_axis_permutation(Volume& image, const Volume& other_volume,
                                                    std::string_view content_name);

/// Converts `label_map` to labels on the grid of `image`: permutes and flips axes as required, rounds near-integer
/// values, and decodes multiple channels as one-hot. Appends warnings to `image.warnings`.
/// Throws InputError if the grids do not match or `label_map` contains invalid label values.
[[nodiscard]] Labels align_label_map(Volume& image, const Volume& label_map);

/// Heuristic that distinguishes a label map from an image: true if `volume` is integer-valued and piecewise constant.
[[nodiscard]] bool is_probable_label_map(const Volume& volume);

}  // namespace augscope
