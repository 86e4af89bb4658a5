#include "kernels/regions.h"

#include "compute/launch/launchers.h"
#include "compute/launch/philox.h"
#include "compute/launch/splitmix.h"

namespace augscope::kernels {
namespace {

/// Combines `output_row` by bitwise OR with the voxels at `offset` along `axis` from `input_row`.
template <class Bitmask>
AUG_DEVICE void merge_neighbor_bits(Row row, Shape shape, int axis, int offset, const Bitmask* input_row,
                                    Bitmask* output_row) {
  if (axis == 2) {
    row.for_each(maximum(0, -offset), minimum(row.width, row.width - offset),
                 [=](int x) { output_row[x] |= input_row[x + offset]; });
  } else if (const int neighbor_index = (axis == 0 ? row.z : row.y) + offset;
             neighbor_index >= 0 && neighbor_index < shape[axis]) {
    const Bitmask* neighbor_row =
        input_row + (axis == 0 ? shape.get_row_offset(offset, 0) : shape.get_row_offset(0, offset));
    row.for_each([=](int x) { output_row[x] |= neighbor_row[x]; });
  }
}

template <class Bitmask>
void launch_dilation(LaunchTarget launch_target, const Bitmask* source, Bitmask* target, Shape shape, int first_axis,
                     int last_axis, int radius) {
  for_each_row(launch_target, shape, [=] AUG_DEVICE(Row row) {
    const Bitmask* input_row = source + shape.get_row_offset(row.z, row.y);
    Bitmask* output_row = target + shape.get_row_offset(row.z, row.y);
    row.for_each([=](int x) { output_row[x] = input_row[x]; });
    for (int axis = first_axis; axis <= last_axis; ++axis) {
      for (int offset = -radius; offset <= radius; ++offset) {
        if (offset != 0) merge_neighbor_bits(row, shape, axis, offset, input_row, output_row);
      }
    }
  });
}

AUG_DEVICE inline int find_root(int* parent_indices, int voxel_index) {
  int root_index = voxel_index;
  for (int parent_index = load_relaxed(parent_indices[root_index]); parent_index != root_index;
       parent_index = load_relaxed(parent_indices[root_index]))
    root_index = parent_index;
  return root_index;
}

/// Merges the components of the voxels `first_index` and `second_index` without locks. Parent indices only decrease, so
/// the final root of each component is its first voxel for any thread interleaving.
AUG_DEVICE inline void union_components(int* parent_indices, int first_index, int second_index) {
  while (true) {
    first_index = find_root(parent_indices, first_index);
    second_index = find_root(parent_indices, second_index);
    if (first_index == second_index) return;
    const int min_root = minimum(first_index, second_index);
    const int max_root = maximum(first_index, second_index);
    first_index = fetch_min(parent_indices[max_root], min_root);
    if (first_index == max_root) return;
    second_index = min_root;
  }
}

}  // namespace

template <class T>
void ApplyLookupTable<T>::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) { target[i] = table[source[i] - min_label]; });
}

template void ApplyLookupTable<Label>::run(LaunchTarget) const;
template void ApplyLookupTable<float>::run(LaunchTarget) const;

void OverlayRegions::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    const Label background_label = background_regions[i];
    target[i] = foreground_regions[i] < 0 ? background_label : foreground_regions[i];
  });
}

void Threshold::run(LaunchTarget launch_target) const {
  for_each(launch_target, input.shape.get_voxel_count(),
           [*this] AUG_DEVICE(int i) { target[i] = input.data[i] > threshold ? 1 : 0; });
}

void CountRegions::run(LaunchTarget launch_target) const {
  compute_histogram(launch_target, voxel_count, region_count, voxel_counts,
                    [*this] AUG_DEVICE(int i) { return int{regions[i]}; });
}

void EnsureRegionSelected::run(LaunchTarget launch_target) const {
  for_each_block(launch_target, 1,
                 [*this] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
                   const auto count_selected_region = [&](int k) {
                     return SumTriple{voxel_counts[begin + k] > 0 && selection_flags[begin + k] > 0 ? 1.0 : 0.0};
                   };
                   if (block.compute_sum(end - begin, count_selected_region).first_sum == 0)
                     block.for_each(end - begin, [&](int k) { selection_flags[begin + k] = 1; });
                 });
}

