// Finds the left/right pairs among a dataset's labels from their names.
#pragma once

#include "image/anatomy.h"
#include "labels/label_scheme.h"

namespace augscope {

/// Returns the sorted pairs of label values whose names differ only in the side: left/right, l/r, lh/rh or lt/rt, in
/// any case and position. With regions, a label is paired with the label that is in the opposite regions.
[[nodiscard]] LabelPairs find_label_pairs(const LabelScheme& label_scheme);

/// Returns the names in `label_scheme` that name a side, but whose labels `label_pairs` does not move to the other
/// side.
[[nodiscard]] std::vector<std::string> list_unpaired_names(const LabelScheme& label_scheme,
                                                           const LabelPairs& label_pairs);

/// Returns the labels of the dataset.json that describes the label file `label_path`: the one beside the file or beside
/// its labels* or gt_segmentations directory. Returns std::nullopt if there is none, and appends to `warnings` if it is
/// unreadable.
[[nodiscard]] std::optional<LabelScheme> find_label_scheme(const Path& label_path, std::vector<std::string>& warnings);

}  // namespace augscope
