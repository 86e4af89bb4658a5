#include "formats/file_identity.h"

#include <sys/stat.h>

#include <chrono>

#include "base/file_handle.h"
#include "base/text.h"
#include "formats/zip.h"

namespace augscope {

std::string FileIdentity::read_inode_stamp(const Path& path) {
  using namespace std::chrono_literals;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  // A file system without fractional timestamps may round to 2 seconds; the others use the kernel's clock tick.
  const auto timestamp_resolution = status.st_ctim.tv_nsec == 0 ? 2100ms : 50ms;
  const auto change_time =
      std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  if (std::chrono::system_clock::now().time_since_epoch() <= change_time + timestamp_resolution) return {};
  return fmt::format("{} {} {}.{:09} {}.{:09}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

FileIdentity FileIdentity::from_file(const Path& path, const FileIdentity* previous_identity) {
  // The stamp is read before the content, so that a concurrent write invalidates it.
  std::string current_stamp = read_inode_stamp(path);
  if (previous_identity != nullptr && !current_stamp.empty() && current_stamp == previous_identity->inode_stamp)
    return *previous_identity;
  const MappedFile file(path);
  return {file.get_bytes().size(), compute_crc32(file.get_bytes()), std::move(current_stamp)};
}

FileIdentity FileIdentity::from_json(const Json& json) {
  return {json.at("size"), json.at("crc"), json.value("stamp", "")};
}

Json FileIdentity::to_json() const { return {{"size", size_bytes}, {"crc", crc32}, {"stamp", inode_stamp}}; }

}  // namespace augscope
