// Overlap metrics between predicted and reference labels, as in nnU-Net's summary.json.
#pragma once

#include "base/files.h"
#include "metrics/class_matching.h"
#include "ops/channel_buffer.h"

namespace augscope {

[[nodiscard]] ConfusionMatrix compute_confusion_matrix(const Label* reference_labels, const Label* predicted_labels,
                                                       std::ptrdiff_t voxel_count);
/// Returns the metrics by structure key. Dice and IoU are NaN for a structure absent from both reference and
/// prediction.
[[nodiscard]] Json compute_metrics(const ConfusionMatrix& confusion_matrix, const ClassMatching& matching);
[[nodiscard]] Json compute_metrics(const ConfusionMatrix& confusion_matrix, const LabelScheme& scheme);

/// Returns the mean Dice over the structures present in the reference or the prediction, or NaN if no structure is
/// present. An undeclared label counts as a structure.
[[nodiscard]] double compute_mean_dice(const ConfusionMatrix& confusion_matrix, ClassMatching matching);
[[nodiscard]] double compute_mean_dice(const ConfusionMatrix& confusion_matrix, const LabelScheme& scheme);

struct EvaluationSummary {
  struct FilePair {
    Path prediction_path;
    Path reference_path;
  };
  Json summary;
  std::vector<std::string> warnings;  ///< The readers' warnings, and the classes that a dataset.json does not declare.

  /// Computes the metrics of `file_pairs` for the classes of `matching` and for every other label value in the files.
  /// Throws InputError listing every file pair that cannot be compared. `allow_default_spacing` accepts a file that has
  /// no orientation and a spacing of 1 mm against a file with any spacing.
  [[nodiscard]] static EvaluationSummary evaluate_files(const std::vector<FilePair>& file_pairs, ClassMatching matching,
                                                        int thread_count, bool allow_default_spacing = false);
  /// Returns one text line per structure with its Dice, followed by a line with the mean Dice.
  [[nodiscard]] std::vector<std::string> format_lines() const;
};

/// Formats `dice` with four decimals, or as "not present" for NaN.
[[nodiscard]] std::string format_dice(double dice);

}  // namespace augscope
