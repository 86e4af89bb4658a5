// Records the content of the raw files of each preprocessed case, to detect modified files.
#pragma once

#include <map>
#include <optional>

#include "datasets/raw/raw_dataset.h"
#include "formats/file_identity_cache.h"

namespace augscope {

class Manifest {
 public:
  static constexpr int kVersion = 1;

  struct Entry {
    std::vector<FileIdentity> files;             ///< The image files, followed by the label file.
    std::vector<FileIdentity> data_files;        ///< The voxel data files that headers in `files` refer to.
    std::optional<FileIdentity> reference_file;  ///< The file in gt_segmentations, if it was recorded.
    std::string voxel_digest;                    ///< The result of compute_voxel_digest(), if it was recorded.
    /// The modification time of each of `files`. The format includes it, but it is never compared.
    std::vector<std::int64_t> modification_times;

    /// Returns the current `files` and `data_files` of `raw_case`, or no files if one is unreadable.
    [[nodiscard]] static Entry from_raw_case(const RawCase& raw_case, FileIdentityCache& identity_cache);
    /// Compares `files` and, if this entry has any, `data_files`.
    [[nodiscard]] bool has_same_files(const Entry& other) const;
  };

  /// Loads `path`, or creates an empty manifest if it does not exist. `preprocessing_config` holds all other inputs
  /// that the arrays depend on; if it differs from the stored value, every case is stale.
  Manifest(Path path, Json preprocessing_config);

  [[nodiscard]] static Path get_path(const Path& array_directory);
  /// Reads all manifests in `directory`, regardless of their plans.
  [[nodiscard]] static std::vector<Manifest> read_manifests(const Path& directory);

  /// Returns the size and CRC-32 of the first image of `raw_case`, which identify it independently of its file name.
  [[nodiscard]] static std::string compute_image_checksum(const RawCase& raw_case);
  /// Returns the recorded image checksums of `case_ids`, skipping cases that are not in the manifest.
  [[nodiscard]] std::vector<std::string> get_image_checksums(const std::vector<std::string>& case_ids) const;
  /// Returns the recorded voxel digests of `case_ids`, skipping cases that have none.
  [[nodiscard]] std::vector<std::string> get_voxel_digests(const std::vector<std::string>& case_ids) const;
  /// Returns a hash of the recorded file checksums of `case_ids`.
  [[nodiscard]] std::string compute_digest(const std::vector<std::string>& case_ids) const;

  [[nodiscard]] bool exists_on_disk() const { return !source_path_.empty(); }
  /// Returns the raw dataset path that is recorded in the manifest.
  [[nodiscard]] const std::string& get_source_path() const { return source_path_; }
  [[nodiscard]] const std::map<std::string, Entry>& get_entries() const { return entries_; }
  /// Returns the entry of `case_id`, or null.
  [[nodiscard]] const Entry* find_entry(const std::string& case_id) const;
  /// Returns false if the arrays were written with a different preprocessing config.
  [[nodiscard]] bool has_same_config() const { return has_same_config_; }
  /// Returns false if the arrays were written with a different preprocessing config or preprocessing was interrupted.
  [[nodiscard]] bool is_complete() const { return has_same_config_ && is_finished_; }

  /// Replaces all entries with `current_entries` and saves the manifest as unfinished. Call before modifying the
  /// arrays.
  void begin_update(const Path& source_path, std::map<std::string, Entry> current_entries);
  void set_entry(const std::string& case_id, Entry entry) { entries_[case_id] = std::move(entry); }
  void save(bool is_finished);

 private:
  Path path_;
  Json preprocessing_config_;
  std::string source_path_;
  bool has_same_config_ = true;
  bool is_finished_ = true;
  std::map<std::string, Entry> entries_;
};

}  // namespace augscope
