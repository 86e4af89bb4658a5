#include "base/file_handle.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace augscope {

FileHandle::FileHandle(Path path, int open_flags)
    : path_(std::move(path)), file_descriptor_(open(path_.c_str(), open_flags | O_CLOEXEC, 0666)) {
  if (file_descriptor_ >= 0) return;
  if (open_flags == O_RDONLY) throw InputError(describe_io_error("read"));
  throw EnvironmentError(describe_io_error("write"));
}

FileHandle::~FileHandle() { close(file_descriptor_); }

std::string FileHandle::describe_io_error(const char* operation) const {
  const std::string cause = std::generic_category().message(errno);
  return fmt::format("{}: cannot {}: {}", path_.string(), operation, cause);
}

MappedFile::MappedFile(const Path& path)
    : FileHandle(path, O_RDONLY), size_bytes_(lseek(get_file_descriptor(), 0, SEEK_END)) {
  if (size_bytes_ > 0) mapped_address_ = mmap(nullptr, size_bytes_, PROT_READ, MAP_PRIVATE, get_file_descriptor(), 0);
  if (mapped_address_ == MAP_FAILED) throw InputError(describe_io_error("read"));
}

MappedFile::~MappedFile() { munmap(mapped_address_, size_bytes_); }

void MappedFile::read_range(std::string_view byte_range, char* destination) const {
  while (!byte_range.empty()) {
    errno = EIO;
    const ssize_t byte_count =
        pread(get_file_descriptor(), destination, byte_range.size(), byte_range.begin() - get_bytes().begin());
    if (byte_count <= 0) throw InputError(describe_io_error("read"));
    byte_range.remove_prefix(byte_count);
    destination += byte_count;
  }
}

AppendOnlyFile::AppendOnlyFile(const Path& path) : FileHandle(path, O_WRONLY | O_CREAT | O_APPEND) {}

void AppendOnlyFile::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t byte_count = ::write(get_file_descriptor(), text.data(), text.size());
    if (byte_count < 0) throw EnvironmentError(describe_io_error("write"));
    text.remove_prefix(byte_count);
  }
}

FileLock::FileLock(const Path& path, const std::function<void()>& on_contention, Mode mode)
    : FileHandle(path, (mode == Mode::Shared ? O_RDONLY : O_RDWR) | O_CREAT) {
  for (bool is_first_attempt = true;
       flock(get_file_descriptor(), (mode == Mode::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0;
       is_first_attempt = false) {
    // On a file system without lock support no process can hold an exclusive lock, so a shared lock is unnecessary.
    if (errno != EWOULDBLOCK && mode == Mode::Shared) return;
    if (errno != EWOULDBLOCK)
      throw EnvironmentError(describe_io_error("lock") + "; use a file system that supports flock");
    if (is_first_attempt) on_contention();
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace augscope
