// Converts a scan to network input: axis permutation, cropping, normalization and resampling.
#pragma once

#include "datasets/planning/plans.h"

namespace augscope {

/// The geometry of a preprocessed array relative to its source scan.
struct CropGeometry {
  Grid source_grid;  ///< Grid of the source file.
  AxisPermutation axis_permutation;
  Box crop_box;             ///< The bounding box of the nonzero voxels, in network axis order.
  Vector reader_spacing{};  ///< The spacing that the plans' reader gives, in network axis order.

  /// Returns the geometry of a file with the grid `file_grid` under `plans`. `crop_box` is empty.
  [[nodiscard]] static CropGeometry from_grid(const Grid& file_grid, const Plans& plans);

  [[nodiscard]] Shape get_crop_shape() const { return {crop_box.size[0], crop_box.size[1], crop_box.size[2]}; }
  /// Returns the voxel spacing before resampling, in network axis order.
  [[nodiscard]] Vector get_spacing() const { return reader_spacing; }
  /// Returns the extents of the preprocessed array, in network axis order. They may exceed the size limits.
  [[nodiscard]] Vector compute_resampled_extents(const Plans& plans) const;
  /// Returns the grid of the preprocessed array. Throws InputError if it exceeds the size limits.
  [[nodiscard]] Grid compute_preprocessed_grid(const Plans& plans) const;
  /// Pads `labels`, which must have the crop shape, and permutes them back to the source file grid.
  [[nodiscard]] Buffer<Label> restore_labels(const Label* labels) const;
};

struct PreprocessResult {
  Scan scan;  ///< The preprocessed scan. Its labels are -1 outside the nonzero mask, and empty for an unlabeled input.
  CropGeometry crop_geometry;
};

/// Returns `scan` preprocessed according to `plans`. Throws InputError if the channel count, size or intensity range of
/// `scan` is incompatible with `plans`, or if the result is degenerate in size or intensity. With `allow_degenerate`,
/// a degenerate result is returned, and its cause is added to the image's warnings.
[[nodiscard]] PreprocessResult preprocess_scan(Scan scan, const Plans& plans, int thread_count,
                                               bool allow_degenerate = false);

}  // namespace augscope
