// Voxel grid geometry: the mapping from voxel indices to patient coordinates.
#pragma once

#include <memory>
#include <string>

#include "base/affine.h"
#include "compute/launch/kernel_types.h"
#include "image/box.h"
#include "image/nifti_geometry.h"

namespace augscope {

/// The direction of a voxel axis in RAS space.
struct AxisDirection {
  int world_axis = 0;  ///< The RAS axis index. 0: left to right, 1: posterior to anterior, 2: inferior to superior.
  bool is_reversed = false;
};

/// The directions of the file axes i, j and k.
using AxisDirections = std::array<AxisDirection, 3>;

/// Returns the axis codes of `directions`, such as "LAS".
[[nodiscard]] std::string format_orientation_code(const AxisDirections& directions);
/// The inverse of format_orientation_code(). Throws InputError if `orientation_code` is invalid.
[[nodiscard]] AxisDirections parse_orientation_code(const std::string& orientation_code);

/// Shape and voxel-to-world transform of a volume. File axes i, j, k are array axes 2, 1, 0.
struct Grid {
  Shape shape;
  Affine affine;       ///< Maps the voxel index (i, j, k) to RAS coordinates in millimeters.
  int space_code = 1;  ///< NIfTI xform code; 0 if the file has no orientation and `affine` is a default.

  Vector header_spacing{};               ///< Voxel size from the file header, in file axis order; zeros if unknown.
  Vector millimeters_per_unit{1, 1, 1};  ///< The length of the file's unit along each world axis.
  bool is_planar = false;                ///< True if the file has only two dimensions.
  /// The header of the NIfTI file from which this grid derives; null for other sources. Read it with
  /// compute_nifti_geometry().
  std::shared_ptr<const NiftiGeometry> nifti_geometry;

  [[nodiscard]] Index3 get_file_shape() const { return {shape.w, shape.h, shape.d}; }
  /// Returns the voxel size in millimeters, in file axis order.
  [[nodiscard]] Vector get_spacing() const { return affine.compute_column_norms(); }
  /// Returns get_spacing(), with the values of `header_spacing` that differ from it only by rounding error.
  [[nodiscard]] Vector get_file_spacing() const;
  /// Returns get_file_spacing() in array axis order.
  [[nodiscard]] Vector get_array_spacing() const;
  [[nodiscard]] bool has_millimeter_unit() const { return millimeters_per_unit == Vector{1, 1, 1}; }
  /// Returns `nifti_geometry` with every index transform that `affine` has undergone since the file was read, such as
  /// cropping, axis permutation and resampling.
  [[nodiscard]] std::optional<NiftiGeometry> compute_nifti_geometry() const;
  /// Returns the nearest anatomical direction of each file axis. For oblique axes, the result equals nibabel's.
  [[nodiscard]] AxisDirections compute_axis_directions() const;
  /// Returns the axis codes of the file axes, such as "LAS", or "unknown" if `space_code` is 0.
  [[nodiscard]] std::string get_orientation_code() const;
  /// Returns the anatomical name of array axis `axis`, such as "S–I".
  [[nodiscard]] std::string get_anatomical_axis_name(int axis) const;
  /// Returns the largest deviation from 90 degrees of the angle between two axes.
  [[nodiscard]] double compute_shear_degrees() const;
  /// Returns the maximum distance in millimeters between the positions of a corner voxel under `affine` and
  /// `other_affine`.
  [[nodiscard]] double compute_max_corner_distance_mm(const Affine& other_affine) const;
  /// Returns true if the shapes are equal and no voxel is displaced by more than 5 % of the smallest spacing.
  [[nodiscard]] bool coincides_with(const Grid& other) const;
  /// Returns the grid of the box of shape `subgrid_shape` that starts at `origin` (array axis order).
  [[nodiscard]] Grid make_subgrid(const Index3& origin, Shape subgrid_shape) const;
};

/// Formats `values` as, for example, "60 x 55 x 52".
[[nodiscard]] std::string format_dimensions(const Vector& values);
[[nodiscard]] std::string format_dimensions(const Index3& values);

/// Throws InputError, prefixed with `volume_name`, if an extent is below 1 or the volume exceeds the size limits.
void check_volume_size(const std::string& volume_name, double depth, double height, double width, double channel_count);

}  // namespace augscope
