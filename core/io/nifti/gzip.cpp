#include "io/nifti/gzip.h"

#include <libdeflate.h>
#include <zlib.h>

#include <memory>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace augscope {
namespace {

constexpr std::size_t kChunkSizeBytes = 512 << 10;

/// Modifies the raw deflate stream `stream` so that another one can follow it: clears BFINAL in its last block, and
/// appends an empty stored block, which ends on a byte boundary. libdeflate compresses several times faster than zlib
/// but always finishes its stream, so zlib decodes the stream into `scratch_buffer` to locate the blocks.
/// Returns false if zlib runs out of memory.
bool unfinish_deflate_stream(std::string& stream, std::vector<Bytef>& scratch_buffer) {
  // The flags that inflate() sets in z_stream::data_type.
  constexpr int kUnusedBitCountMask = 7;
  constexpr int kLastBlockFlag = 64;
  z_stream inflater{.next_in = reinterpret_cast<Bytef*>(stream.data()),
                    .avail_in = static_cast<uInt>(stream.size()),
                    .next_out = scratch_buffer.data(),
                    .avail_out = static_cast<uInt>(scratch_buffer.size())};
  if (inflateInit2(&inflater, -MAX_WBITS) != Z_OK) return false;
  std::size_t block_begin_bit = 0;
  std::size_t block_end_bit = 0;
  int status = Z_OK;
  while (status == Z_OK && (inflater.data_type & kLastBlockFlag) == 0) {
    status = inflate(&inflater, Z_BLOCK);
    block_begin_bit = std::exchange(block_end_bit, 8 * inflater.total_in - (inflater.data_type & kUnusedBitCountMask));
  }
  inflateEnd(&inflater);
  if (status != Z_OK) return false;
  stream[block_begin_bit / 8] = static_cast<char>(stream[block_begin_bit / 8] & ~(1 << block_begin_bit % 8));
  // The stored block's header is three zero bits. libdeflate pads the last byte with zero bits.
  stream.resize((block_end_bit + 3 + 7) / 8);
  append_value(stream, std::uint16_t{0}, std::uint16_t{0xFFFF});
  return true;
}

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

std::size_t inflate_stream(std::string_view bytes, char* output, std::size_t capacity_bytes) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  std::size_t output_size_bytes = 0;
  const auto decompress_member = is_gzip(bytes) ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
  for (bool is_first_member = true; is_first_member || is_gzip(bytes); is_first_member = false) {
    std::size_t bytes_read = 0;
    std::size_t bytes_written = 0;
    const libdeflate_result result =
        decompress_member(decompressor.get(), bytes.data(), bytes.size(), output + output_size_bytes,
                          capacity_bytes - output_size_bytes, &bytes_read, &bytes_written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
      throw InputError(fmt::format(
          "the compressed stream is corrupt or larger than the header specifies (more than {} bytes)", capacity_bytes));
    if (result != LIBDEFLATE_SUCCESS)
      throw InputError("the data is incomplete: the compressed stream is truncated or corrupt");
    bytes.remove_prefix(bytes_read);
    output_size_bytes += bytes_written;
  }
  return output_size_bytes;
}

std::vector<std::string> compress_gzip(const std::vector<std::string_view>& buffers, int thread_count) {
  std::vector<std::string_view> input_chunks;
  std::uint32_t checksum = 0;
  std::size_t size_bytes = 0;
  for (const std::string_view buffer : buffers) {
    for (std::size_t offset = 0; offset < buffer.size(); offset += kChunkSizeBytes)
      input_chunks.push_back(buffer.substr(offset, kChunkSizeBytes));
    checksum = libdeflate_crc32(checksum, buffer.data(), buffer.size());
    size_bytes += buffer.size();
  }
  std::vector<std::string> output_chunks(input_chunks.size() + 2);
  bool has_failed = false;
#pragma omp parallel num_threads(thread_count) reduction(|| : has_failed)
  {
    const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
        libdeflate_alloc_compressor(1), libdeflate_free_compressor);
    std::vector<Bytef> scratch_buffer(kChunkSizeBytes);
#pragma omp for schedule(dynamic)
    for (std::size_t i = 0; i < input_chunks.size(); ++i) {
      const std::string_view input = input_chunks[i];
      std::string& output = output_chunks[i + 1];
      output.resize(libdeflate_deflate_compress_bound(compressor.get(), input.size()));
      output.resize(
          libdeflate_deflate_compress(compressor.get(), input.data(), input.size(), output.data(), output.size()));
      has_failed = has_failed || !unfinish_deflate_stream(output, scratch_buffer);
    }
  }
  if (has_failed) throw EnvironmentError("out of memory while compressing");
  // RFC 1952: the magic number, the deflate method, no flags, no time, the fastest level, and an unknown system.
  output_chunks.front() = {'\x1F', '\x8B', 8, 0, 0, 0, 0, 0, 4, '\xFF'};
  constexpr std::uint16_t kEmptyFinalBlock = 3;
  append_value(output_chunks.back(), kEmptyFinalBlock, checksum, static_cast<std::uint32_t>(size_bytes));
  return output_chunks;
}

}  // namespace augscope
