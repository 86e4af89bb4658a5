// One scan preprocessed in memory with a plans file, which yields the same patches as the training loader.
#pragma once

#include "datasets/preprocessed/dataset.h"

namespace augscope {

class PreprocessedCase {
 public:
  /// Preprocesses `scan` according to `plans`. If `label_scheme` is empty, each label in `scan` is a class. Throws
  /// InputError if `scan` is incompatible with `plans`. `allow_degenerate` is passed to preprocess_scan().
  PreprocessedCase(Scan scan, Plans plans, std::optional<LabelScheme> label_scheme, int thread_count,
                   bool allow_degenerate = false);

  /// Reads the label scheme from the dataset.json in the directory of `plans_path`, or returns std::nullopt if that
  /// file does not exist.
  [[nodiscard]] static std::optional<LabelScheme> read_adjacent_label_scheme(const Path& plans_path);

  [[nodiscard]] const Plans& get_plans() const { return plans_; }
  /// Returns the preprocessed scan, in network axis order.
  [[nodiscard]] const Scan& get_scan() const { return scan_; }
  /// Returns the anatomy of every patch, with the label pairs from the names of the label scheme.
  [[nodiscard]] const Anatomy& get_anatomy() const { return anatomy_; }
  /// Returns the unaugmented patch that the training loader samples from this case for `sample_key`.
  [[nodiscard]] Sample sample_patch(const Device& device, SampleKey sample_key, int batch_size) const;

 private:
  Plans plans_;
  Scan scan_;
  LabelScheme label_scheme_;
  CaseInMemory case_arrays_;
  Anatomy anatomy_;
};

}  // namespace augscope
