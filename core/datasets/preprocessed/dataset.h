// A preprocessed dataset, in nnU-Net's layout.
#pragma once

#include "datasets/planning/splits.h"
#include "datasets/preprocessed/manifest.h"
#include "datasets/preprocessed/stored_case.h"

namespace augscope {

struct PlansSelection {
  std::string plans_name = Plans::kDefaultName;
  std::string configuration_name = Plans::kDefaultConfigurationName;
};

struct Dataset {
  std::string name;
  Path directory;
  Json dataset_json;
  LabelScheme label_scheme;
  Plans plans;
  std::vector<std::string> case_ids;  ///< The sorted case IDs. Empty if no case is preprocessed for `plans`.
  Path plans_path;

  /// Opens `directory` read-only. Throws InputError if dataset.json or the plans file is missing or invalid, or if
  /// their channel counts differ.
  [[nodiscard]] static Dataset open(const Path& directory, const PlansSelection& plans_selection);
  /// Returns the dataset that open() gives once `dataset_json` and `plans` are stored in the directory of `plans_path`.
  [[nodiscard]] static Dataset from_metadata(const Path& plans_path, Json dataset_json, Plans plans);

  [[nodiscard]] Path get_array_directory() const { return directory / plans.data_identifier; }
  /// Returns the extension of the label maps that are written for this dataset.
  [[nodiscard]] std::string get_file_extension() const {
    return get_output_extension(dataset_json.value("file_ending", ".nii.gz"));
  }
  /// Returns the path of the ground truth label file of `case_id`, which is on the original scan grid.
  [[nodiscard]] Path get_reference_path(const std::string& case_id) const {
    return directory / "gt_segmentations" / (case_id + get_file_extension());
  }
  /// Returns the inputs of the arrays other than the raw files.
  [[nodiscard]] Json get_preprocessing_config() const;
  [[nodiscard]] Manifest read_manifest() const;
  /// Returns the lock file path. Training runs hold a shared lock while reading the arrays; modifying them requires an
  /// exclusive lock. The file is outside the array directory because nnU-Net rejects extra files there.
  [[nodiscard]] Path get_usage_lock_path() const { return directory / ("." + plans.data_identifier + ".in-use"); }
  /// Throws InputError, listing all errors, unless every case is readable and was preprocessed with `plans`.
  void check_cases_complete() const;
  /// Returns the split of `fold_name` as DatasetSplits::load_split() does.
  [[nodiscard]] Split load_split(const std::string& fold_name) const;
  /// Records that the run in `run_directory` uses `plans`, so that they are not replaced while that run exists.
  void register_run(const Path& run_directory) const;
  [[nodiscard]] StoredCase open_case(const std::string& case_id) const {
    return {get_array_directory(), case_id, label_scheme};
  }
};

}  // namespace augscope
