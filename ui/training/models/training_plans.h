// Makes a new training run use the plans of the preview.
#pragma once

#include "runs/train_options.h"
#include "ui/input/models/preview_input.h"

namespace augscope {

/// The options of a new run, and the plans file that must be created before it starts.
struct TrainingRequest {
  TrainOptions options;
  Path plans_copy_path;  ///< Empty if the plans are already in the preprocessed directory.
  Json plans_document;   ///< The content of `plans_copy_path`.

  /// Returns `options` with the preprocessed directory, plans name and configuration that select `active_plans`. Plans
  /// that are not in a preprocessed directory of the dataset get a copy, whose name differs from that of any other
  /// plans there. Writes no file. Throws InputError if the dataset is invalid, or is preprocessed but lacks these
  /// plans.
  [[nodiscard]] static TrainingRequest from_plans(TrainOptions options, const ActivePlans& active_plans);

  /// Creates `plans_copy_path`, unless it is empty. Throws InputError if the file exists with other content.
  void write_plans_copy() const;
};

}  // namespace augscope
