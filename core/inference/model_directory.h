// Finds a model's directory and selects its folds, without loading weights.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace augscope {

struct ModelOptions {
  Path directory;  ///< The model directory or a fold directory.
  /// The folds to load; an empty list selects every fold that has the checkpoint `checkpoint_name`.
  std::vector<std::string> folds;
  std::string checkpoint_name = "final";
  std::string precision_name = "auto";
  bool use_mirroring = true;      ///< Enables test-time mirroring along the axes that the checkpoint allows.
  double logit_memory_bytes = 0;  ///< Memory limit for the blended logits; 0 selects the device's default.
  /// An orientation code that replaces the recorded training orientation. Ignored if empty or if the reader reorients.
  std::string training_orientation;
  bool allow_degenerate = false;  ///< Accepts scans that preprocessing makes degenerate.
};

struct FoldSelection {
  Path model_directory;  ///< The directory that contains plans.json.
  std::vector<std::string> folds;
  std::vector<std::string> warnings;

  /// Selects `options.folds`, else the fold of a fold directory, else every fold that has the checkpoint. Throws
  /// InputError if a checkpoint is missing or stale, or if no fold was requested and the folds are not one ensemble.
  [[nodiscard]] static FoldSelection from_options(const ModelOptions& options);
};

/// Returns the trained folds if `options` requests no fold and they are not one ensemble, and an empty list otherwise.
[[nodiscard]] std::vector<std::string> list_fold_choices(const ModelOptions& options);

}  // namespace augscope
