// Evaluates models on labeled cases, both clean and under appearance shifts.
#pragma once

#include "analysis/audit/report.h"
#include "datasets/preprocessed/preprocessing.h"
#include "inference/model.h"

namespace augscope {

struct AuditOptions {
  std::vector<std::string> model_directories;
  std::vector<std::string> model_names;  ///< Display name of each model; defaults to its directory name.
  ModelOptions model_options;            ///< Options for all models; `directory` is ignored.
  std::string dataset_path;
  std::string splits_path;
  std::vector<std::string> shift_names;  ///< The shifts to evaluate; an empty list selects all shifts.
  std::uint64_t seed = 0;
  int level_count = 3;
  int max_case_count = 0;  ///< Maximum number of cases to evaluate; 0 disables the limit.
  bool use_all_cases = false;
  bool assume_new_subjects = false;  ///< If true, only a case with the image of a training case is excluded.
  bool match_by_value = false;       ///< If true, classes are matched by label value instead of by name.
  /// A ResultJournal that receives the scores of each finished case, and from which they are resumed. May be empty.
  Path journal_path;

  using MessageCallback = std::function<void(const std::string& message)>;

  /// Validates the models and cases, calls `on_start` with a summary message, and runs the audit. Throws InputError if
  /// a model or the dataset is invalid, or if no case can be scored. Other failed cases are in the report's `errors`.
  [[nodiscard]] AuditReport run_audit(const Device& device, const MessageCallback& on_start,
                                      const MessageCallback& on_warning) const;
};

/// Converts `scan` to the input sample of a shift. As in training, the ignore label is mapped to kIgnoreLabel.
[[nodiscard]] Sample make_audit_sample(const Scan& scan, const LabelScheme& scheme);

/// Reads the case at `case_index` of `report` and preprocesses it for `model`, with its labels in the model's
/// numbering. Throws InputError if the case is missing or its files or the model's weights have changed since the
/// audit.
[[nodiscard]] PreprocessResult preprocess_audit_case(const AuditReport& report, std::size_t case_index,
                                                     const Model& model, int thread_count);

}  // namespace augscope
