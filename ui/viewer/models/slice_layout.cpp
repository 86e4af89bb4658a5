#include "ui/viewer/models/slice_layout.h"

#include <QColor>

namespace augscope {
namespace {

constexpr QRgb kNonFiniteColor = qRgb(255, 0, 255);

}  // namespace

QString get_plane_name(AnatomicalPlane plane) {
  return plane == AnatomicalPlane::Axial     ? QStringLiteral("Axial")
         : plane == AnatomicalPlane::Coronal ? QStringLiteral("Coronal")
                                             : QStringLiteral("Sagittal");
}

SliceLayout::SliceLayout(const Grid& grid, AnatomicalPlane plane) : shape_(grid.shape) {
  constexpr std::array<Index3, 3> kWorldAxes{{{0, 1, 2}, {0, 2, 1}, {1, 2, 0}}};
  const std::array<AxisDirection, 3> directions = grid.compute_axis_directions();
  for (int screen_axis = 0; screen_axis < 3; ++screen_axis) {
    const int world_axis = kWorldAxes.at(static_cast<std::size_t>(plane))[screen_axis];
    const auto file_axis =
        static_cast<int>(std::ranges::find(directions, world_axis, &AxisDirection::world_axis) - directions.begin());
    // Right, anterior and superior all point to the left or the top of the screen.
    axes_[screen_axis] = {2 - file_axis, !directions[file_axis].is_reversed, grid.get_spacing()[file_axis]};
    if (screen_axis < 2)
      orientation_labels_ +=
          QLatin1StringView(grid.space_code != 0 ? std::array{"RL", "AP", "SI"}.at(world_axis) : "??");
  }
}

QRectF SliceLayout::to_screen_rect(const Box& box) const {
  const auto compute_start = [&](const ScreenAxis& axis) {
    return axis.spacing_mm * (axis.is_reversed
                                  ? shape_[axis.array_axis] - box.start[axis.array_axis] - box.size[axis.array_axis]
                                  : box.start[axis.array_axis]);
  };
  const auto compute_extent = [&](const ScreenAxis& axis) { return axis.spacing_mm * box.size[axis.array_axis]; };
  return {compute_start(axes_[0]), compute_start(axes_[1]), compute_extent(axes_[0]), compute_extent(axes_[1])};
}

Index3 SliceLayout::to_voxel_index(QPointF point, Index3 voxel) const {
  for (int screen_axis = 0; screen_axis < 2; ++screen_axis) {
    const ScreenAxis& axis = axes_[screen_axis];
    const int max_index = shape_[axis.array_axis] - 1;
    const auto index = static_cast<int>(
        std::clamp((screen_axis == 0 ? point.x() : point.y()) / axis.spacing_mm, 0.0, 1.0 * max_index));
    voxel[axis.array_axis] = axis.is_reversed ? max_index - index : index;
  }
  return voxel;
}

template <class ColorFunction>
QImage SliceLayout::rasterize_slice(const StageImage& stage, int slice_index, const ColorFunction& get_color,
                                    int max_size_pixels) const {
  const auto& [start, size] = stage.box;
  if (slice_index < start[get_normal_axis()] || slice_index >= start[get_normal_axis()] + size[get_normal_axis()])
    return {};
  const auto compute_indices = [&](const ScreenAxis& axis) {
    const int voxel_count = size[axis.array_axis];
    std::vector<int> voxel_indices(std::min(voxel_count, max_size_pixels));
    for (int pixel_index = 0; int& index : voxel_indices) {
      const auto axis_offset = static_cast<int>(std::int64_t{pixel_index++} * voxel_count / std::ssize(voxel_indices));
      index = start[axis.array_axis] + (axis.is_reversed ? voxel_count - 1 - axis_offset : axis_offset);
    }
    return voxel_indices;
  };
  const std::vector<int> column_indices = compute_indices(axes_[0]);
  const std::vector<int> row_indices = compute_indices(axes_[1]);
  QImage image(static_cast<int>(column_indices.size()), static_cast<int>(row_indices.size()), QImage::Format_RGB888);
  Index3 voxel{slice_index, slice_index, slice_index};
  for (int y = 0; y < image.height(); ++y) {
    uchar* pixel = image.scanLine(y);
    voxel[axes_[1].array_axis] = row_indices[y];
    for (const int column_index : column_indices) {
      voxel[axes_[0].array_axis] = column_index;
      const QRgb color = get_color(voxel);
      for (const int component : {qRed(color), qGreen(color), qBlue(color)}) *pixel++ = static_cast<uchar>(component);
    }
  }
  return image;
}

QImage SliceLayout::render_slice(const VoxelColorMap& color_map, int slice_index, int max_size_pixels) const {
  return rasterize_slice(color_map.stage, slice_index, color_map, max_size_pixels);
}

QImage SliceLayout::render_visibility(const StageImage& stage, int slice_index, int max_size_pixels) const {
  const auto get_color = [&](const Index3& voxel) {
    return stage.is_voxel_visible(voxel) ? qRgb(0, 0, 0) : qRgb(255, 255, 255);
  };
  return rasterize_slice(stage, slice_index, get_color, max_size_pixels);
}

QImage SliceLayout::render_wipe(const VoxelColorMap& color_map_a, const VoxelColorMap& color_map_b,
                                const Index3& voxel) const {
  const ScreenAxis& horizontal_axis = axes_[0];
  return rasterize_slice(color_map_b.stage, voxel[get_normal_axis()], [&](const Index3& current_voxel) {
    const int divider_offset = current_voxel[horizontal_axis.array_axis] - voxel[horizontal_axis.array_axis];
    return (horizontal_axis.is_reversed ? divider_offset > 0 : divider_offset < 0) ? color_map_a(current_voxel)
                                                                                   : color_map_b(current_voxel);
  });
}

QImage SliceLayout::render_difference(const VoxelColorMap& color_map_a, const VoxelColorMap& color_map_b,
                                      int slice_index, double max_difference) const {
  return rasterize_slice(color_map_b.stage, slice_index, [&](const Index3& voxel) {
    const auto get_value = [&](const VoxelColorMap& color_map) {
      return color_map.stage.sample.channels[color_map.channel_index]
          .data()[color_map.stage.compute_voxel_offset(voxel)];
    };
    const double scaled_difference = color_map_a.stage.compute_voxel_offset(voxel) < 0
                                         ? 0
                                         : (double{get_value(color_map_b)} - get_value(color_map_a)) / max_difference;
    if (!std::isfinite(scaled_difference)) return kNonFiniteColor;
    const auto scale_component = [relative_magnitude = std::min(std::abs(scaled_difference), 1.0)](int max_component) {
      return static_cast<int>(max_component * relative_magnitude);
    };
    return scaled_difference < 0 ? qRgb(scale_component(70), scale_component(160), scale_component(255))
                                 : qRgb(scale_component(255), scale_component(150), scale_component(40));
  });
}

QRgb VoxelColorMap::operator()(const Index3& voxel) const {
  const std::ptrdiff_t offset = stage.compute_voxel_offset(voxel);
  if (offset < 0) return qRgb(0, 0, 0);
  const double value = stage.sample.channels[channel_index].data()[offset];
  if (!std::isfinite(value)) return kNonFiniteColor;
  const auto gray_level = static_cast<int>(std::clamp(
      (value - intensity_window.low) * 255 / (double{intensity_window.high} - intensity_window.low) + 0.5, 0.0, 255.0));
  if (labels == nullptr || labels[offset] <= 0) return qRgb(gray_level, gray_level, gray_level);
  const QRgb color = get_label_color(labels[offset]);
  const auto blend_component = [&](int component) {
    return gray_level + (component - gray_level) * static_cast<int>(256 * label_opacity) / 256;
  };
  return qRgb(blend_component(qRed(color)), blend_component(qGreen(color)), blend_component(qBlue(color)));
}

AnatomicalPlane find_largest_plane(const Grid& grid) {
  return std::ranges::min(
      {AnatomicalPlane::Sagittal, AnatomicalPlane::Axial, AnatomicalPlane::Coronal}, {},
      [&](AnatomicalPlane plane) { return grid.shape[SliceLayout(grid, plane).get_normal_axis()]; });
}

QRgb get_label_color(int label) {
  // Golden-angle hue increments give consecutive label values distinct colors.
  static const std::array<QRgb, 233> label_colors = [] {
    std::array<QRgb, 233> color_table{};
    for (int i = 0; i < std::ssize(color_table); ++i)
      color_table[i] = QColor::fromHsv((i * 89 % 233) * 360 / 233, i % 2 == 0 ? 215 : 185, 255).rgb();
    return color_table;
  }();
  return label_colors[(label - 1) % label_colors.size()];
}

}  // namespace augscope
