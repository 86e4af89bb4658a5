// Reading and writing NumPy's .npz archives. Object arrays are rejected, never unpickled.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace augscope {

/// An array of either numbers or strings, in C order.
struct NumpyArray {
  std::vector<std::size_t> shape;
  std::vector<float> numbers;
  std::vector<std::string> strings;  ///< The UTF-8 elements of a string array.
  bool is_integer = false;           ///< If true, `numbers` is written as int64 instead of float32.
};

/// Reads the members for which should_read(name) is true, where `name` excludes ".npy". Throws InputError if their
/// total uncompressed size exceeds `max_bytes`.
[[nodiscard]] std::map<std::string, NumpyArray> read_npz(std::string_view bytes,
                                                         const std::function<bool(std::string_view)>& should_read,
                                                         std::uint64_t max_bytes);
[[nodiscard]] std::string write_npz(const std::map<std::string, NumpyArray>& arrays);

}  // namespace augscope
