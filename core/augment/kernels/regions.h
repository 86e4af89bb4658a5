// Kernels on region maps, which store one region index per voxel. A negative index means that the voxel belongs to no
// region.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Maps each label in `source` through `table`: target = table[source - min_label].
template <class T>
struct ApplyLookupTable {
  const Label* source;
  int voxel_count;
  int min_label;
  const T* table;
  T* target;
  AUG_KERNEL
};

/// target = `foreground_regions` where it is non-negative, and `background_regions` elsewhere.
struct OverlayRegions {
  const Label* foreground_regions;
  const Label* background_regions;
  int voxel_count;
  Label* target;
  AUG_KERNEL
};

/// target = 1 where input > threshold, and 0 elsewhere.
struct Threshold {
  KernelInput input;
  float threshold;
  Label* target;
  AUG_KERNEL
};

struct CountRegions {
  const Label* regions;
  int voxel_count;
  int region_count;
  int* voxel_counts;
  AUG_KERNEL
};

/// Selects all regions in [begin, end) if no non-empty region in that range is selected.
struct EnsureRegionSelected {
  const int* voxel_counts;
  int begin;
  int end;
  float* selection_flags;
  AUG_KERNEL
};

/// target = the bitwise OR of `source` over a cube of the given `radius`. Overwrites `source`.
template <class Bitmask>
struct DilateCube {
  Bitmask* source;
  Bitmask* target;
  Shape shape;
  int radius;
  AUG_KERNEL
};

/// target = the bitwise OR of `source` over each voxel and its six face neighbors.
template <class Bitmask>
struct DilateCross {
  const Bitmask* source;
  Bitmask* target;
  Shape shape;
  AUG_KERNEL
};

/// Numbers the 6-connected components of equal positive `labels` from 1, in raster order of their first voxels. All
/// other voxels are set to 0.
struct LabelConnectedComponents {
  const Label* labels;
  Shape shape;
  int* component_ids;
  int* component_count;  ///< Output: one element.
  int* parent_indices;   ///< Scratch buffer: one element per voxel.
  int* row_first_ids;    ///< Scratch buffer: one element per row.
  AUG_KERNEL
};

/// target = regions + component ID - 1 inside a component, and `regions` elsewhere.
struct SplitByComponent {
  const Label* regions;
  const int* component_ids;
  int voxel_count;
  Label* target;
  AUG_KERNEL
};

/// target = regions + 1 inside a selected component, and `regions` elsewhere. A component is selected if the first
/// uniform sample of the substream of `rng_key` with its ID is less than `probability`.
struct SplitBySelection {
  const Label* regions;
  const int* component_ids;
  int voxel_count;
  std::uint64_t rng_key;
  double probability;
  Label* target;
  AUG_KERNEL
};

}  // namespace augscope::kernels
