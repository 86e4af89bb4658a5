// Candidate patch centers for each structure: nnU-Net's class_locations.
#pragma once

#include "formats/pickle.h"
#include "labels/label_scheme.h"
#include "ops/channel_buffer.h"

namespace augscope {

struct ClassLocations {
  /// True if the locations were sampled from all non-ignored voxels instead of one structure.
  bool is_annotated_set = false;
  PickleNode::Array coordinate_array;  ///< An array of shape (N, 4) with one row (0, z, y, x) per sampled voxel.
  std::shared_ptr<const void> storage_owner;

  [[nodiscard]] int size() const {
    return coordinate_array.shape.empty() ? 0 : static_cast<int>(coordinate_array.shape[0]);
  }
  [[nodiscard]] Index3 get_voxel_index(int row_index) const;
};

/// Returns one entry per structure, followed by one for the annotated voxels if `label_scheme` has an ignore label.
/// Each entry holds max(10,000, 1 %) of its voxels, sampled deterministically for a given label map.
[[nodiscard]] std::vector<ClassLocations> sample_class_locations(const Label* labels, Shape shape,
                                                                 const LabelScheme& label_scheme);

/// Parses `dict_node`, the class_locations dict of a case pickle. The results share `storage_owner`, which owns the
/// pickle bytes.
[[nodiscard]] std::vector<ClassLocations> parse_class_locations(const PickleNode& dict_node,
                                                                const std::shared_ptr<const void>& storage_owner);
[[nodiscard]] Json serialize_class_locations(const std::vector<ClassLocations>& locations,
                                             const LabelScheme& label_scheme);

}  // namespace augscope
