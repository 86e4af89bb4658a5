// On-disk voxel encodings and their conversion to float32.
#pragma once

#include "image/volume.h"

namespace augscope {

enum class ScalarType : std::uint8_t { UInt8, Int8, UInt16, Int16, UInt32, Int32, UInt64, Int64, Float32, Float64 };

[[nodiscard]] int get_scalar_size(ScalarType scalar_type);

struct VoxelEncoding {
  ScalarType scalar_type = ScalarType::Float32;
  int interleaved_channel_count = 1;  ///< Channels interleaved per voxel, such as 3 for RGB.
  double slope = 1;
  double intercept = 0;
};

/// Decodes `bytes` into `volume.voxels` and computes `volume.moments`. `volume.grid` and `volume.channel_count` must be
/// set. Non-finite values are replaced with 0 and reported in `volume.warnings`.
void decode_voxels(const char* bytes, const VoxelEncoding& encoding, Volume& volume);

/// A view of voxel data to write, in channel-major layout.
struct StoredVolume {
  Grid grid;
  int channel_count;
  ScalarType scalar_type;
  std::string_view bytes;
};

}  // namespace augscope
