// Field-of-view extension: fills the voxels vacated by a translation with tissue classes from the remainder of the
// patch. In a class map, -1 denotes an unknown class.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Sets `gap_mask` to 1 where `input` equals `pad_value`, and to 0 elsewhere. Unless `is_first_channel`, the result is
/// intersected with the existing `gap_mask`.
struct ComputeGapMask {
  KernelInput input;
  float pad_value;
  bool is_first_channel;
  std::uint8_t* gap_mask;
  AUG_KERNEL
};

/// Sets `foreground_mask` to 1 where labels > 0, and to 0 elsewhere.
struct ComputeForegroundMask {
  const Label* labels;
  int voxel_count;
  std::uint8_t* foreground_mask;
  AUG_KERNEL
};

/// Sets `output_classes` to -1 where `exclusion_mask` is set; otherwise to `class_map`, or to 0 if `class_map` is null.
struct MaskClassMap {
  const Label* class_map;
  const std::uint8_t* exclusion_mask;
  int voxel_count;
  Label* output_classes;
  AUG_KERNEL
};

/// Assigns each voxel with a known class the most frequent known class of its 3x3x3 neighborhood. Ties resolve to the
/// lowest class index.
struct ModeFilter {
  const Label* padded_classes;  ///< The class map, padded by one voxel on each side.
  Shape shape;
  int class_count;
  Label* output_classes;
  Label* max_vote_counts;  ///< Scratch buffer: one element per voxel.
  AUG_KERNEL
};

/// Copies `candidate_classes` to `class_map` where `gap_mask` is set and the class is unknown.
struct FillUnknownClasses {
  const Label* candidate_classes;
  const std::uint8_t* gap_mask;
  int voxel_count;
  Label* class_map;
  AUG_KERNEL
};

/// Sets `output_classes` to the maximum class index in each 3x3x3 neighborhood.
struct DilateClassMap {
  const Label* padded_classes;  ///< The class map, padded by one voxel on each side.
  Shape shape;
  Label* output_classes;
  AUG_KERNEL
};

/// output = mean[c] + stddev[c] * texture / stddev(texture), where c is the voxel's class in `class_map` and the
/// per-class statistics are computed from `input`.
struct SynthesizeClassTexture {
  KernelInput input;
  KernelOutput output;
  const Label* input_classes;  ///< Class map of `input`.
  const Label* class_map;
  int class_count;
  KernelInput texture;
  RegionMoments* class_moments;  ///< Scratch buffer: `class_count` elements.
  float* class_parameters;       ///< Scratch buffer: 2 * class_count elements.
  AUG_KERNEL
};

/// output = `fill_values` where `gap_mask` is set and `input` elsewhere. Copies `input` unchanged if every entry of
/// `class_moments` is empty.
struct FillGapVoxels {
  KernelInput input;
  KernelOutput output;
  const float* fill_values;
  const std::uint8_t* gap_mask;
  int class_count;
  const RegionMoments* class_moments;
  AUG_KERNEL
};

}  // namespace augscope::kernels
