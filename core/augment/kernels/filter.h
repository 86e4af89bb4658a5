// Spatial filters. Filters with a 3D neighborhood read a padded copy of the input, so they need no border handling.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// Multiplies by a banded matrix along `axis`: weights[(k + radius) * shape[axis] + i] is the weight of input[i + k] in
/// output[i]. This represents blurs and downsampling followed by upsampling, with border handling included in the
/// weights.
/// The entry for k = 0 stores the row sum of the matrix. The other taps are applied to differences from the center
/// value, so a constant input remains exactly constant.
struct FilterAxis {
  KernelInput input;
  KernelOutput output;
  int axis;
  int radius;
  const float* weights;
  AUG_KERNEL
};

/// output = input + blend_factor * (blur(input) - input), for a separable blur with three taps per axis. `padded_input`
/// is padded by one voxel on each side.
struct BlendSeparableBlur {
  const float* padded_input;
  Shape shape;
  KernelOutput output;
  float outer_weights[3];  ///< Per axis: the weight of each outer tap.
  float blend_factor;
  AUG_KERNEL
};

/// output = the sum of the differences between a voxel and its 26 neighbors.
struct LaplaceFilter {
  const float* padded_input;
  Shape shape;
  KernelOutput output;
  AUG_KERNEL
};

/// output = the sum of the three Scharr gradient components, or of their absolute values if `use_absolute`.
struct ScharrFilter {
  const float* padded_input;
  Shape shape;
  KernelOutput output;
  bool use_absolute;
  AUG_KERNEL
};

/// Computes one output channel of a dense cross-correlation with cubic filter kernels, followed by a leaky ReLU.
struct CrossCorrelation3d {
  const float* const* padded_inputs;  ///< One volume per input channel, padded by kernel_size / 2.
  int input_channel_count;
  Shape shape;
  KernelOutput output;
  int kernel_size;
  const float* weights;  ///< The filter weights: input_channel_count * kernel_size^3 elements.
  float bias = 0;
  float negative_slope = 1;
  AUG_KERNEL
};

}  // namespace augscope::kernels
