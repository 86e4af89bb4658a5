#include "inference/result_journal.h"

#include <fstream>

#include "base/error.h"
#include "base/file_handle.h"

namespace augscope {

ResultJournal::ResultJournal(Path path) : path_(std::move(path)) {
  std::ifstream stream(path_);
  for (std::string line; std::getline(stream, line);) {
    Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("key")) continue;
    const std::string serialized_key = dump_json(entry["key"]);
    entries_[serialized_key] = std::move(entry);
  }
}

const Json* ResultJournal::find_entry(const std::string& key) const {
  const auto match = entries_.find(dump_json(key));
  return match != entries_.end() ? &match->second : nullptr;
}

bool ResultJournal::append_entry(const std::string& key, const std::function<Json()>& commit_result) const {
  std::optional<FileLock> lock;
  try {
    lock.emplace(get_lock_path(), [] {});
  } catch (const EnvironmentError&) {
    lock.reset();  // The file system has no locks, or is not writable, which the following writes report.
  }
  Json entry = commit_result();
  if (entry.is_null()) return false;
  entry["key"] = key;
  const AppendOnlyFile file(path_);
  const std::uintmax_t previous_size_bytes = file_size(path_);
  const bool has_incomplete_line = previous_size_bytes > 0 && !MappedFile(path_).get_bytes().ends_with('\n');
  try {
    file.write((has_incomplete_line ? "\n" : "") + dump_json(entry) + "\n");
  } catch (const EnvironmentError&) {
    std::error_code ignored_error;
    resize_file(path_, previous_size_bytes, ignored_error);
    throw;
  }
  return true;
}

void ResultJournal::remove_files() const {
  remove(path_);
  remove(get_lock_path());
}

}  // namespace augscope
