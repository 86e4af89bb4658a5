#pragma once

#include <cstdint>
#include <optional>

#include "base/affine.h"

namespace augscope {

/// The geometry fields of a NIfTI header. Lengths are in the header's own unit.
struct NiftiGeometry {
  Affine grid_affine;  ///< The Grid::affine of the voxel indices that the other members describe.
  Affine qform;
  Affine sform;
  int qform_code = 0;                ///< 0 if the qform is absent or invalid.
  int sform_code = 0;                ///< 0 if the sform is absent or invalid.
  Vector voxel_size{};               ///< The magnitudes of pixdim[1] to pixdim[3], with 1 in place of an invalid value.
  Vector voxel_size_signs{1, 1, 1};  ///< -1 for a negative pixdim. All are 1 if the forms have been transformed.
  double time_step = 1;              ///< pixdim[4].
  /// quatern_b, quatern_c and quatern_d. Unset if `qform` has been transformed since it was read.
  std::optional<Vector> quaternion;
  std::uint8_t unit_codes = 0;  ///< xyzt_units.
  bool is_nifti2 = false;
};

}  // namespace augscope
