// Functions that read and write little-endian values in byte strings.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "base/error.h"

namespace augscope {

/// Returns `size_bytes` bytes starting at `offset`. Throws InputError if that range exceeds `bytes`.
[[nodiscard]] inline std::string_view slice_bytes(std::string_view bytes, std::uint64_t offset,
                                                  std::uint64_t size_bytes) {
  if (offset > bytes.size() || bytes.size() - offset < size_bytes) {
    throw InputError(fmt::format("the file is truncated or corrupt: cannot read {} bytes at offset {} of {}",
                                 size_bytes, offset, bytes.size()));
  }
  return bytes.substr(offset, size_bytes);
}

template <class T>
[[nodiscard]] T read_value_at(std::string_view bytes, std::uint64_t offset) {
  T value;
  std::memcpy(&value, slice_bytes(bytes, offset, sizeof value).begin(), sizeof value);
  return value;
}

template <class T>
[[nodiscard]] std::string_view view_as_bytes(const T* values, std::size_t value_count) {
  return {reinterpret_cast<const char*>(values), value_count * sizeof(T)};
}

template <class... T>
void append_value(std::string& bytes, T... values) {
  ((bytes += view_as_bytes(&values, 1)), ...);
}

}  // namespace augscope
