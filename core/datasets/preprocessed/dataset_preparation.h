// Runs the validation, planning and preprocessing steps that a dataset still requires.
#pragma once

#include <functional>

#include "datasets/preprocessed/dataset.h"

namespace augscope {

/// Options that accept input which is rejected by default. Each member is named after its command-line flag.
struct DatasetOverrides {
  bool allow_degenerate = false;      ///< Accept scans whose size or intensities are degenerate after preprocessing.
  bool keep_plans = false;            ///< Use the existing plans although they do not fit the data.
  bool allow_unused_cases = false;    ///< Accept a user-defined fold that omits cases.
  bool allow_split_overlap = false;   ///< Accept a fold with one image or subject in both training and validation.
  bool allow_outdated_cache = false;  ///< Accept a preprocessed directory whose raw dataset has changed.
};

/// The inputs with which a run was started.
struct ResumedRun {
  Path plans_path;  ///< The plans.json in the model directory.
  std::vector<std::string> train_ids;
  std::vector<std::string> validation_ids;  ///< Empty if the run record does not list them.
};

struct PreprocessOptions {
  std::string source_path;  ///< The path of a raw directory, data list or preprocessed directory, or "phantom".
  std::function<Path(const std::string& dataset_name)> get_output_directory;
  PlansSelection plans_selection;
  int thread_count = 1;
  std::function<void(const std::string&)> log_message;
  /// If true, a new array directory stores .npz instead of .b2nd files. An existing directory keeps its format, because
  /// nnU-Net allows one format per directory.
  bool use_npz = false;
  DatasetOverrides overrides;
  /// If set, a directory without plans gets the plans and case IDs of this run, and the checks that apply only to a new
  /// run are skipped.
  std::optional<ResumedRun> resumed_run;

  /// Returns the preprocessed dataset. Plans and splits that augscope did not write, or that were edited, are never
  /// overwritten, and a file lock serializes concurrent processes. Throws InputError, listing all dataset errors.
  [[nodiscard]] Dataset prepare_dataset() const;
  /// Returns the cases of fold `fold_name`: for `resumed_run`, those it was started with. For a new run, throws
  /// InputError if the fold omits cases or its training and validation cases overlap, unless `overrides` allow it.
  [[nodiscard]] Split select_split(const Dataset& dataset, const std::string& fold_name) const;
};

/// Returns the dataset name used for output directories, without reading any scan. Throws InputError if `source_path`
/// is not a dataset.
[[nodiscard]] std::string resolve_dataset_name(const std::string& source_path, const PlansSelection& plans_selection);
[[nodiscard]] bool is_preprocessed(const Path& source_path);
/// Returns `root_directory` / `dataset_name`, or `root_directory` if it is already a preprocessed dataset directory.
[[nodiscard]] Path get_preprocessed_directory(const Path& root_directory, const std::string& dataset_name);

}  // namespace augscope
