// Kernels that evaluate smooth spatial fields.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope::kernels {

/// output = input * exp(p(x, y, z)), or input / exp(p(x, y, z)) if `invert`, for a polynomial p with each coordinate in
/// [-1, 1].
struct PolynomialBias {
  KernelInput input;
  KernelOutput output;
  int polynomial_order;
  /// The coefficients of x^i y^j z^k for i + j + k <= polynomial_order, sorted by descending i, then j, then k.
  const float* coefficients;
  bool invert;
  AUG_KERNEL
};

/// output = input + amplitude * gain * cos(2 pi * sum over axes of frequency * index / extent).
struct AddSinusoid {
  KernelInput input;
  KernelOutput output;
  DeviceScalar amplitude;
  float gain;
  int frequency[3];
  AUG_KERNEL
};

/// Interpolation taps along one axis, from a coarse grid to the output voxels.
struct InterpolationBasis {
  const int* first_indices;  ///< Per output index: the first grid index read.
  const int* run_ends;       ///< Per output index: the end of its run of equal `first_indices`.
  const float* weights;      ///< The tap weights, indexed by tap * axis length + output index.
};

/// Interpolates the coarse `grid` to `shape`. `tap_count` is 2 (linear) or 4 (cubic) per axis.
struct UpsampleGrid {
  KernelInput grid;
  Shape shape;
  KernelOutput output;
  int tap_count;
  InterpolationBasis bases[3];
  AUG_KERNEL
};

/// output = clip(input * exp(strength * field), lower_bound, upper_bound).
struct ApplyBiasField {
  KernelInput input;
  KernelOutput output;
  const float* field;
  float strength;
  float lower_bound = -kInfinity;
  float upper_bound = kInfinity;
  AUG_KERNEL
};

}  // namespace augscope::kernels
