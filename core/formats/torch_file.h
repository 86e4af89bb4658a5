// Reads and writes the torch.save format without executing it: a ZIP archive with one pickle and the raw storages of
// its float32 tensors.
#pragma once

#include <map>

#include "base/file_handle.h"
#include "formats/pickle.h"
#include "formats/zip.h"

namespace augscope {

struct StoredTensor {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::string_view bytes;  ///< The storage bytes from the first element to the last; may be unaligned.
};

class TorchFile {
 public:
  /// Throws InputError, naming `path`, if the file is truncated or is not in the torch.save format.
  explicit TorchFile(const Path& path);

  [[nodiscard]] const PickleNode& get_root() const { return pickle_->get_root(); }
  [[nodiscard]] std::uint32_t compute_checksum() const { return compute_crc32(file_.get_bytes()); }
  /// Returns the value of `key` in the top-level dict, or null if `key` is absent.
  [[nodiscard]] Json get_field(std::string_view key) const;
  /// Returns the tensor of `node` as a view into the mapped file. Throws InputError if `node` is not a complete float32
  /// tensor.
  [[nodiscard]] StoredTensor read_tensor(const PickleNode& node) const;

 private:
  [[nodiscard]] const ZipMember& get_member(const std::string& name) const;

  MappedFile file_;
  std::map<std::string, ZipMember> members_;
  std::string pickle_bytes_;
  std::optional<Pickle> pickle_;
};

class TorchFileWriter {
 public:
  /// Adds a C-contiguous tensor and returns its node, which may appear any number of times in the document. `values`
  /// must outlive write().
  [[nodiscard]] Json add_tensor(const std::vector<std::int64_t>& shape, const float* values);
  /// Writes `document` to `path` and syncs it to disk. torch.load can read the file, also with weights_only=True.
  void write(const Path& path, const Json& document);

 private:
  ZipWriter zip_writer_;
  int storage_count_ = 0;
};

}  // namespace augscope
