#include "formats/torch_file.h"

#include <cmath>

#include "base/text.h"
#include "formats/json_file.h"

namespace augscope {

TorchFile::TorchFile(const Path& path) : file_(path) {
  with_error_context(path, [this] {
    for (const ZipMember& zip_member : list_zip_members(file_.get_bytes()))
      members_.emplace(zip_member.name.substr(zip_member.name.find('/') + 1), zip_member);
    pickle_bytes_ = get_member("data.pkl").decompress();
    pickle_.emplace(pickle_bytes_);
  });
}

const ZipMember& TorchFile::get_member(const std::string& name) const {
  const auto iterator = members_.find(name);
  if (iterator == members_.end())
    throw InputError(fmt::format("invalid torch.save archive: member {} is missing", quote_text(name)));
  if (!iterator->second.is_stored())
    throw InputError(fmt::format("invalid torch.save archive: member {} is compressed", quote_text(name)));
  return iterator->second;
}

Json TorchFile::get_field(std::string_view key) const {
  const PickleNode* node = get_root().find(key);
  return node != nullptr ? node->to_json() : Json();
}

StoredTensor TorchFile::read_tensor(const PickleNode& node) const {
  const PickleNode& rebuild_call = node.text == "_rebuild_parameter" ? node.at(0) : node;
  if (rebuild_call.text != "_rebuild_tensor_v2")
    throw InputError("expected a float32 tensor, found another Python object");
  if (const std::string_view storage_type = rebuild_call.at(0).at(0).at(1).text; storage_type != "FloatStorage")
    throw InputError(fmt::format("expected a float32 tensor, found storage type {}", quote_text(storage_type)));
  const ZipMember& storage = get_member(fmt::format("data/{}", rebuild_call.at(0).at(0).at(2).text));
  if (const std::uint32_t actual_checksum = storage.checksum != 0 ? compute_crc32(storage.compressed_data) : 0;
      actual_checksum != storage.checksum) {
    throw InputError(fmt::format("CRC-32 mismatch in {}: expected {:08x}, got {:08x}", quote_text(storage.name),
                                 storage.checksum, actual_checksum));
  }
  StoredTensor result;
  double element_span = 1;
  for (std::size_t axis = 0; axis < rebuild_call.at(2).items.size(); ++axis) {
    const std::int64_t extent = result.shape.emplace_back(rebuild_call.at(2).at(axis).integer_value);
    const std::int64_t stride = result.strides.emplace_back(rebuild_call.at(3).at(axis).integer_value);
    element_span += extent < 1 || stride < 0 ? HUGE_VAL : static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
  const auto to_byte_count = [](double element_count) {
    return static_cast<std::uint64_t>(element_count >= 0 && element_count < 1e15 ? element_count : 1e15) *
           sizeof(float);
  };
  result.bytes =
      slice_bytes(storage.compressed_data, to_byte_count(static_cast<double>(rebuild_call.at(1).integer_value)),
                  to_byte_count(element_span));
  return result;
}

Json TorchFileWriter::add_tensor(const std::vector<std::int64_t>& shape, const float* values) {
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t element_count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; element_count *= shape[axis]) strides[axis] = element_count;
  const std::string storage_key = std::to_string(storage_count_++);
  zip_writer_.add_member("archive/data/" + storage_key, "", view_as_bytes(values, element_count));
  const Json storage = python::encode_tuple(
      Json::array({"storage", python::encode_global("torch", "FloatStorage"), storage_key, "cpu", element_count}));
  return python::encode_call(
      "torch._utils", "_rebuild_tensor_v2",
      Json::array({python::encode_persistent_id(storage), 0, python::encode_tuple(shape), python::encode_tuple(strides),
                   false, python::encode_call("collections", "OrderedDict", Json::array())}));
}

void TorchFileWriter::write(const Path& path, const Json& document) {
  zip_writer_.add_member("archive/data.pkl", python::serialize_pickle(document, 2));
  zip_writer_.add_member("archive/byteorder", "little");
  zip_writer_.add_member("archive/version", "3\n");
  write_file(path, zip_writer_.finalize_archive(), true);
}

}  // namespace augscope
