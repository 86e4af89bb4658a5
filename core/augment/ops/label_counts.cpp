#include "ops/label_counts.h"

#include "kernels/regions.h"

namespace augscope {

LabelCounts count_labels(const Device& device, const Sample& sample) {
  if (!sample.labels) return {};
  const Partition regions = partition_by_label(device, sample.shape, sample.labels);
  const auto device_counts = device.allocate<int>(regions.size());
  device.run(kernels::CountRegions{regions.index_map.get(), sample.shape.get_voxel_count(), regions.size(),
                                   device_counts.get()});
  const Buffer<int> host_counts = device.to_host(device_counts, regions.size());
  LabelCounts label_counts;
  for (int region_index = 0; region_index < regions.size(); ++region_index) {
    if (regions.region_ids[region_index] > 0 && host_counts.get()[region_index] > 0)
      label_counts[regions.region_ids[region_index]] = host_counts.get()[region_index];
  }
  return label_counts;
}

std::vector<int> find_removed_labels(const LabelCounts& counts_before, const LabelCounts& counts_after,
                                     const LabelPairs& exchanged_pairs) {
  std::vector<int> removed_labels;
  for (const auto& [label, voxel_count] : counts_before) {
    if (!counts_after.contains(find_paired_label(exchanged_pairs, label))) removed_labels.push_back(label);
  }
  return removed_labels;
}

}  // namespace augscope
