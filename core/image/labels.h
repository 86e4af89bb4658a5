#pragma once

#include <vector>

#include "compute/device.h"

namespace augscope {

/// The loader maps the dataset's ignore label to this value, so that no transform treats it as a foreground class.
inline constexpr Label kIgnoreLabel = -2;

/// A label map. Negative labels are treated as background, except for -1 in the CPU section.
struct Labels {
  Buffer<Label> voxels;  ///< The label of each voxel. Null for a sample without labels.
  /// A sorted list that contains 0 and every value in `voxels`, and may contain unused values.
  std::vector<int> values;

  explicit operator bool() const { return voxels != nullptr; }
  void add_value(int value);
};

}  // namespace augscope
