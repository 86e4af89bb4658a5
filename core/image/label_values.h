#pragma once

#include <vector>

#include "image/labels.h"

namespace augscope {

/// Returns the distinct values of `labels`, which is in host memory, in ascending order. The result always includes 0.
[[nodiscard]] std::vector<int> find_unique_labels(const Label* labels, std::ptrdiff_t voxel_count,
                                                  int thread_count = 1);

/// Rounds `values` to labels on the host. NaN and values outside the Label range become the minimum Label value.
[[nodiscard]] Labels convert_floats_to_labels(const float* values, std::ptrdiff_t voxel_count, int thread_count);
[[nodiscard]] Buffer<float> convert_labels_to_floats(const Label* labels, int voxel_count, int thread_count);

}  // namespace augscope
