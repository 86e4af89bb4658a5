#include "formats/npz.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace augscope {
namespace {

void append_numpy_item(NumpyArray& array, std::string_view dtype, std::string_view item_bytes) {
  if (dtype[0] == 'U') {
    std::u32string code_points;
    for (std::size_t offset = 0; offset < item_bytes.size() && read_value_at<char32_t>(item_bytes, offset) != 0;
         offset += 4)
      code_points += read_value_at<char32_t>(item_bytes, offset);
    for (const std::uint32_t code_point : code_points) {
      if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point < 0xE000))
        throw InputError(fmt::format("corrupt string: invalid Unicode code point U+{:04X}", code_point));
    }
    array.strings.push_back(std::filesystem::path(code_points).string());
  } else if (dtype[0] == 'S') {
    array.strings.emplace_back(item_bytes.substr(0, item_bytes.find('\0')));
  } else {
    array.numbers.push_back(static_cast<float>(decode_numpy_scalar(dtype, item_bytes)));
  }
}

NumpyArray read_npy(std::string_view bytes) {
  const NpyView npy_view = NpyView::from_bytes(bytes);
  NumpyArray array{npy_view.shape, {}, {}};
  const bool is_transposed = array.shape.size() == 2 && npy_view.fortran_order;
  for (std::size_t i = 0; i < npy_view.data.size() / npy_view.item_size_bytes; ++i) {
    const std::size_t storage_index = is_transposed ? i % array.shape[1] * array.shape[0] + i / array.shape[1] : i;
    append_numpy_item(array, npy_view.dtype,
                      npy_view.data.substr(storage_index * npy_view.item_size_bytes, npy_view.item_size_bytes));
  }
  return array;
}

std::string write_npy(const NumpyArray& array) {
  std::string data_bytes;
  std::size_t max_length = 1;
  for (const std::string& text : array.strings) max_length = std::max(max_length, text.size());
  for (const std::string& text : array.strings) {
    std::u32string code_points = std::filesystem::path(text).u32string();
    code_points.resize(max_length);
    for (const char32_t code_point : code_points) append_value(data_bytes, code_point);
  }
  for (const float number : array.numbers) {
    if (array.is_integer) {
      append_value(data_bytes, static_cast<std::int64_t>(number));
    } else {
      append_value(data_bytes, number);
    }
  }
  return NpyView::format_header(!array.strings.empty() ? fmt::format("U{}", max_length)
                                : array.is_integer     ? "i8"
                                                       : "f4",
                                array.shape) +
         data_bytes;
}

}  // namespace

std::map<std::string, NumpyArray> read_npz(std::string_view bytes,
                                           const std::function<bool(std::string_view)>& should_read,
                                           std::uint64_t max_bytes) {
  std::map<std::string, NumpyArray> arrays;
  std::uint64_t uncompressed_bytes = 0;
  for (const ZipMember& member : list_zip_members(bytes)) {
    const std::string array_name = member.name.substr(0, member.name.rfind(".npy"));
    if (!should_read(array_name)) continue;
    uncompressed_bytes += std::min(member.uncompressed_size, max_bytes + 1);
    if (uncompressed_bytes > max_bytes)
      throw InputError(fmt::format("the uncompressed size exceeds the limit of {} MiB", max_bytes >> 20U));
    arrays[array_name] = with_error_context(fmt::format("member {}", quote_text(array_name)),
                                            [&] { return read_npy(member.decompress()); });
  }
  return arrays;
}

std::string write_npz(const std::map<std::string, NumpyArray>& arrays) {
  ZipWriter zip_writer;
  for (const auto& [array_name, array] : arrays) zip_writer.add_member(array_name + ".npy", write_npy(array));
  return join(zip_writer.finalize_archive(), "");
}

}  // namespace augscope
