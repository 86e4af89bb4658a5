// Functions that partition a sample's voxels into regions.
#pragma once

#include <functional>
#include <optional>

#include "ops/channel_buffer.h"

namespace augscope {

struct Partition {
  Buffer<Label> index_map;  ///< Each voxel's index into `region_ids`, or -1 if the voxel has no region.
  /// The ID of each region, which seeds the region's random stream. A region defined by a label uses that label as its
  /// ID. A region may be empty.
  std::vector<int> region_ids;

  [[nodiscard]] int size() const { return static_cast<int>(region_ids.size()); }
  /// Returns a partition with the IDs 0 to `region_count` - 1 and an uninitialized `index_map`.
  [[nodiscard]] static Partition allocate(const Device& device, Shape shape, int region_count);
};

/// Returns one region per distinct get_region_id(label), in ascending order after `leading_ids`. Voxels whose label
/// maps to nullopt belong to no region.
[[nodiscard]] Partition partition_by_label(const Device& device, Shape shape, const Labels& labels,
                                           const std::function<std::optional<int>(int)>& get_region_id,
                                           std::vector<int> leading_ids = {});

/// Returns one region per label. Negative labels are treated as 0.
[[nodiscard]] Partition partition_by_label(const Device& device, Shape shape, const Labels& labels);

/// Returns a volume in which each voxel has the value get_region_value(region_id) of its region.
[[nodiscard]] ChannelBuffer fill_regions(const Device& device, Shape shape, const Partition& regions,
                                         const std::function<float(int)>& get_region_value);

/// Options for splitting regions with a Gaussian mixture model of their intensities. See kernels/mixture.h.
struct MixtureSplit {
  int background_id = 0;
  int background_class_count = 1;
  int foreground_class_count = 1;
  int iteration_count = 20;
  int max_fit_voxel_count = 100000;
  std::uint64_t rng_key = 0;
  /// If true, a class's ID is parent_index * get_stride() + class_index; otherwise IDs are consecutive.
  bool number_by_parent = false;
  bool include_unassigned = false;

  [[nodiscard]] int get_stride() const { return std::max(background_class_count, foreground_class_count); }
  /// Splits each region of `parent_regions`. `input` must have moments. Throws InputError if the region count could
  /// exceed limits::kMaxLabel.
  [[nodiscard]] Partition split_regions(const Device& device, KernelInput input, const Partition& parent_regions) const;
};

}  // namespace augscope
