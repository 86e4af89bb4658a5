// Partial reads from a preprocessed array file of shape (channels, depth, height, width).
#pragma once

#include "base/files.h"
#include "ops/sample.h"

namespace augscope {

/// Writes a .b2nd file atomically, with a block layout that supports patch reads. `dtype` is "f4" or "i2".
/// Throws EnvironmentError if the write fails or this build has no Blosc.
void write_blosc(const Path& path, const std::string& dtype, int channel_count, Shape shape, const void* values);

class ArrayFile {
 public:
  /// Opens a .npy or .b2nd file, or array `member_name` of an .npz file. Throws InputError, prefixed with `path`, if
  /// the file is truncated or corrupt, and EnvironmentError for a .b2nd file in a build without Blosc.
  [[nodiscard]] static std::unique_ptr<ArrayFile> open(const Path& path, const std::string& member_name);
  virtual ~ArrayFile() = default;

  [[nodiscard]] int get_channel_count() const { return channel_count_; }
  [[nodiscard]] Shape get_shape() const { return shape_; }
  /// Returns the NumPy type code, such as "f4" or "i2".
  [[nodiscard]] const std::string& get_dtype() const { return dtype_; }
  /// Copies the full-width rows of channel `channel_index` within `box` to `output`. The last axis of `box` is ignored.
  virtual void read_rows(int channel_index, const Box& box, char* output) const = 0;

 protected:
  void set_metadata(std::string dtype, const std::vector<std::size_t>& extents);

 private:
  std::string dtype_;
  int channel_count_ = 0;
  Shape shape_;
};

}  // namespace augscope
