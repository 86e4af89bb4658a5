#include "formats/file_identity_cache.h"

#include "base/error.h"
#include "base/limits.h"

namespace augscope {
namespace {

/// The cost of opening a file, as a number of bytes that take equally long to read.
constexpr std::uintmax_t kOpenCostBytes = 64 << 10;
constexpr std::uintmax_t kMinSavedCostBytes = 16 << 20;

}  // namespace

FileIdentityCache::FileIdentityCache(Path path) : path_(std::move(path)) {
  try {
    for (const Json& entry : Json::parse(read_file(path_, limits::kMaxJsonBytes))) {
      const FileIdentity identity = FileIdentity::from_json(entry);
      if (!identity.inode_stamp.empty()) unused_entries_[identity.inode_stamp] = identity;
    }
  } catch (const std::exception&) {
    unused_entries_.clear();
  }
}

FileIdentity FileIdentityCache::get_identity(const Path& file_path) {
  const std::string stamp = FileIdentity::read_inode_stamp(file_path);
  std::unique_lock lock(mutex_);
  used_entries_.insert(unused_entries_.extract(stamp));
  if (const auto entry = used_entries_.find(stamp); entry != used_entries_.end()) return entry->second;
  lock.unlock();
  FileIdentity identity = FileIdentity::from_file(file_path);
  lock.lock();
  if (!identity.inode_stamp.empty() && used_entries_.emplace(identity.inode_stamp, identity).second)
    read_cost_bytes_ += kOpenCostBytes + identity.size_bytes;
  return identity;
}

void FileIdentityCache::save() const {
  if (read_cost_bytes_ < kMinSavedCostBytes) return;
  Json entries = Json::array();
  for (const auto& [stamp, identity] : used_entries_) entries.push_back(identity.to_json());
  try {
    write_file(path_, {dump_json(entries)});
  } catch (const EnvironmentError&) {
    return;
  }
}

}  // namespace augscope
