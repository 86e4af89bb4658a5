// Parsing and writing NumPy's .npy format. Object arrays are rejected, never unpickled.
#pragma once

#include <string>
#include <vector>

namespace augscope {

struct NpyView {
  std::string dtype;  ///< The NumPy dtype without the byte order, such as "f4".
  std::size_t item_size_bytes = 0;
  std::vector<std::size_t> shape;
  bool fortran_order = false;
  std::string_view data;  ///< The array data, as a view into the input of from_bytes().

  /// Parses the content of a .npy file. Throws InputError if the header is corrupt or does not match the data size.
  [[nodiscard]] static NpyView from_bytes(std::string_view bytes);
  /// Returns the .npy header for a C-ordered, little-endian array of `dtype` and `shape`.
  [[nodiscard]] static std::string format_header(std::string_view dtype, const std::vector<std::size_t>& shape);
};

/// Decodes `item_bytes` as a scalar of a numeric `dtype` such as "i2" or "f8". Throws InputError for other dtypes.
[[nodiscard]] double decode_numpy_scalar(std::string_view dtype, std::string_view item_bytes);

}  // namespace augscope
