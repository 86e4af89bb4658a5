// NIfTI header parser and serializer. It handles the cases that ITK's image reader misreads or rejects: sform/qform
// precedence, shear, spatial units, intensity scaling and NIfTI-2.
#pragma once

#include "io/voxel_encoding.h"

namespace augscope {

struct NiftiHeader {
  static constexpr std::size_t kMaxHeaderSizeBytes = 540;

  Grid grid;
  int channel_count = 1;
  VoxelEncoding encoding;
  float ignored_intercept = 0;          ///< scl_inter if scl_slope disables scaling, otherwise 0.
  bool is_byte_swapped = false;         ///< True if the file's byte order differs from the host's.
  bool has_separate_data_file = false;  ///< True if the voxel data is in a separate .img file.
  std::size_t data_offset = 0;
  std::vector<std::string> warnings;

  /// Parses the leading `bytes` of a file. Throws InputError if the header is invalid or describes unsupported data.
  [[nodiscard]] static NiftiHeader from_bytes(std::string_view bytes);
  /// Returns the NIfTI-1 header bytes for `volume`, padded to the voxel data offset.
  [[nodiscard]] static std::string serialize_header(const StoredVolume& volume);
};

}  // namespace augscope
