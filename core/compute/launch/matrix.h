// Kernel-side view of channels-last tensors: one matrix per sample, with one row per voxel and one column per channel.
#pragma once

#include "compute/launch/half.h"

namespace augscope::kernels {

/// Number of columns per vector load.
inline constexpr int kPackSize = 8;

struct MatrixShape {
  int sample_count;
  int row_count;  ///< The number of rows per sample.
  int column_count;
};

/// Non-owning view of the concatenated rows of all samples, with `row_stride` elements between rows.
struct Matrix {
  void* data = nullptr;
  int row_stride = 0;

  template <class T>
  [[nodiscard]] AUG_HOST_DEVICE T* get_row(std::ptrdiff_t row) const {
    return static_cast<T*>(data) + row * row_stride;
  }
};

}  // namespace augscope::kernels
