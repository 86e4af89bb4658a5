#include "io/voxel_encoding.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "compute/launch/launchers.h"

namespace augscope {
namespace {

template <class Visitor>
auto dispatch_scalar_type(ScalarType scalar_type, Visitor visitor) {
  switch (scalar_type) {
    case ScalarType::UInt8:
      return visitor(std::uint8_t{});
    case ScalarType::Int8:
      return visitor(std::int8_t{});
    case ScalarType::UInt16:
      return visitor(std::uint16_t{});
    case ScalarType::Int16:
      return visitor(std::int16_t{});
    case ScalarType::UInt32:
      return visitor(std::uint32_t{});
    case ScalarType::Int32:
      return visitor(std::int32_t{});
    case ScalarType::UInt64:
      return visitor(std::uint64_t{});
    case ScalarType::Int64:
      return visitor(std::int64_t{});
    case ScalarType::Float32:
      return visitor(float{});
    default:
      return visitor(double{});
  }
}

template <class T>
void convert_to_float(const char* bytes, const VoxelEncoding& encoding, const Volume& volume) {
  const std::ptrdiff_t voxel_count = volume.grid.shape.size();
  const int stride = encoding.interleaved_channel_count;
  const auto read_value = [bytes](std::ptrdiff_t index) {
    T value;
    std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
    return value;
  };
  if (stride == 1 && encoding.slope == 1 && encoding.intercept == 0) {
    float* output = volume.voxels.get();
    const std::ptrdiff_t value_count = volume.size();
    for (std::ptrdiff_t i = 0; i < value_count; ++i) output[i] = static_cast<float>(read_value(i));
    return;
  }
  for (int channel = 0; channel < volume.channel_count; ++channel) {
    float* output = volume.voxels.get() + channel * voxel_count;
    const std::ptrdiff_t start_index = (channel - channel % stride) * voxel_count + channel % stride;
    for (std::ptrdiff_t i = 0; i < voxel_count; ++i) {
      output[i] = static_cast<float>(static_cast<double>(read_value(start_index + i * stride)) * encoding.slope +
                                     encoding.intercept);
    }
  }
}

}  // namespace

int get_scalar_size(ScalarType scalar_type) {
  return dispatch_scalar_type(scalar_type, [](auto value) { return static_cast<int>(sizeof value); });
}

void decode_voxels(const char* bytes, const VoxelEncoding& encoding, Volume& volume) {
  const Device device;
  volume.voxels = device.allocate<float>(volume.size());
  dispatch_scalar_type(encoding.scalar_type,
                       [&](auto value) { convert_to_float<decltype(value)>(bytes, encoding, volume); });

  float* const begin = volume.voxels.get();
  float* const end = begin + volume.size();
  const auto update_moments = [&] {
    kernels::reduce_moments(kernels::Cpu{1}, static_cast<int>(volume.size()), begin,
                            {.moments = &volume.moments, .skip_nan = true});
  };
  update_moments();
  const auto nan_count = volume.size() - static_cast<std::ptrdiff_t>(volume.moments.count);
  if (nan_count > 0) volume.warnings.push_back(fmt::format("{} NaN voxels were set to 0", nan_count));
  if (!volume.moments.is_finite()) {
    const auto is_infinite = [](float value) { return std::isinf(value); };
    volume.warnings.push_back(fmt::format("{} voxels are infinite or outside the float32 range and were set to 0",
                                          std::count_if(begin, end, is_infinite)));
    std::replace_if(begin, end, is_infinite, kNaN);
    update_moments();
  }
  if (volume.moments.count < static_cast<double>(volume.size()))
    std::replace_if(begin, end, [](float value) { return std::isnan(value); }, 0.0F);
}

}  // namespace augscope
