// RAII file handles for memory-mapped reading, appending and advisory locking.
#pragma once

#include <functional>

#include "base/files.h"

namespace augscope {

/// Owns a file descriptor. Derived classes throw InputError on a read error, and EnvironmentError on a write or lock
/// error. The message names the path.
class FileHandle {
 public:
  FileHandle(const FileHandle&) = delete;
  FileHandle& operator=(const FileHandle&) = delete;

 protected:
  FileHandle(Path path, int open_flags);
  ~FileHandle();
  /// Returns "path: cannot `operation`: cause", with the cause taken from errno.
  [[nodiscard]] std::string describe_io_error(const char* operation) const;
  [[nodiscard]] int get_file_descriptor() const { return file_descriptor_; }

 private:
  Path path_;
  int file_descriptor_;
};

class MappedFile : FileHandle {
 public:
  explicit MappedFile(const Path& path);
  ~MappedFile();

  [[nodiscard]] std::string_view get_bytes() const { return {static_cast<const char*>(mapped_address_), size_bytes_}; }
  /// Copies `byte_range`, a subrange of get_bytes(), to `destination` with pread(). pread() avoids page faults, so it
  /// is faster than reading the mapping and reports a disk failure as InputError instead of SIGBUS.
  void read_range(std::string_view byte_range, char* destination) const;

 private:
  std::size_t size_bytes_ = 0;
  void* mapped_address_ = nullptr;
};

class AppendOnlyFile : FileHandle {
 public:
  explicit AppendOnlyFile(const Path& path);
  void write(std::string_view text) const;
};

/// An flock() advisory lock. The kernel releases it when the process exits, even abnormally.
class FileLock : FileHandle {
 public:
  enum class Mode : std::uint8_t { Exclusive, Shared };

  /// Acquires the lock. If another process holds a conflicting lock, calls `on_contention` once, which may throw, and
  /// then blocks.
  FileLock(const Path& path, const std::function<void()>& on_contention, Mode mode = Mode::Exclusive);
};

}  // namespace augscope
