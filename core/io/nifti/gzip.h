#pragma once

#include <string>
#include <vector>

namespace augscope {

[[nodiscard]] bool is_gzip(std::string_view bytes);

/// Decompresses all gzip members of `bytes` into `output` and returns the size in bytes. Input without the gzip magic
/// number is decoded as zlib. Throws InputError if the stream is truncated or corrupt, or its output exceeds
/// `capacity_bytes`.
std::size_t inflate_stream(std::string_view bytes, char* output, std::size_t capacity_bytes);

/// Compresses `buffers` in parallel and returns the consecutive chunks of one gzip member. The result does not depend
/// on `thread_count`.
[[nodiscard]] std::vector<std::string> compress_gzip(const std::vector<std::string_view>& buffers, int thread_count);

}  // namespace augscope
