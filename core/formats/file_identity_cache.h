// A persistent map from inode stamps to file identities, so that an unchanged file is not read again.
#pragma once

#include <mutex>
#include <unordered_map>

#include "formats/file_identity.h"

namespace augscope {

/// An entry is valid for any file with its stamp, so processes may replace the cache file without a lock.
class FileIdentityCache {
 public:
  /// Loads `path`. A missing or corrupt file gives an empty cache.
  explicit FileIdentityCache(Path path);

  /// Returns the identity of `file_path`, and reads the file only if its stamp is not cached. Thread-safe. Throws
  /// InputError if the file is unreadable.
  [[nodiscard]] FileIdentity get_identity(const Path& file_path);

  /// Replaces the cache file with the entries that get_identity() returned, unless the files that it had to read are
  /// few and small. Write errors are ignored, because the directory may be read-only.
  void save() const;

 private:
  Path path_;
  std::mutex mutex_;
  std::unordered_map<std::string, FileIdentity> unused_entries_;
  std::unordered_map<std::string, FileIdentity> used_entries_;
  std::uintmax_t read_cost_bytes_ = 0;
};

}  // namespace augscope
