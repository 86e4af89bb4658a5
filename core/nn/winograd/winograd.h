// A 3 x 3 x 3 convolution with stride 1 for the CPU, using Winograd's F(4, 3) along each axis (Lavin and Gray 2016). A
// tile of 64 outputs takes 216 multiplications per channel pair instead of 1728. The error is about 1e-5 of the maximum
// output.
#pragma once

#include "compute/launch/kernel_types.h"

namespace augscope {

/// Volumes have the layout samples x shape x channels, and weights have the layout output channels x 27 x input
/// channels.
struct WinogradConvolution {
  int sample_count;
  Shape shape;
  int input_channel_count;
  int output_channel_count;
  int thread_count;

  /// Returns true if the CPU supports AVX2, both channel counts are divisible by 32, and `shape` has at least 1000
  /// voxels. For smaller volumes, the weight transform makes this algorithm slower than direct convolution.
  [[nodiscard]] bool is_applicable() const;

  void forward(const float* input, const float* weights, float* output) const;
  void compute_input_gradient(const float* output_gradient, const float* weights, float* input_gradient) const;
  void compute_weight_gradient(const float* input, const float* output_gradient, float* weight_gradient) const;
};

}  // namespace augscope
