// The identity of a run: the settings and the digests of all inputs that determine its weights and its validation.
#pragma once

#include "runs/run_directory.h"

namespace augscope {

class RunIdentity {
 public:
  /// For a dataset without a manifest, reads each array file that has changed since `run_directory` recorded it.
  RunIdentity(const RunSettings& settings, const Dataset& dataset, const Split& split, const RunRecord& record,
              const RunDirectory& run_directory, int thread_count);

  /// Returns the object that a checkpoint stores. A key is an option name, or a description that starts with "the ".
  [[nodiscard]] const Json& get_values() const { return values_; }
  /// Throws InputError, listing each difference, if a key of `saved_values` has a different value now.
  void check_resumable(const Json& saved_values) const;
  /// Records the checksums of the array files in the run directory, so that resuming need not read them again.
  void save_array_identities() const;

 private:
  [[nodiscard]] std::string compute_array_digest(const Dataset& dataset, const std::vector<std::string>& case_ids,
                                                 int thread_count);

  Json values_;
  Path array_identities_path_;
  /// FileIdentity values, keyed by path relative to the dataset's directory.
  std::map<std::string, Json> array_identities_;
};

}  // namespace augscope
