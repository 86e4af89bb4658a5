// Input size limits, documented in docs/limits.md. Input that exceeds a limit is rejected before memory is allocated.
#pragma once

#include <cstdint>

namespace augscope::limits {

inline constexpr std::int64_t kMaxVoxels = 1 << 30;  ///< Maximum voxel count of a volume or batch, all channels.
inline constexpr int kMaxAxisLength = 32767;
inline constexpr int kMaxChannels = 4096;
inline constexpr int kMaxLabel = 32767;
inline constexpr int kMaxRegions = 4096;  ///< Maximum count of distinct labels per label map, or regions per partition.
inline constexpr int kMaxConfigBytes = 1 << 20;
inline constexpr int kMaxConfigDepth = 32;
inline constexpr int kMaxJsonBytes = 64 << 20;  ///< Maximum size of a dataset, plans or splits file.
inline constexpr std::int64_t kMaxBankBytes = std::int64_t{2} << 30;

}  // namespace augscope::limits
