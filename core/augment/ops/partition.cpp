#include "ops/partition.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "kernels/mixture.h"
#include "kernels/regions.h"

namespace augscope {
namespace {

std::vector<int> make_consecutive_ids(int region_count) {
  std::vector<int> region_ids(region_count);
  std::iota(region_ids.begin(), region_ids.end(), 0);
  return region_ids;
}

}  // namespace

Partition Partition::allocate(const Device& device, Shape shape, int region_count) {
  return {device.allocate<Label>(shape.size()), make_consecutive_ids(region_count)};
}

Partition partition_by_label(const Device& device, Shape shape, const Labels& labels,
                             const std::function<std::optional<int>(int)>& get_region_id,
                             std::vector<int> leading_ids) {
  const int min_label = labels.values.front();
  const int max_label = labels.values.back();
  const bool is_compact = max_label < 8 || max_label + 1 == std::ssize(labels.values);
  if (leading_ids.empty() && min_label == 0 && is_compact &&
      std::ranges::all_of(labels.values, [&](int label) { return get_region_id(label) == label; })) {
    return {labels.voxels, make_consecutive_ids(max_label + 1)};
  }
  std::set<int> unique_ids;
  for (const int label : labels.values) {
    if (const std::optional<int> region_id = get_region_id(label)) unique_ids.insert(*region_id);
  }
  const auto leading_count = std::ssize(leading_ids);
  Partition regions{device.allocate<Label>(shape.size()), std::move(leading_ids)};
  regions.region_ids.insert(regions.region_ids.end(), unique_ids.begin(), unique_ids.end());
  std::vector<Label> lookup_table(max_label - min_label + 1, -1);
  for (const int label : labels.values) {
    const std::optional<int> region_id = get_region_id(label);
    if (!region_id) continue;
    lookup_table[label - min_label] = static_cast<Label>(
        std::lower_bound(regions.region_ids.begin() + leading_count, regions.region_ids.end(), *region_id) -
        regions.region_ids.begin());
  }
  device.run(kernels::ApplyLookupTable<Label>{labels.voxels.get(), shape.get_voxel_count(), min_label,
                                              device.upload(lookup_table).get(), regions.index_map.get()});
  return regions;
}

Partition partition_by_label(const Device& device, Shape shape, const Labels& labels) {
  return partition_by_label(device, shape, labels, [](int label) { return std::max(label, 0); });
}

ChannelBuffer fill_regions(const Device& device, Shape shape, const Partition& regions,
                           const std::function<float(int)>& get_region_value) {
  std::vector<float> lookup_table(regions.region_ids.size());
  std::ranges::transform(regions.region_ids, lookup_table.begin(), get_region_value);
  ChannelBuffer output = ChannelBuffer::allocate(device, shape);
  device.run(kernels::ApplyLookupTable<float>{regions.index_map.get(), shape.get_voxel_count(), 0,
                                              device.upload(lookup_table).get(), output.voxels.get()});
  return output;
}

Partition MixtureSplit::split_regions(const Device& device, KernelInput input, const Partition& parent_regions) const {
  using Split = kernels::SplitByMixture;
  const int parent_count = parent_regions.size();
  const int max_class_count =
      number_by_parent ? parent_count * get_stride() : (parent_count - 1) * foreground_class_count + get_stride();
  if (max_class_count > limits::kMaxLabel) {
    throw InputError(fmt::format(
        "splitting {} regions into up to {} classes each exceeds the limit of {} classes; reduce the cluster counts",
        parent_count, get_stride(), limits::kMaxLabel));
  }
  Partition class_regions = Partition::allocate(device, input.shape, max_class_count);
  const auto background_index =
      std::ranges::find(parent_regions.region_ids, background_id) - parent_regions.region_ids.begin();
  const std::ptrdiff_t bin_count = std::ptrdiff_t{parent_count} * Split::kBinCount;
  device.run(Split{.input = input,
                   .parent_map = parent_regions.index_map.get(),
                   .parent_count = parent_count,
                   .background_parent_index = static_cast<int>(background_index),
                   // Classes that are numbered by parent must not depend on which other parents are present.
                   .use_background_fallback = !number_by_parent,
                   .background_class_count = background_class_count,
                   .foreground_class_count = foreground_class_count,
                   .iteration_count = iteration_count,
                   .max_fit_sample_count = max_fit_voxel_count,
                   .rng_key = rng_key,
                   .parent_ids = device.upload(parent_regions.region_ids).get(),
                   .label_stride = number_by_parent ? get_stride() : 0,
                   .assign_excluded_voxels = include_unassigned,
                   .class_map = class_regions.index_map.get(),
                   .parent_moments = device.allocate<kernels::RegionMoments>(parent_count).get(),
                   .bin_moments = device.allocate<kernels::RegionMoments>(bin_count).get(),
                   .class_counts = device.allocate<int>(parent_count).get(),
                   .parent_scales = device.allocate<float>(std::ptrdiff_t{2} * parent_count).get(),
                   .bin_labels = device.allocate<int>(bin_count + 1).get()});
  return class_regions;
}

}  // namespace augscope
