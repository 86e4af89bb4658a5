#include "image/grid.h"

#include <algorithm>
#include <numbers>
#include <vector>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace augscope {
namespace {

/// The axis codes of the world axes, followed by the codes of the reversed axes.
constexpr std::string_view kAxisCodes = "RASLPI";

/// Returns the orthogonal matrix nearest to the directions of `affine`, by Newton's iteration for the polar
/// decomposition.
Affine orthogonalize_directions(const Affine& affine) {
  constexpr int kMaxIterationCount = 64;
  Affine matrix = affine.normalize_columns();
  for (int iteration = 0; iteration < kMaxIterationCount; ++iteration) {
    const Affine inverse = matrix.compute_inverse();
    Affine next_matrix;
    double max_change = 0;
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j) {
        next_matrix.rows[i][j] = (matrix.rows[i][j] + inverse.rows[j][i]) / 2;
        max_change = std::max(max_change, std::abs(next_matrix.rows[i][j] - matrix.rows[i][j]));
      }
    }
    if (max_change < 1e-12) break;
    matrix = next_matrix;
  }
  return matrix;
}

}  // namespace

std::string format_orientation_code(const AxisDirections& directions) {
  std::string orientation_code;
  for (const AxisDirection direction : directions)
    orientation_code += kAxisCodes[direction.world_axis + (direction.is_reversed ? 3 : 0)];
  return orientation_code;
}

AxisDirections parse_orientation_code(const std::string& orientation_code) {
  AxisDirections directions{};
  for (std::size_t axis = 0; axis < std::min(orientation_code.size(), directions.size()); ++axis) {
    const std::size_t code_index = kAxisCodes.find(orientation_code[axis]);
    directions[axis] = {static_cast<int>(code_index % 3), code_index >= 3};
  }
  if (format_orientation_code(directions) != orientation_code ||
      !std::ranges::is_permutation(directions, Index3{0, 1, 2}, {}, &AxisDirection::world_axis))
    throw InputError(fmt::format("an orientation must have one letter each of R/L, A/P and S/I, such as LPS, got {}",
                                 quote_text(orientation_code)));
  return directions;
}

Vector Grid::get_file_spacing() const {
  Vector spacing = get_spacing();
  for (int axis = 0; axis < 3; ++axis) {
    if (std::abs(header_spacing[axis] - spacing[axis]) < 1e-4 * spacing[axis]) spacing[axis] = header_spacing[axis];
  }
  return spacing;
}

Vector Grid::get_array_spacing() const {
  const Vector spacing = get_file_spacing();
  return {spacing[2], spacing[1], spacing[0]};
}

std::optional<NiftiGeometry> Grid::compute_nifti_geometry() const {
  if (!nifti_geometry) return std::nullopt;
  NiftiGeometry geometry = *nifti_geometry;
  if (geometry.grid_affine.rows == affine.rows) return geometry;
  const Affine index_transform = std::exchange(geometry.grid_affine, affine).compute_inverse() * affine;
  geometry.qform = geometry.qform * index_transform;
  geometry.sform = geometry.sform * index_transform;
  geometry.voxel_size = (Affine::make_scaling(geometry.voxel_size) * index_transform).compute_column_norms();
  geometry.voxel_size_signs.fill(1);
  geometry.quaternion.reset();
  return geometry;
}

AxisDirections Grid::compute_axis_directions() const {
  const Affine rotation = orthogonalize_directions(affine);
  // Each file axis, in descending order of its largest direction cosine, takes the nearest unassigned world axis.
  std::vector<int> file_axes{0, 1, 2};
  std::vector<int> world_axes{0, 1, 2};
  const auto get_magnitude = [](double cosine) { return std::abs(cosine); };
  AxisDirections directions{};
  while (!file_axes.empty()) {
    const int file_axis = std::ranges::max(file_axes, {}, [&](int axis) {
      return std::abs(std::ranges::max(rotation.get_column(axis), {}, get_magnitude));
    });
    const Vector cosines = rotation.get_column(file_axis);
    const int world_axis = std::ranges::max(world_axes, {}, [&](int axis) { return std::abs(cosines[axis]); });
    directions[file_axis] = {world_axis, cosines[world_axis] < 0};
    std::erase(file_axes, file_axis);
    std::erase(world_axes, world_axis);
  }
  return directions;
}

std::string Grid::get_orientation_code() const {
  return space_code != 0 ? format_orientation_code(compute_axis_directions()) : "unknown";
}

std::string Grid::get_anatomical_axis_name(int axis) const {
  constexpr std::array<const char*, 3> kAxisNames{"L–R", "A–P", "S–I"};
  return space_code != 0 ? kAxisNames.at(compute_axis_directions().at(2 - axis).world_axis)
                         : fmt::format("axis {}", axis);
}

double Grid::compute_shear_degrees() const {
  double max_cosine = 0;
  for (int first_axis = 0; first_axis < 3; ++first_axis) {
    const int second_axis = (first_axis + 1) % 3;
    max_cosine = std::max(max_cosine, std::abs(dot(affine.get_column(first_axis), affine.get_column(second_axis))) /
                                          (get_spacing()[first_axis] * get_spacing()[second_axis]));
  }
  return std::asin(std::min(max_cosine, 1.0)) * 180 / std::numbers::pi;
}

double Grid::compute_max_corner_distance_mm(const Affine& other_affine) const {
  double max_distance_mm = 0;
  for (const int i : {0, shape.w - 1}) {
    for (const int j : {0, shape.h - 1}) {
      for (const int k : {0, shape.d - 1}) {
        const Vector corner{1.0 * i, 1.0 * j, 1.0 * k};
        max_distance_mm = std::max(max_distance_mm, compute_norm(affine(corner) - other_affine(corner)));
      }
    }
  }
  return max_distance_mm;
}

bool Grid::coincides_with(const Grid& other) const {
  return shape == other.shape && compute_max_corner_distance_mm(other.affine) <= 0.05 * std::ranges::min(get_spacing());
}

Grid Grid::make_subgrid(const Index3& origin, Shape subgrid_shape) const {
  Grid subgrid = *this;
  subgrid.shape = subgrid_shape;
  subgrid.affine = affine * Affine::make_translation({1.0 * origin[2], 1.0 * origin[1], 1.0 * origin[0]});
  return subgrid;
}

std::string format_dimensions(const Vector& values) {
  return fmt::format("{} x {} x {}", format_number(values[0], 4), format_number(values[1], 4),
                     format_number(values[2], 4));
}

std::string format_dimensions(const Index3& values) { return join(values, " x "); }

void check_volume_size(const std::string& volume_name, double depth, double height, double width,
                       double channel_count) {
  const auto throw_size_error = [&](const std::string& reason) {
    throw InputError(fmt::format("{} has {} voxels{}; {}", volume_name, format_dimensions(Vector{width, height, depth}),
                                 channel_count != 1 ? fmt::format(" in {:g} channels", channel_count) : "", reason));
  };
  if (std::min({depth, height, width, channel_count}) < 1) throw_size_error("every dimension must be at least 1");
  if (!(std::max({depth, height, width}) <= limits::kMaxAxisLength))
    throw_size_error(fmt::format("the limit is {} voxels per axis", limits::kMaxAxisLength));
  if (!(channel_count <= limits::kMaxChannels))
    throw_size_error(fmt::format("the limit is {} channels", limits::kMaxChannels));
  if (!(depth * height * width * channel_count <= limits::kMaxVoxels))
    throw_size_error(fmt::format("the limit is {} voxels over all channels", limits::kMaxVoxels));
}

}  // namespace augscope
