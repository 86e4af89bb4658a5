#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace augscope {
namespace {

constexpr std::string_view kTemporaryFilePrefix = ".augscope-part-";

bool sync_file(const Path& path) {
  const int file_descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  const bool is_synced = fsync(file_descriptor) == 0;
  return close(file_descriptor) == 0 && is_synced;
}

std::string get_errno_message() { return std::generic_category().message(errno); }

[[noreturn]] void throw_write_error(const Path& path) {
  const std::string cause = get_errno_message();
  throw EnvironmentError(fmt::format("{}: cannot write: {}", path.string(), cause));
}

}  // namespace

std::string read_file(const Path& path, std::uintmax_t max_bytes) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw InputError(fmt::format("{}: {}", path.string(), get_errno_message()));
  if (is_directory(path)) throw InputError(fmt::format("{}: expected a file, found a directory", path.string()));
  // The size of a pipe is unknown, so the loop reads until end of file.
  const std::uintmax_t known_size_bytes = is_regular_file(path) ? file_size(path) : 0;
  std::string bytes;
  while (stream && std::max<std::uintmax_t>(known_size_bytes, bytes.size()) <= max_bytes) {
    const std::size_t previous_size = bytes.size();
    bytes.resize(previous_size + std::max<std::size_t>(previous_size == 0 ? known_size_bytes + 1 : 0, 1U << 16U));
    stream.read(bytes.data() + previous_size, static_cast<std::streamsize>(bytes.size() - previous_size));
    bytes.resize(previous_size + stream.gcount());
  }
  if (stream.bad()) throw InputError(fmt::format("{}: {}", path.string(), get_errno_message()));
  if (std::max<std::uintmax_t>(known_size_bytes, bytes.size()) > max_bytes) {
    throw InputError(fmt::format("{}: the file is larger than the limit of {} MiB", path.string(), max_bytes >> 20U));
  }
  return bytes;
}

void replace_file(const Path& path, const std::function<bool(const Path&)>& write_content, bool sync_to_disk) {
  // Device files and pipes are written in place. For a symbolic link, the target is replaced and the link is preserved.
  std::error_code error_code;
  if (exists(path, error_code) && !is_regular_file(path, error_code)) {
    if (write_content(path)) return;
    throw_write_error(path);
  }
  check_replaceable(path);
  const TerminationGuard termination_guard;
  const bool target_exists = exists(path, error_code);
  const Path target_path = target_exists ? canonical(path) : path;
  const Path temporary_path =
      target_path.parent_path() / fmt::format("{}{:x}{:x}{}", kTemporaryFilePrefix, std::random_device()(), gettid(),
                                              to_lower_case(path.extension().string()));
  try {
    // Set the permissions before writing, so that the content of a private file is never world-readable.
    if (target_exists && std::ofstream(temporary_path))
      permissions(temporary_path, std::filesystem::status(target_path, error_code).permissions(), error_code);
    if (!write_content(temporary_path) || (sync_to_disk && !sync_file(temporary_path)) ||
        std::rename(temporary_path.c_str(), target_path.c_str()) != 0)
      throw_write_error(path);
  } catch (...) {
    remove(temporary_path, error_code);
    throw;
  }
}

void write_file(const Path& path, const std::vector<std::string_view>& chunks, bool sync_to_disk) {
  const auto write_chunks = [&](const Path& output_path) {
    std::ofstream stream(output_path, std::ios::binary);
    for (const std::string_view chunk : chunks) stream.write(chunk.data(), static_cast<std::streamsize>(chunk.size()));
    stream.close();
    return stream.good();
  };
  replace_file(path, write_chunks, sync_to_disk);
}

void check_replaceable(const Path& path) {
  if (access(path.c_str(), F_OK) == 0 && access(path.c_str(), W_OK) != 0) throw_write_error(path);
}

bool file_content_equals(const Path& path, std::string_view bytes) {
  return is_regular_file(path) && file_size(path) == bytes.size() && read_file(path, bytes.size()) == bytes;
}

void remove_temporary_files(const Path& directory) {
  std::error_code ignored_error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored_error)) {
    if (entry.path().filename().string().starts_with(kTemporaryFilePrefix)) remove(entry, ignored_error);
  }
}

std::vector<std::string> list_directory(const Path& directory) {
  std::error_code error_code;
  std::vector<std::string> entry_names;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error_code)) {
    if (std::string name = entry.path().filename(); !name.starts_with('.')) entry_names.push_back(std::move(name));
  }
  if (error_code && error_code != std::errc::no_such_file_or_directory)
    throw InputError(fmt::format("{}: {}", directory.string(), error_code.message()));
  std::ranges::sort(entry_names);
  return entry_names;
}

void check_writable(const Path& directory) {
  Path existing_ancestor = absolute(directory);
  for (std::error_code ignored_error; !exists(existing_ancestor, ignored_error);)
    existing_ancestor = existing_ancestor.parent_path();
  if (access((existing_ancestor / ".").c_str(), W_OK) != 0) throw_write_error(directory);
}

void create_directory_tree(const Path& path) {
  std::error_code error_code;
  create_directories(path, error_code);
  if (error_code)
    throw EnvironmentError(fmt::format("{}: cannot create the directory: {}", path.string(), error_code.message()));
}

}  // namespace augscope
