#include "ops/scan_conversion.h"

#include "compute/host_memory.h"
#include "image/axis_permutation.h"
#include "kernels/scaling.h"
#include "ops/statistics.h"

namespace augscope {
namespace {

ChannelBuffer normalize_channel(const Device& device, ChannelBuffer input, const Labels& labels,
                                bool use_ct_normalization) {
  using Kind = kernels::DeviceScalar::Kind;
  input.ensure_moments(device);
  const ChannelBuffer selected_voxels =
      VoxelSelection{use_ct_normalization ? VoxelSelection::Source::Labeled : VoxelSelection::Source::All}
          .select_voxels(device, input, labels, input);
  const Buffer<float> clip_bounds = use_ct_normalization ? compute_quantiles(device, selected_voxels, {0.005, 0.995})
                                                         : device.upload<float>({-kInfinity, kInfinity});
  const auto scaling = device.allocate<kernels::Scaling>(1);
  device.run(kernels::ComputeNormalizationScaling{.center = {Kind::Mean, selected_voxels.moments.get()},
                                                  .range_max = {Kind::Stddev, selected_voxels.moments.get()},
                                                  .lower_bound = clip_bounds.get(),
                                                  .upper_bound = clip_bounds.get() + 1,
                                                  .channel_moments = input.moments.get(),
                                                  .subset_moments = selected_voxels.moments.get(),
                                                  .scaling = scaling.get()});
  ChannelBuffer output = ChannelBuffer::allocate(device, input.shape);
  device.run(kernels::ApplyScaling{input, input.data(), nullptr, scaling.get(), output.as_output()});
  return output;
}

}  // namespace

Sample to_sample(const Device& device, const Scan& scan, NormalizationMode normalization_mode) {
  const Volume& image = scan.image;
  const Shape shape = image.grid.shape;
  Sample sample{shape, {}, {device.from_host(scan.labels.voxels, shape.size()), scan.labels.values}};
  sample.anatomy = Anatomy::from_grid(image.grid);
  for (int channel = 0; channel < image.channel_count; ++channel) {
    const ChannelBuffer input{
        shape, device.from_host(Buffer<float>(image.voxels, image.voxels.get() + channel * shape.size()), shape.size()),
        nullptr};
    sample.channels.push_back(
        normalization_mode == NormalizationMode::None
            ? input
            : normalize_channel(device, input, sample.labels, normalization_mode == NormalizationMode::Ct));
  }
  return sample;
}

Scan to_scan(const Device& device, const Sample& sample, const Grid& grid) {
  const std::ptrdiff_t voxel_count = sample.shape.size();
  Scan scan{{.grid = grid.make_subgrid(sample.origin, sample.shape),
             .channel_count = static_cast<int>(sample.channels.size())},
            {device.to_host(sample.labels.voxels, voxel_count), sample.labels.values}};
  if (scan.image.channel_count == 1) {
    scan.image.voxels = device.to_host(sample.channels[0].voxels, voxel_count);
    return scan;
  }
  scan.image.voxels = std::static_pointer_cast<float>(allocate_host_memory(scan.image.size() * sizeof(float)));
  for (int channel = 0; channel < scan.image.channel_count; ++channel) {
    std::copy_n(device.to_host(sample.channels[channel].voxels, voxel_count).get(), voxel_count,
                scan.image.voxels.get() + channel * voxel_count);
  }
  return scan;
}

Scan reorient_to_ras(Scan scan) {
  const AxisPermutation permutation =
      scan.image.grid.space_code != 0 ? AxisPermutation::to_ras(scan.image.grid) : AxisPermutation{};
  return permutation(std::move(scan));
}

Scan restore_axis_order(Scan ras_scan, const Grid& stored_grid) {
  const AxisPermutation permutation = AxisPermutation::from_grids(ras_scan.image.grid, stored_grid);
  Scan scan = permutation(std::move(ras_scan));
  const Vector file_origin = stored_grid.affine.compute_inverse()(scan.image.grid.affine.get_column(3));
  Index3 origin{};
  for (int axis = 0; axis < 3; ++axis) origin[axis] = static_cast<int>(std::lround(file_origin[2 - axis]));
  scan.image.grid = stored_grid.make_subgrid(origin, scan.image.grid.shape);
  return scan;
}

}  // namespace augscope
