#include "datasets/preprocessed/cropping.h"

#include <algorithm>
#include <span>

#include "ops/geometry.h"
#include "ops/scan_conversion.h"

namespace augscope {
namespace {

enum VoxelState : std::uint8_t { kZero, kNonzero, kOutside };

/// Scanline flood fill: sets each kZero voxel that is 6-connected to the volume border to kOutside.
void flood_fill_outside(std::vector<VoxelState>& voxel_states, Shape shape) {
  std::vector<Index3> seeds;
  const auto push_run_seeds = [&](int z, int y, int x_begin, int x_end) {
    if (z < 0 || z >= shape.d || y < 0 || y >= shape.h) return;
    const VoxelState* row_states = voxel_states.data() + shape.get_row_offset(z, y);
    for (int x = x_begin; x < x_end; ++x) {
      if (row_states[x] == kZero && (x == x_begin || row_states[x - 1] != kZero)) seeds.push_back({z, y, x});
    }
  };
  const auto fill_from_seeds = [&] {
    while (!seeds.empty()) {
      const auto [z, y, x] = seeds.back();
      seeds.pop_back();
      VoxelState* row_states = voxel_states.data() + shape.get_row_offset(z, y);
      if (row_states[x] != kZero) continue;
      int x_begin = x;
      int x_end = x;
      while (x_begin > 0 && row_states[x_begin - 1] == kZero) --x_begin;
      while (x_end < shape.w && row_states[x_end] == kZero) ++x_end;
      std::fill(row_states + x_begin, row_states + x_end, kOutside);
      for (const int neighbor_offset : {-1, 1}) {
        push_run_seeds(z + neighbor_offset, y, x_begin, x_end);
        push_run_seeds(z, y + neighbor_offset, x_begin, x_end);
      }
    }
  };
  for (int z = 0; z < shape.d; ++z) {
    for (int y = 0; y < shape.h; ++y) {
      const bool is_on_face = z == 0 || z == shape.d - 1 || y == 0 || y == shape.h - 1;
      push_run_seeds(z, y, 0, is_on_face ? shape.w : 1);
      push_run_seeds(z, y, shape.w - 1, shape.w);
      fill_from_seeds();
    }
  }
}

}  // namespace

Box compute_nonzero_box(const Volume& image) {
  const Shape shape = image.grid.shape;
  Index3 lower_corner{shape.d, shape.h, shape.w};
  Index3 upper_corner{};
  const auto is_nonzero = [](float value) { return value != 0; };
  for (int row_index = 0; row_index < image.channel_count * shape.d * shape.h; ++row_index) {
    const float* row_begin = image.voxels.get() + shape.get_row_offset(0, row_index);
    const float* first_nonzero = std::find_if(row_begin, row_begin + shape.w, is_nonzero);
    if (first_nonzero == row_begin + shape.w) continue;
    const float* nonzero_end =
        std::find_if(std::reverse_iterator(row_begin + shape.w), std::reverse_iterator(first_nonzero), is_nonzero)
            .base();
    const int z = row_index / shape.h % shape.d;
    lower_corner = {std::min(lower_corner[0], z), std::min(lower_corner[1], row_index % shape.h),
                    std::min(lower_corner[2], static_cast<int>(first_nonzero - row_begin))};
    upper_corner = {std::max(upper_corner[0], z + 1), std::max(upper_corner[1], row_index % shape.h + 1),
                    std::max(upper_corner[2], static_cast<int>(nonzero_end - row_begin))};
  }
  if (upper_corner[0] == 0) return {{}, {shape.d, shape.h, shape.w}};
  return {lower_corner,
          {upper_corner[0] - lower_corner[0], upper_corner[1] - lower_corner[1], upper_corner[2] - lower_corner[2]}};
}

Scan crop_scan(const Scan& scan, const Box& box) {
  const Device device("cpu", 1);
  const Shape shape{box.size[0], box.size[1], box.size[2]};
  Sample sample = to_sample(device, scan, NormalizationMode::None);
  if (shape != sample.shape) crop_or_pad(device, sample, box.start, shape);

  std::vector<VoxelState> voxel_states(shape.size(), kZero);
  for (const ChannelBuffer& channel_buffer : sample.channels)
    std::ranges::transform(voxel_states, std::span(channel_buffer.data(), voxel_states.size()), voxel_states.begin(),
                           [](VoxelState state, float value) { return value != 0 ? kNonzero : state; });
  flood_fill_outside(voxel_states, shape);
  const Buffer<Label> labels = device.allocate<Label>(shape.size());
  const Label* input_labels = sample.labels.voxels.get();
  for (std::ptrdiff_t i = 0; i < shape.size(); ++i) {
    const Label label = input_labels != nullptr ? input_labels[i] : Label{0};
    labels.get()[i] = label == 0 && voxel_states[i] == kOutside ? Label{-1} : label;
  }
  sample.labels.voxels = labels;
  for (const int value : {-1, 0}) sample.labels.add_value(value);
  return to_scan(device, sample, scan.image.grid);
}

}  // namespace augscope
