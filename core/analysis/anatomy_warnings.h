// Warnings about a pipeline's transforms that produce implausible anatomy or incorrect labels for a given scan.
#pragma once

#include "config/text_edits.h"
#include "image/volume.h"
#include "labels/label_scheme.h"
#include "pipeline/pipeline.h"

namespace augscope {

/// A change of the config that removes the cause of a warning. Apply it with make_set_value_edit().
struct QuickFix {
  std::string title;
  KeyPath key_path;
  std::string value_json;
};

struct AnatomyWarning {
  std::string message;
  KeyPath block_path;  ///< The block of the transform that causes the warning; empty if no single block does.
  std::optional<QuickFix> fix;
};

/// Returns sorted pairs of labels with similar voxel counts whose centroids are mirrored across the left-right midline
/// of the labeled anatomy.
[[nodiscard]] LabelPairs find_left_right_pairs(const Scan& scan);

/// Returns warnings about channels and labels that the config ignores, left-right flips of labels that belong to one
/// side but are in no pair, rotations that shear an anisotropic grid, and an assumed orientation. `anatomy` is the one
/// that `pipeline` samples with, and `label_scheme` has the label names of `scan`, if they are known.
[[nodiscard]] std::vector<AnatomyWarning> check_anatomy(const Pipeline& pipeline, const Scan& scan, Shape patch_shape,
                                                        const Anatomy& anatomy,
                                                        const std::optional<LabelScheme>& label_scheme);

/// Returns the message of each of `warnings`, followed by the title of its fix.
[[nodiscard]] std::vector<std::string> format_anatomy_warnings(const std::vector<AnatomyWarning>& warnings);

}  // namespace augscope
