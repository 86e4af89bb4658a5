// Sliding-window prediction: blends the logits of overlapping windows and converts them to labels on the scan's grid.
#pragma once

#include "compute/launch/matrix.h"

namespace augscope::kernels {

/// Ring buffer of blended logits for a range of slices and rows of a scan, with layout shape x class_count. Slice z is
/// stored at index z % shape.d.
struct LogitRingBuffer {
  float* data;  ///< The logits, followed by kPackSize padding elements, which are read but ignored.
  Shape shape;
  int first_row;
  int class_count;

  [[nodiscard]] AUG_HOST_DEVICE float* get_row(int z, int y) const {
    return data + shape.get_row_offset(z % shape.d, y - first_row) * class_count;
  }
};

/// Accumulates one window's logits into the overlapping part of `ring_buffer`, weighted by the product of the three
/// per-axis `weights`.
struct BlendWindow {
  Precision precision;
  Matrix logits;
  Shape patch_shape;
  bool is_mirrored[3];      ///< Per axis: true if the logits are flipped.
  int window_origin[3];     ///< Window origin in scan coordinates.
  const float* weights[3];  ///< Per axis: one weight per patch index.
  int overlap_origin[3];    ///< Overlap origin in scan coordinates.
  Shape overlap_shape;
  LogitRingBuffer ring_buffer;
  AUG_KERNEL
};

/// Source indices and linear interpolation weights for one output index along one axis.
struct LinearTaps {
  int indices[2];
  float weights[2];
};

/// Resamples `ring_buffer` trilinearly and writes the argmax class to `labels`. With `region_labels`, writes the label
/// of the last region with a positive logit.
struct ResampleToLabels {
  LogitRingBuffer ring_buffer;
  const LinearTaps* taps[3];  ///< Per axis: one entry per index of `label_shape`.
  const int* region_labels;   ///< Label of each region; null for mutually exclusive classes.
  Label* labels;
  Shape label_shape;
  int first_slice;
  int slice_count;
  int first_row;
  int row_count;
  int* is_finite;  ///< Set to 0 if any logit is non-finite; otherwise unchanged.
  AUG_KERNEL
};

}  // namespace augscope::kernels
