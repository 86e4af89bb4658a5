#pragma once

#include <map>

#include "ops/sample.h"

namespace augscope {

/// Maps each positive label that is present to its voxel count.
using LabelCounts = std::map<int, int>;

/// Returns the voxel count of each positive label in `sample`. Synchronizes `device`.
[[nodiscard]] LabelCounts count_labels(const Device& device, const Sample& sample);

/// Returns the labels of `counts_before` whose voxels are all gone in `counts_after`. `exchanged_pairs` were exchanged
/// in between; see Trace::find_exchanged_pairs().
[[nodiscard]] std::vector<int> find_removed_labels(const LabelCounts& counts_before, const LabelCounts& counts_after,
                                                   const LabelPairs& exchanged_pairs = {});

}  // namespace augscope
