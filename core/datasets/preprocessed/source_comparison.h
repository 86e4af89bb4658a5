// Compares a raw dataset, by content, with the preprocessed directory that was made from it.
#pragma once

#include "datasets/preprocessed/dataset.h"

namespace augscope {

class SourceComparison {
 public:
  /// If `raw_dataset` is a data list, each case that `directory` already contains keeps the ID that it has there.
  SourceComparison(RawDataset raw_dataset, Path directory, int thread_count);

  [[nodiscard]] const RawDataset& get_raw_dataset() const { return raw_dataset_; }
  [[nodiscard]] FileIdentityCache& get_identity_cache() { return identity_cache_; }

  /// Returns true if the keys of `stored_dataset_json` that affect training equal those of the raw dataset.
  [[nodiscard]] bool matches_dataset_json(const Json& stored_dataset_json) const;
  /// Returns true if at least one raw case has the same files as its entry in `manifest`.
  [[nodiscard]] bool matches_any_case(const Manifest& manifest);
  /// Returns the sorted IDs of the raw cases that `dataset` lacks, or has preprocessed from other files. `manifest` is
  /// that of `dataset`.
  [[nodiscard]] std::vector<std::string> find_changed_cases(const Dataset& dataset, const Manifest& manifest);

 private:
  [[nodiscard]] std::vector<Manifest::Entry> compute_current_entries();
  void adopt_stored_case_ids();
  [[nodiscard]] bool matches_reference_file(const Dataset& dataset, const RawCase& raw_case);

  RawDataset raw_dataset_;
  Path directory_;
  int thread_count_;
  FileIdentityCache identity_cache_;
};

/// Throws InputError if the raw dataset in the manifest of `dataset` still exists and has changed since preprocessing.
void check_source_unchanged(const Dataset& dataset, int thread_count);

}  // namespace augscope
