// The splits_final.json of a preprocessed dataset: generated, copied from the raw dataset, or written by the user.
#pragma once

#include "datasets/preprocessed/cache_record.h"
#include "datasets/preprocessed/dataset_preparation.h"

namespace augscope {

/// In all methods, `source_splits` are the splits that the raw dataset defines, or null.
class DatasetSplits {
 public:
  /// Reads the splits file of `dataset`, which must outlive this object.
  explicit DatasetSplits(const Dataset& dataset);

  /// Returns the split of `fold_name`, a fold index or "all". Generated splits are first adapted to the current cases,
  /// in memory. Throws InputError if the fold is malformed or lists unknown cases.
  [[nodiscard]] Split load_split(const std::string& fold_name) const;
  /// Returns load_split(), and throws InputError if the fold omits cases or its training and validation cases overlap,
  /// unless `overrides` allow it.
  [[nodiscard]] Split load_checked_split(const std::string& fold_name, const DatasetOverrides& overrides) const;
  /// Returns the cases that `run` was started with if augscope generates the fold, and otherwise load_split().
  [[nodiscard]] Split restore_split(const std::string& fold_name, const ResumedRun& run) const;

  /// Returns true if the file was not edited, but the raw dataset's splits were added, changed or removed.
  [[nodiscard]] bool has_source_changed(const Json& source_splits) const;
  /// Throws InputError if `source_splits` differ from a file that augscope may not overwrite.
  void check_source_conflict(const Json& source_splits) const;
  /// Returns true if update_file() is required, or is possible and would change the file.
  [[nodiscard]] bool is_file_outdated(const Json& source_splits) const;
  /// Copies `source_splits`, or generates or extends the splits. The caller must hold the directory's lock.
  void update_file(const Json& source_splits, const std::function<void(const std::string&)>& log_message);

 private:
  [[nodiscard]] bool equals_stored_splits(const Json& splits) const;
  [[nodiscard]] bool has_nnunet_default_splits() const;
  [[nodiscard]] bool is_generated() const { return origin_ == CacheRecord::Origin::Generated; }
  [[nodiscard]] bool is_extra_fold(const std::string& fold_name) const;
  [[nodiscard]] const std::map<std::string, std::string>& get_image_keys() const;
  [[nodiscard]] const Json& get_current_splits() const;

  const Dataset& dataset_;
  Manifest manifest_;
  CacheRecord record_;
  Path path_;
  Json stored_splits_;  ///< Null if the file does not exist.
  CacheRecord::Origin origin_ = CacheRecord::Origin::Generated;
  mutable std::map<std::string, std::string> image_key_by_case_;
  mutable std::optional<Json> current_splits_;
};

}  // namespace augscope
