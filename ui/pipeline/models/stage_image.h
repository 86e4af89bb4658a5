// The image after one pipeline step, in host memory, with the statistics that the panels display.
#pragma once

#include "base/range.h"
#include "ops/label_counts.h"

namespace augscope {

struct ChannelSummary {
  kernels::Moments moments;           ///< Intensity moments of all non-NaN voxels.
  std::vector<float> sampled_values;  ///< Up to 20,000 finite values, evenly sampled, unordered.
  Range intensity_window;             ///< The 0.5th to 99.5th percentile of `sampled_values`.
};

struct StageImage {
  static constexpr const char* kInputId = "input";
  static constexpr const char* kSharedId = "shared";

  std::string id;  ///< kInputId, kSharedId or a transform name.
  std::string title;
  std::string detail_text;
  Box box;  ///< The image's extent, in voxels of the preview's grid.
  std::optional<Box>
      visible_box;  ///< The non-occluded region on the preview's grid, or its bounds if `sample` has a visibility mask.
  Sample sample;
  int stride = 1;  ///< Subsampling factor of `sample` along each axis.
  std::vector<std::shared_ptr<const ChannelSummary>> channel_summaries;
  LabelCounts label_voxel_counts;

  /// Copies `sample` to the host. Buffers unchanged since `previous_sample` are shared with `previous_image`, the
  /// StageImage of `previous_sample`.
  [[nodiscard]] static StageImage from_sample(const Device& device, const Sample& sample,
                                              const Sample& previous_sample = {},
                                              const StageImage* previous_image = nullptr);
  /// Returns a copy subsampled to at most `max_voxel_count` voxels. It shares voxel buffers with this image only if no
  /// subsampling is needed.
  [[nodiscard]] StageImage make_subsampled(double max_voxel_count) const;
  /// Translates `box` and `visible_box` to a grid that starts at `origin`.
  void shift_origin(const Index3& origin);

  /// Converts `voxel`, an index on the preview's grid, to an offset into the buffers of `sample`. Returns -1 if `voxel`
  /// is outside `box`.
  [[nodiscard]] std::ptrdiff_t compute_voxel_offset(const Index3& voxel) const {
    Index3 local_voxel{};
    for (int axis = 0; axis < 3; ++axis) {
      local_voxel[axis] = voxel[axis] - box.start[axis];
      if (local_voxel[axis] < 0 || local_voxel[axis] >= box.size[axis]) return -1;
    }
    return stride == 1 ? sample.shape.get_row_offset(local_voxel[0], local_voxel[1]) + local_voxel[2]
                       : sample.shape.get_row_offset(local_voxel[0] / stride, local_voxel[1] / stride) +
                             local_voxel[2] / stride;
  }
  /// Returns whether `voxel`, an index on the preview's grid, is inside `box` and not occluded.
  [[nodiscard]] bool is_voxel_visible(const Index3& voxel) const;
  /// Returns a foreground voxel near the label centroid, or the center of `box` if there is no foreground. The index is
  /// on the preview's grid.
  [[nodiscard]] Index3 find_focus_voxel() const;
};

}  // namespace augscope
