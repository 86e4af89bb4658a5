// Decides which plans a preprocessed directory uses after its raw dataset has changed.
#pragma once

#include "datasets/planning/planning.h"
#include "datasets/preprocessed/cache_record.h"
#include "datasets/preprocessed/dataset_preparation.h"

namespace augscope {

struct PlansUpdate {
  DatasetFingerprint dataset_fingerprint;  ///< Of all cases, as the reader of `plans` reads them.
  Plans plans;
  bool is_generated = false;  ///< True if `plans` were computed from `dataset_fingerprint`.
  DataProfile data_profile;   ///< The profile to store for `plans`.

  /// Validates every case, and returns the plans in `plans_path` if they fit the data. Computes new plans if there are
  /// none, or if they are augscope's, unedited and used by no run, and either do not fit or `are_all_cases_stale`.
  /// Throws InputError if other plans do not fit. Writes no file.
  [[nodiscard]] static PlansUpdate from_raw_dataset(const RawDataset& raw_dataset, const Path& plans_path,
                                                    const PreprocessOptions& options, bool are_all_cases_stale);
};

/// Returns one message for each reason why the existing plans in `directory` do not fit `raw_dataset`. Reads the scans
/// only if they differ from the manifest, and changes neither plans nor arrays. Throws InputError for an invalid
/// dataset.
[[nodiscard]] std::vector<std::string> describe_plans_conflicts(const RawDataset& raw_dataset, const Path& directory,
                                                                const PlansSelection& plans_selection,
                                                                const DatasetFingerprint::Options& options);

/// Checks arrays that nnU-Net or an earlier release wrote without comparing the data with the plans. Throws InputError
/// if the cases differ in orientation, or if the plans clipped the foreground of a CT channel in every sampled case.
void check_stored_arrays_fit_plans(const Dataset& dataset);

}  // namespace augscope
