#pragma once

#include <array>

namespace augscope {

using Vector = std::array<double, 3>;

/// A 3D affine transform, stored as the upper three rows of a 4x4 matrix.
struct Affine {
  std::array<std::array<double, 4>, 3> rows{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};

  [[nodiscard]] static Affine make_translation(const Vector& offset);
  [[nodiscard]] static Affine make_scaling(const Vector& scale_factors);
  /// Returns the right-handed rotation whose axis is `rotation_vector` and whose angle in radians is its norm.
  [[nodiscard]] static Affine make_rotation(const Vector& rotation_vector);
  [[nodiscard]] static Affine make_rotation(int axis, double angle_radians);
  /// Returns the transform from ITK's LPS coordinates to RAS coordinates, which is its own inverse.
  [[nodiscard]] static Affine make_lps_to_ras() { return make_scaling({-1, -1, 1}); }

  [[nodiscard]] Vector operator()(const Vector& point) const;
  /// Returns the composition that applies `rhs` first and this transform second.
  [[nodiscard]] Affine operator*(const Affine& rhs) const;
  [[nodiscard]] Affine compute_inverse() const;
  /// Returns this transform applied about `center` instead of the origin.
  [[nodiscard]] Affine recenter(const Vector& center) const;
  [[nodiscard]] double compute_determinant() const;
  [[nodiscard]] Vector get_column(int column_index) const;
  /// Returns the lengths of the first three columns.
  [[nodiscard]] Vector compute_column_norms() const;
  /// Returns this transform with the first three columns scaled to unit length.
  [[nodiscard]] Affine normalize_columns() const;
};

[[nodiscard]] double dot(const Vector& a, const Vector& b);
[[nodiscard]] double compute_norm(const Vector& vector);
[[nodiscard]] Vector operator-(const Vector& a, const Vector& b);
[[nodiscard]] Vector operator*(double factor, const Vector& vector);

}  // namespace augscope
