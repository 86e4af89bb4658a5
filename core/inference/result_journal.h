// An append-only JSON Lines file with one entry per finished result, from which an interrupted job resumes.
#pragma once

#include <map>

#include "base/files.h"
#include "base/json.h"

namespace augscope {

class ResultJournal {
 public:
  /// Reads the entries at `path`, if it exists. Lines that a failed write left incomplete are ignored.
  explicit ResultJournal(Path path);

  /// Returns the last entry that had `key` when the journal was read, or null.
  [[nodiscard]] const Json* find_entry(const std::string& key) const;
  /// Calls `commit_result`, and appends the JSON object that it returns under `key`. Returns false, without appending,
  /// if it returns null. Both steps hold a lock that excludes other processes, if the file system has locks. Throws
  /// EnvironmentError if the write fails.
  bool append_entry(const std::string& key, const std::function<Json()>& commit_result) const;
  /// Deletes the journal and its lock file. No other process may be using them.
  void remove_files() const;

 private:
  [[nodiscard]] Path get_lock_path() const { return Path(path_).replace_extension(".lock"); }

  Path path_;
  std::map<std::string, Json> entries_;  ///< The entries by serialized key, because a file name may be invalid UTF-8.
};

}  // namespace augscope