template <class Bitmask>
void DilateCube<Bitmask>::run(LaunchTarget launch_target) const {
  launch_dilation<Bitmask>(launch_target, source, target, shape, 0, 0, radius);
  launch_dilation<Bitmask>(launch_target, target, source, shape, 1, 1, radius);
  launch_dilation<Bitmask>(launch_target, source, target, shape, 2, 2, radius);
}

template <class Bitmask>
void DilateCross<Bitmask>::run(LaunchTarget launch_target) const {
  launch_dilation<Bitmask>(launch_target, source, target, shape, 0, 2, 1);
}

template void DilateCube<std::uint8_t>::run(LaunchTarget) const;
template void DilateCube<std::uint32_t>::run(LaunchTarget) const;
template void DilateCross<std::uint8_t>::run(LaunchTarget) const;
template void DilateCross<std::uint32_t>::run(LaunchTarget) const;

void LabelConnectedComponents::run(LaunchTarget launch_target) const {
  const int row_count = shape.d * shape.h;
  for_each_task(launch_target, row_count, [*this] AUG_DEVICE(int row_index) {
    const int begin = row_index * shape.w;
    for (int i = begin; i < begin + shape.w; ++i)
      parent_indices[i] = i > begin && labels[i] == labels[i - 1] ? parent_indices[i - 1] : i;
  });
  for_each_task(launch_target, row_count, [*this] AUG_DEVICE(int row_index) {
    const int begin = row_index * shape.w;
    const int neighbor_strides[2] = {row_index % shape.h > 0 ? shape.w : 0,
                                     row_index >= shape.h ? shape.h * shape.w : 0};
    for (const int stride : neighbor_strides) {
      for (int i = begin; stride > 0 && i < begin + shape.w; ++i) {
        if (labels[i] <= 0 || labels[i - stride] != labels[i]) continue;
        const bool is_already_merged = i > begin && labels[i - 1] == labels[i] && labels[i - 1 - stride] == labels[i];
        if (!is_already_merged) union_components(parent_indices, i, i - stride);
      }
    }
  });
  for_each_task(launch_target, row_count, [*this] AUG_DEVICE(int row_index) {
    int root_count = 0;
    for (int i = row_index * shape.w; i < (row_index + 1) * shape.w; ++i)
      root_count += labels[i] > 0 && parent_indices[i] == i ? 1 : 0;
    row_first_ids[row_index] = root_count;
  });
  for_each_block(
      launch_target, 1,
      [*this, row_count] AUG_DEVICE(Block block, int /*task_index*/, NoSharedMemory& /*shared_memory*/) {
        const int root_count = block.exclusive_scan(
            row_count, [&](int row_index) { return row_first_ids[row_index]; },
            [&](int row_index, int prefix_count, int /*count*/) { row_first_ids[row_index] = 1 + prefix_count; });
        block.run_once([&] { *component_count = root_count; });
      });
  for_each_task(launch_target, row_count, [*this] AUG_DEVICE(int row_index) {
    int next_id = row_first_ids[row_index];
    for (int i = row_index * shape.w; i < (row_index + 1) * shape.w; ++i)
      component_ids[i] = labels[i] > 0 && parent_indices[i] == i ? next_id++ : 0;
  });
  for_each_task(launch_target, row_count, [*this] AUG_DEVICE(int row_index) {
    const int begin = row_index * shape.w;
    for (int i = begin; i < begin + shape.w; ++i) {
      if (labels[i] <= 0 || parent_indices[i] == i) continue;
      component_ids[i] = component_ids[i > begin && labels[i] == labels[i - 1] ? i - 1 : find_root(parent_indices, i)];
    }
  });
}

void SplitByComponent::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    target[i] = static_cast<Label>(regions[i] + maximum(component_ids[i] - 1, 0));
  });
}

void SplitBySelection::run(LaunchTarget launch_target) const {
  for_each(launch_target, voxel_count, [*this] AUG_DEVICE(int i) {
    const bool is_selected =
        component_ids[i] > 0 && sample_uniform(derive_rng_key(rng_key, component_ids[i]), 0) < probability;
    target[i] = static_cast<Label>(regions[i] + (is_selected ? 1 : 0));
  });
}

}  // namespace augscope::kernels
