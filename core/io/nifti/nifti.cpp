#include "io/nifti/nifti.h"

#include <nifti1_io.h>

#include "base/error.h"
#include "base/text.h"
#include "compute/host_memory.h"
#include "io/nifti/gzip.h"
#include "io/nifti/nifti_header.h"
#include "io/paired_files.h"

namespace augscope {
namespace {

/// The maximum number of bytes accepted after the voxel array.
constexpr std::size_t kMaxTrailingBytes = 16 << 20;
constexpr std::size_t kMaxCompressionRatio = 1032;

Path require_paired_file(const Path& path, std::string_view extension, std::string_view paired_extension) {
  const std::optional<Path> paired_path = find_paired_file(path, extension, paired_extension);
  if (!paired_path)
    throw InputError(fmt::format("the .hdr/.img pair is incomplete: the {} file is missing", paired_extension));
  return *paired_path;
}

std::string read_header_bytes(const Path& path) {
  std::string bytes(NiftiHeader::kMaxHeaderSizeBytes, '\0');
  znzFile file = znzopen(path.c_str(), "rb", 1);
  if (file == nullptr) throw InputError(fmt::format("cannot open the header file {}", path.filename().string()));
  const std::size_t size_bytes = znzread(bytes.data(), 1, bytes.size(), file);
  znzclose(file);
  if (size_bytes > bytes.size()) throw InputError("the compressed stream is corrupt");
  bytes.resize(size_bytes);
  return bytes;
}

}  // namespace

Volume read_nifti(const Path& path) {
  const Path header_path = has_pair_extension(path, ".img") ? require_paired_file(path, ".img", ".hdr") : path;
  const NiftiHeader header = NiftiHeader::from_bytes(read_header_bytes(header_path));
  if (header.has_separate_data_file && !has_pair_extension(header_path, ".hdr"))
    throw InputError(R"(corrupt header: expected the NIfTI magic string "n+1" or "n+2")");
  Volume volume{.grid = header.grid, .channel_count = header.channel_count, .warnings = header.warnings};
  for (int channel = 0; header.ignored_intercept != 0 && channel < volume.channel_count; ++channel)
    volume.ignored_intercepts[channel] = header.ignored_intercept;
  const int item_size = get_scalar_size(header.encoding.scalar_type);
  const std::size_t required_size_bytes = header.data_offset + volume.size() * item_size;

  const Path data_path = header.has_separate_data_file ? require_paired_file(header_path, ".hdr", ".img") : path;
  const std::size_t max_file_size_bytes = required_size_bytes + required_size_bytes / 8 + kMaxTrailingBytes;
  if (is_regular_file(data_path) && file_size(data_path) > max_file_size_bytes)
    throw InputError(fmt::format("the file is larger than the header specifies: expected {} bytes, got {}",
                                 required_size_bytes, file_size(data_path)));
  std::string file_content = read_file(data_path, max_file_size_bytes);
  char* bytes = file_content.data();
  std::size_t size_bytes = file_content.size();
  Buffer<void> inflated_buffer;
  // An uncompressed .img file has no header, so its first voxels can equal the gzip magic number.
  if (is_gzip(file_content) && to_lower_case(data_path.extension().string()) != ".img") {
    const std::size_t capacity_bytes =
        std::min(required_size_bytes, size_bytes * kMaxCompressionRatio) + kMaxTrailingBytes;
    inflated_buffer = allocate_host_memory(capacity_bytes);
    bytes = static_cast<char*>(inflated_buffer.get());
    size_bytes = inflate_stream(file_content, bytes, capacity_bytes);
  }
  if (size_bytes < required_size_bytes)
    throw InputError(fmt::format("the data is incomplete: expected {} bytes according to the header, got {}",
                                 required_size_bytes, size_bytes));
  if (header.is_byte_swapped && item_size > 1) nifti_swap_Nbytes(volume.size(), item_size, bytes + header.data_offset);
  decode_voxels(bytes + header.data_offset, header.encoding, volume);
  return volume;
}

void write_nifti(const Path& path, const StoredVolume& volume, int thread_count) {
  const std::string header = NiftiHeader::serialize_header(volume);
  if (to_lower_case(path.extension().string()) != ".gz") {
    write_file(path, {header, volume.bytes});
    return;
  }
  const std::vector<std::string> gzip_chunks = compress_gzip({header, volume.bytes}, thread_count);
  write_file(path, {gzip_chunks.begin(), gzip_chunks.end()});
}

}  // namespace augscope
