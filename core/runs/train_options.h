#pragma once

#include "datasets/preprocessed/dataset_preparation.h"
#include "runs/run_directory.h"

namespace augscope {

/// The command-line flag that sets one member of DatasetOverrides.
struct DatasetOverrideFlag {
  const char* name;  ///< The flag without its leading dashes.
  bool DatasetOverrides::* member;
  const char* help_text;
};

inline constexpr auto kDatasetOverrideFlags = std::to_array<DatasetOverrideFlag>(
    {{"allow-degenerate", &DatasetOverrides::allow_degenerate,
      "Accept scans whose size or intensities are degenerate after preprocessing"},
     {"keep-plans", &DatasetOverrides::keep_plans, "Use existing plans although the data has changed"},
     {"allow-unused-cases", &DatasetOverrides::allow_unused_cases, "Accept a splits_final.json that omits cases"},
     {"allow-split-overlap", &DatasetOverrides::allow_split_overlap,
      "Accept a fold with one image or subject in both training and validation"},
     {"allow-outdated-cache", &DatasetOverrides::allow_outdated_cache,
      "Accept a preprocessed directory whose raw dataset has changed"}});

/// The options of `augscope train`, from the command line or the explorer's launcher.
struct TrainOptions {
  std::string dataset_source;
  std::string config_source;
  std::string output_directory;
  /// If empty, preprocessed data is stored in a subdirectory of `output_directory`.
  std::string preprocessed_directory;
  std::string tag;
  PlansSelection plans_selection;
  RunSettings settings;
  std::string device_name = "auto";
  std::string precision_name = "auto";
  int thread_count = 0;
  int worker_count = -1;  ///< Number of loader threads; -1 selects the device's default.
  int save_interval_seconds = 300;
  int timeout_seconds = 1800;
  bool resume = false;
  bool deterministic = false;
  bool skip_validation = false;
  DatasetOverrides dataset_overrides;

  /// Returns the options that resume the run in `run_directory`. If the original config was edited or moved,
  /// `config_source` is the run's copy. Throws InputError if run.json or that copy is missing or invalid.
  [[nodiscard]] static TrainOptions from_run(const RunDirectory& run_directory);
  /// Returns the command-line arguments, starting with "train". Omits the options that have their default value.
  [[nodiscard]] std::vector<std::string> to_arguments() const;
};

}  // namespace augscope
