// The subset of the ZIP format that NumPy and PyTorch use. It is implemented here because the core must build with
// PyTorch as its only dependency; such a build reads only uncompressed members.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace augscope {

[[nodiscard]] std::uint32_t compute_crc32(std::string_view bytes, std::uint32_t initial_crc = 0);

struct ZipMember {
  std::string name;
  std::string_view compressed_data;  ///< The member's compressed bytes, as a view into the archive.
  std::uint64_t uncompressed_size;
  std::uint32_t checksum;
  int compression_method;

  [[nodiscard]] bool is_stored() const { return compression_method == 0; }
  /// Returns the uncompressed content. Throws InputError if the member is corrupt or its compression is unsupported,
  /// and EnvironmentError if it is deflated and this build has no libdeflate.
  [[nodiscard]] std::string decompress() const;
};

[[nodiscard]] std::vector<ZipMember> list_zip_members(std::string_view archive);

/// Builds an archive of uncompressed members as a list of chunks for write_file().
class ZipWriter {
 public:
  /// Adds a member whose content is `prefix` followed by `body`. `body` is not copied and must outlive the chunks.
  void add_member(const std::string& name, std::string prefix, std::string_view body = {});
  [[nodiscard]] const std::vector<std::string_view>& finalize_archive();

 private:
  void append_chunk(std::string bytes);

  std::deque<std::string> owned_chunks_;
  std::vector<std::string_view> chunks_;
  std::string central_directory_;
  std::uint64_t size_bytes_ = 0;
  std::uint64_t member_count_ = 0;
};

}  // namespace augscope
