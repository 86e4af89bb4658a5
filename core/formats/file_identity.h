// Identifies a file by its content, without rereading a file that provably has not been written since.
#pragma once

#include "base/files.h"
#include "base/json.h"

namespace augscope {

struct FileIdentity {
  std::uintmax_t size_bytes = 0;
  std::uint32_t crc32 = 0;
  /// The inode number and the status change and modification times at which `crc32` was computed. The kernel updates
  /// the change time on every write, and no program can set it. Empty if the file was written so recently that another
  /// write could get the same timestamp.
  std::string inode_stamp;

  /// Returns the current `inode_stamp` of the file at `path`. Empty if the file is missing or was just written.
  [[nodiscard]] static std::string read_inode_stamp(const Path& path);

  /// Returns the identity of the file at `path`. Reads the file unless its inode stamp equals that of
  /// `previous_identity`. Throws InputError if the file is unreadable.
  [[nodiscard]] static FileIdentity from_file(const Path& path, const FileIdentity* previous_identity = nullptr);

  /// Reads the keys "size", "crc" and, if present, "stamp". Throws Json::exception for a missing or mistyped key.
  [[nodiscard]] static FileIdentity from_json(const Json& json);
  [[nodiscard]] Json to_json() const;

  [[nodiscard]] bool has_same_content(const FileIdentity& other) const {
    return size_bytes == other.size_bytes && crc32 == other.crc32;
  }
};

}  // namespace augscope
