#include "formats/npy.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "base/bytes.h"
#include "base/text.h"

namespace augscope {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Returns the text between `open_delimiter` and `close_delimiter` after `key` in `header`, a Python dict literal.
std::string_view find_npy_header_field(std::string_view header, std::string_view key, char open_delimiter,
                                       char close_delimiter) {
  const std::size_t key_offset = header.find(fmt::format("'{}':", key));
  const std::size_t delimiter_offset =
      key_offset == std::string_view::npos ? key_offset : header.find(open_delimiter, key_offset + key.size() + 3);
  if (delimiter_offset == std::string_view::npos)
    throw InputError(fmt::format("corrupt .npy header: missing field '{}'", key));
  return header.substr(delimiter_offset + 1, header.find(close_delimiter, delimiter_offset + 1) - delimiter_offset - 1);
}

std::vector<std::size_t> parse_unsigned_integers(std::string_view text) {
  std::vector<std::size_t> numbers;
  for (std::size_t offset = 0; (offset = text.find_first_of("0123456789", offset)) != std::string_view::npos;) {
    offset = std::from_chars(text.data() + offset, text.data() + text.size(), numbers.emplace_back()).ptr - text.data();
  }
  return numbers;
}

float convert_half_to_float(std::uint16_t bits) {
  const int exponent = (bits >> 10U) & 31;
  const auto mantissa = static_cast<float>(bits & 1023U);
  const float magnitude = exponent == 31 ? std::numeric_limits<float>::infinity()
                                         : std::ldexp(exponent > 0 ? mantissa + 1024 : 2 * mantissa, exponent - 25);
  return bits >= 0x8000 ? -magnitude : magnitude;
}

}  // namespace

NpyView NpyView::from_bytes(std::string_view bytes) {
  if (!bytes.starts_with(kNpyMagic)) throw InputError("not a NumPy array: the .npy magic string is missing");
  const bool is_version_1 = read_value_at<char>(bytes, 6) == 1;
  const std::size_t header_size_bytes =
      is_version_1 ? read_value_at<std::uint16_t>(bytes, 8) : read_value_at<std::uint32_t>(bytes, 8);
  const std::string_view header = bytes.substr(is_version_1 ? 10 : 12, header_size_bytes);
  const std::string_view dtype = find_npy_header_field(header, "descr", '\'', '\'');
  if (dtype == "|O")
    throw InputError(
        "object arrays are not supported because they require pickle: save names as numpy.array(names, dtype=str)");
  if (dtype.size() < 3 || dtype[0] == '>' || parse_unsigned_integers(dtype).size() != 1)
    throw InputError(
        fmt::format("dtype {} is not supported: expected a little-endian numeric or string dtype", quote_text(dtype)));

  NpyView array{std::string(dtype.substr(1)), parse_unsigned_integers(dtype)[0] * (dtype[1] == 'U' ? 4 : 1),
                parse_unsigned_integers(find_npy_header_field(header, "shape", '(', ')')),
                header.find("'fortran_order': True") != std::string_view::npos,
                bytes.substr((is_version_1 ? 10 : 12) + header.size())};
  auto expected_bytes = static_cast<double>(array.item_size_bytes);
  for (const std::size_t extent : array.shape) expected_bytes *= static_cast<double>(extent);
  if (array.item_size_bytes == 0)
    throw InputError(fmt::format("corrupt .npy header: dtype {} has item size 0", quote_text(dtype)));
  if (expected_bytes != static_cast<double>(array.data.size())) {
    throw InputError(fmt::format("the array is truncated or corrupt: expected {:.0f} data bytes, found {}",
                                 expected_bytes, array.data.size()));
  }
  return array;
}

std::string NpyView::format_header(std::string_view dtype, const std::vector<std::size_t>& shape) {
  std::string header_text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}", dtype, join(shape),
                                        shape.size() == 1 ? ",)}" : ")}");
  header_text.resize((header_text.size() + 11 + 63) / 64 * 64 - 11, ' ');
  std::string bytes(kNpyMagic);
  append_value(bytes, std::uint16_t{1}, static_cast<std::uint16_t>(header_text.size() + 1));
  return fmt::format("{}{}\n", bytes, header_text);
}

double decode_numpy_scalar(std::string_view dtype, std::string_view item_bytes) {
  if (dtype == "f2") return convert_half_to_float(read_value_at<std::uint16_t>(item_bytes, 0));
  if (dtype == "f4") return read_value_at<float>(item_bytes, 0);
  if (dtype == "f8") return read_value_at<double>(item_bytes, 0);
  if (dtype.find_first_of("iub") != 0 || item_bytes.empty() || item_bytes.size() > 8)
    throw InputError(
        fmt::format("dtype {} is not supported: expected a real numeric or string dtype", quote_text(dtype)));
  std::int64_t value = dtype[0] == 'i' && static_cast<signed char>(item_bytes.back()) < 0 ? -1 : 0;
  std::memcpy(&value, item_bytes.data(), item_bytes.size());
  return static_cast<double>(value);
}

}  // namespace augscope
