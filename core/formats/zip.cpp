#include "formats/zip.h"

#ifdef AUGSCOPE_DEFLATE
#include <libdeflate.h>
#endif

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"

namespace augscope {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

/// A 32-bit field with this value indicates that the actual value is in a ZIP64 record.
constexpr U32 kZip64Sentinel = 0xFFFFFFFF;
constexpr int kDeflateMethod = 8;
constexpr U64 kMaxDeflateRatio = 1032;

std::string_view find_zip64_record(std::string_view extra_field) {
  for (U64 offset = 0; offset + 4 <= extra_field.size(); offset += 4 + read_value_at<U16>(extra_field, offset + 2)) {
    if (read_value_at<U16>(extra_field, offset) == 1) return extra_field.substr(offset + 4);
  }
  return {};
}

U64 find_central_directory_offset(std::string_view archive) {
  const std::size_t search_offset = archive.size() - std::min<std::size_t>(archive.size(), 1U << 17U);
  const std::size_t match_offset = archive.substr(search_offset).rfind("PK\5\6");
  if (match_offset == std::string_view::npos)
    throw InputError("the file is truncated or not a ZIP archive: no end-of-central-directory record");
  const U64 end_record_offset = search_offset + match_offset;
  const bool is_zip64 = end_record_offset >= 20 && archive.substr(end_record_offset - 20, 4) == "PK\6\7";
  return is_zip64 ? read_value_at<U64>(archive, read_value_at<U64>(archive, end_record_offset - 12) + 48)
                  : read_value_at<U32>(archive, end_record_offset + 16);
}

}  // namespace

U32 compute_crc32(std::string_view bytes, U32 initial_crc) {
#ifdef AUGSCOPE_DEFLATE
  return bytes.empty() ? initial_crc : libdeflate_crc32(initial_crc, bytes.data(), bytes.size());
#else
  static const auto table = [] {
    std::array<U32, 256> remainders{};
    for (U32 byte = 0; byte < remainders.size(); ++byte) {
      U32& crc = remainders[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
    }
    return remainders;
  }();
  U32 crc = ~initial_crc;
  for (const char byte : bytes) crc = (crc >> 8U) ^ table[(crc ^ static_cast<unsigned char>(byte)) & 255U];
  return ~crc;
#endif
}

std::string ZipMember::decompress() const {
  std::string bytes(is_stored() ? compressed_data : "");
  if (compression_method == kDeflateMethod && uncompressed_size / kMaxDeflateRatio <= compressed_data.size()) {
#ifdef AUGSCOPE_DEFLATE
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    bytes.resize(uncompressed_size);
    libdeflate_deflate_decompress(inflater.get(), compressed_data.data(), compressed_data.size(), bytes.data(),
                                  bytes.size(), nullptr);
#else
    throw EnvironmentError(
        "this build has no libdeflate and cannot read compressed members: save the file with numpy.savez");
#endif
  }
  if (bytes.size() != uncompressed_size) {
    if (!is_stored() && compression_method != kDeflateMethod)
      throw InputError(
          fmt::format("unsupported ZIP compression method {}: expected 0 (stored) or 8 (deflate)", compression_method));
    throw InputError(fmt::format("corrupt ZIP member: {} stored bytes do not match the declared size of {} bytes",
                                 compressed_data.size(), uncompressed_size));
  }
  if (const U32 actual_checksum = compute_crc32(bytes); actual_checksum != checksum)
    throw InputError(fmt::format("corrupt ZIP member: expected CRC-32 {:08x}, got {:08x}", checksum, actual_checksum));
  return bytes;
}

std::vector<ZipMember> list_zip_members(std::string_view archive) {
  std::vector<ZipMember> members;
  for (U64 offset = find_central_directory_offset(archive); slice_bytes(archive, offset, 4) == "PK\1\2";) {
    const std::string_view name = slice_bytes(archive, offset + 46, read_value_at<U16>(archive, offset + 28));
    const std::string_view extra_field =
        slice_bytes(archive, offset + 46 + name.size(), read_value_at<U16>(archive, offset + 30));
    U64 zip64_field_index = 0;
    const auto read_extended_field = [&](U64 field_offset) -> U64 {
      const auto value32 = read_value_at<U32>(archive, offset + field_offset);
      return value32 == kZip64Sentinel ? read_value_at<U64>(find_zip64_record(extra_field), 8 * zip64_field_index++)
                                       : value32;
    };
    const U64 uncompressed_size = read_extended_field(24);
    const U64 compressed_size = read_extended_field(20);
    const U64 local_header_offset = read_extended_field(42);
    const U64 data_offset = local_header_offset + 30 + read_value_at<U16>(archive, local_header_offset + 26) +
                            read_value_at<U16>(archive, local_header_offset + 28);
    members.push_back({std::string(name), slice_bytes(archive, data_offset, compressed_size), uncompressed_size,
                       read_value_at<U32>(archive, offset + 16), read_value_at<U16>(archive, offset + 10)});
    offset += 46 + name.size() + extra_field.size() + read_value_at<U16>(archive, offset + 32);
  }
  return members;
}

void ZipWriter::append_chunk(std::string bytes) {
  size_bytes_ += bytes.size();
  chunks_.emplace_back(owned_chunks_.emplace_back(std::move(bytes)));
}

void ZipWriter::add_member(const std::string& name, std::string prefix, std::string_view body) {
  const U64 size_bytes = prefix.size() + body.size();
  // ZIP version 4.5, UTF-8 names, no compression, date 1980-01-01. Sizes and offsets are always in ZIP64 records.
  std::string common_fields;
  append_value(common_fields, U16{45}, U16{0x800}, U16{0}, U16{0}, U16{33}, compute_crc32(body, compute_crc32(prefix)),
               kZip64Sentinel, kZip64Sentinel, static_cast<U16>(name.size()));
  central_directory_ += "PK\1\2\55\3" + common_fields;
  append_value(central_directory_, U16{28}, U16{0}, U16{0}, U16{0}, U32{0100644} << 16U, kZip64Sentinel);
  central_directory_ += name;
  append_value(central_directory_, U16{1}, U16{24}, size_bytes, size_bytes, size_bytes_);

  std::string header = "PK\3\4" + common_fields;
  append_value(header, U16{20});
  header += name;
  append_value(header, U16{1}, U16{16}, size_bytes, size_bytes);
  append_chunk(std::move(header));
  append_chunk(std::move(prefix));
  chunks_.push_back(body);
  size_bytes_ += body.size();
  ++member_count_;
}

const std::vector<std::string_view>& ZipWriter::finalize_archive() {
  const U64 directory_size = central_directory_.size();
  std::string trailer = std::move(central_directory_) + "PK\6\6";
  append_value(trailer, U64{44}, U16{45}, U16{45}, U32{0}, U32{0}, member_count_, member_count_, directory_size,
               size_bytes_);
  trailer += "PK\6\7";
  append_value(trailer, U32{0}, size_bytes_ + directory_size, U32{1});
  trailer += "PK\5\6";
  append_value(trailer, U32{0}, kZip64Sentinel, kZip64Sentinel, kZip64Sentinel, U16{0});
  append_chunk(std::move(trailer));
  return chunks_;
}

}  // namespace augscope
