// Resampling with an affine transform and an optional displacement field.
#pragma once

#include "compute/launch/scalar_math.h"

namespace augscope::kernels {

/// Output voxel i samples the input at matrix * (i + displacement(i), 1), with indices in axis order.
struct SamplingTransform {
  Shape source_shape;
  Shape target_shape;
  float matrix[3][4] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}};
  /// The displacement per axis, on the output grid. The three pointers are all non-null or all null.
  const float* displacement[3] = {};
};

/// Specifies the values outside the input. With BorderMode::Fill, each out-of-bounds tap reads 0.
struct BoundaryCondition {
  BorderMode border = BorderMode::Fill;
  /// Positions more than `margin_voxels` beyond the edge voxel centers yield `fill_value`.
  float margin_voxels = kInfinity;
  DeviceScalar fill_value;
};

struct WarpImage {
  const float* input;
  KernelOutput output;
  SamplingTransform mapping;
  BoundaryCondition boundary;
  bool use_nearest = false;
  AUG_KERNEL
};

struct WarpLabels {
  enum class Interpolation : std::uint8_t {
    Nearest,
    MaxWeight,  ///< Label with the maximum trilinear weight; ties select the lowest.
    Majority,   ///< Highest label with weight >= 0.5; otherwise `default_label`.
  };
  const Label* source;
  Label* target;
  SamplingTransform mapping;
  BoundaryCondition boundary;
  Interpolation interpolation = Interpolation::Nearest;
  Label default_label = 0;
  AUG_KERNEL
};

}  // namespace augscope::kernels
