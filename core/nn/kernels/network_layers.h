// Elementwise network layers on channels-last tensors.
#pragma once

#include "compute/launch/matrix.h"

namespace augscope::kernels {

/// output = leaky_relu(weight * (input - mean) / sqrt(variance + 1e-5) + bias), with mean and variance computed per
/// sample and channel.
struct InstanceNorm {
  Precision precision;
  MatrixShape shape;
  Matrix input;
  const float* weight;
  const float* bias;
  float negative_slope;
  float* means;  ///< The mean per sample and channel, written by the forward pass and read by the backward pass.
  float* inverse_stddevs;  ///< 1 / stddev per sample and channel; NaN where the variance is not finite.
};

struct InstanceNormForward {
  InstanceNorm layer;
  Matrix output;  ///< `output` may alias `layer.input`.
  AUG_KERNEL
};

struct InstanceNormBackward {
  InstanceNorm layer;
  Matrix output_gradient;
  Matrix input_gradient;
  float* weight_gradient;
  float* bias_gradient;
  float* gradient_means;  ///< Scratch buffer: 2 * sample_count * column_count elements.
  AUG_KERNEL
};

/// target = source + bias. `bias` has one value per channel, or is null.
struct CopyColumns {
  Precision precision;
  MatrixShape shape;
  Matrix source;
  const float* bias;
  Matrix target;
  AUG_KERNEL
};

/// Sums each channel over all samples and voxels.
struct SumColumns {
  Precision precision;
  MatrixShape shape;
  Matrix source;
  float* sums;
  AUG_KERNEL
};

}  // namespace augscope::kernels
