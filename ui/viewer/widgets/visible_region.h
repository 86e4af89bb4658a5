// The screen region of the voxels that an occlusion left visible.
#pragma once

#include <QRegion>
#include <QTransform>

#include "ui/viewer/models/slice_layout.h"

namespace augscope {

/// Returns the visible voxels in slice `slice_index` of `stage`. `view_transform` maps the millimeters of `layout` to
/// the pixels of the result.
[[nodiscard]] QRegion map_visible_region(const StageImage& stage, const SliceLayout& layout, int slice_index,
                                         const QTransform& view_transform);
/// Returns the pixels outside `region` that are at most `width_pixels` from it along a screen axis.
[[nodiscard]] QRegion compute_region_outline(const QRegion& region, int width_pixels);

}  // namespace augscope
