#include "base/affine.h"

#include <cmath>

namespace augscope {
namespace {

Vector cross(const Vector& a, const Vector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

}  // namespace

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
double compute_norm(const Vector& vector) { return std::sqrt(dot(vector, vector)); }
Vector operator-(const Vector& a, const Vector& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }
Vector operator*(double factor, const Vector& vector) {
  return {factor * vector[0], factor * vector[1], factor * vector[2]};
}

Affine Affine::make_translation(const Vector& offset) {
  Affine affine;
  for (int i = 0; i < 3; ++i) affine.rows[i][3] = offset[i];
  return affine;
}

Affine Affine::make_scaling(const Vector& scale_factors) {
  Affine affine;
  for (int i = 0; i < 3; ++i) affine.rows[i][i] = scale_factors[i];
  return affine;
}

Affine Affine::make_rotation(const Vector& rotation_vector) {
  Affine affine;
  const double angle_radians = compute_norm(rotation_vector);
  if (angle_radians == 0) return affine;
  const Vector axis = (1 / angle_radians) * rotation_vector;
  for (int j = 0; j < 3; ++j) {
    const Vector basis_vector = Affine{}.get_column(j);
    const Vector tangent = cross(axis, basis_vector);
    for (int i = 0; i < 3; ++i) {
      affine.rows[i][j] = basis_vector[i] * std::cos(angle_radians) + tangent[i] * std::sin(angle_radians) +
                          axis[i] * axis[j] * (1 - std::cos(angle_radians));
    }
  }
  return affine;
}

Affine Affine::make_rotation(int axis, double angle_radians) {
  return make_rotation(angle_radians * Affine{}.get_column(axis));
}

Vector Affine::operator()(const Vector& point) const {
  Vector result{};
  for (int i = 0; i < 3; ++i) result[i] = dot({rows[i][0], rows[i][1], rows[i][2]}, point) + rows[i][3];
  return result;
}

Affine Affine::operator*(const Affine& rhs) const {
  Affine product;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 4; ++j) product.rows[i][j] = dot({rows[i][0], rows[i][1], rows[i][2]}, rhs.get_column(j));
    product.rows[i][3] += rows[i][3];
  }
  return product;
}

Affine Affine::compute_inverse() const {
  Affine inverse;
  for (int i = 0; i < 3; ++i) {
    const Vector row = (1 / compute_determinant()) * cross(get_column((i + 1) % 3), get_column((i + 2) % 3));
    inverse.rows[i] = {row[0], row[1], row[2], -dot(row, get_column(3))};
  }
  return inverse;
}

Affine Affine::recenter(const Vector& center) const {
  return make_translation(center) * *this * make_translation(-1 * center);
}

double Affine::compute_determinant() const { return dot(get_column(0), cross(get_column(1), get_column(2))); }

Vector Affine::get_column(int column_index) const {
  return {rows[0][column_index], rows[1][column_index], rows[2][column_index]};
}

Vector Affine::compute_column_norms() const {
  return {compute_norm(get_column(0)), compute_norm(get_column(1)), compute_norm(get_column(2))};
}

Affine Affine::normalize_columns() const {
  const Vector norms = compute_column_norms();
  Affine result = *this;
  for (auto& row : result.rows) {
    for (int j = 0; j < 3; ++j) row[j] /= norms[j];
  }
  return result;
}

}  // namespace augscope
