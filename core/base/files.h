#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace augscope {

using Path = std::filesystem::path;

/// Returns the content of `path`. Throws InputError if the file is unreadable or larger than `max_bytes`.
[[nodiscard]] std::string read_file(const Path& path, std::uintmax_t max_bytes);

/// Replaces `path` atomically and preserves the permissions of an existing file. On failure, throws EnvironmentError
/// and leaves the existing file unchanged. `write_content` writes a temporary file with the same extension; on failure
/// it sets errno and returns false. With `sync_to_disk`, fsync runs before the rename, so that the content survives a
/// power failure.
void replace_file(const Path& path, const std::function<bool(const Path&)>& write_content, bool sync_to_disk = false);
/// Writes the concatenation of `chunks` to `path` atomically, using replace_file().
void write_file(const Path& path, const std::vector<std::string_view>& chunks, bool sync_to_disk = false);

/// Throws EnvironmentError if `path` exists and is read-only.
void check_replaceable(const Path& path);

/// Returns whether `path` is a regular file whose content equals `bytes`.
[[nodiscard]] bool file_content_equals(const Path& path, std::string_view bytes);

/// Removes the temporary files that interrupted replace_file() calls left in `directory`. No other process may be
/// writing to `directory` during the call.
void remove_temporary_files(const Path& directory);

/// Returns the sorted names of the non-hidden entries of `directory`, or an empty list if it does not exist.
[[nodiscard]] std::vector<std::string> list_directory(const Path& directory);

/// Throws EnvironmentError if files cannot be created in `directory`, which need not exist yet. Does not modify the
/// file system.
void check_writable(const Path& directory);

/// Creates the directory `path` and its missing parents. Throws EnvironmentError on failure.
void create_directory_tree(const Path& path);

}  // namespace augscope
