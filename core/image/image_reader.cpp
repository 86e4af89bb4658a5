#include "image/image_reader.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace augscope {
namespace {

/// ITK's tolerance for orthonormal directions, and for equal elements of the qform and the sform.
constexpr double kItkTolerance = 1e-4;
constexpr int kScannerSpaceCode = 1;
/// nnU-Net's SimpleITK readers give a 2D image this multiple of its largest in-plane spacing as the slice spacing.
constexpr double kPlanarSliceSpacingFactor = 999;

/// A library's interpretation of a file, in file axis order.
struct LibraryGeometry {
  Affine affine;  ///< Gives the axis directions and the origin. Its scale need not be `spacing`.
  Vector spacing;
};

bool has_orthonormal_directions(const Affine& affine) {
  const auto rows = affine.normalize_columns().rows;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j <= i; ++j) {
      const double product = rows[i][0] * rows[j][0] + rows[i][1] * rows[j][1] + rows[i][2] * rows[j][2];
      if (std::abs(product - (i == j ? 1 : 0)) > kItkTolerance) return false;
    }
  }
  return true;
}

bool have_equal_column(const NiftiGeometry& nifti, int column_index) {
  return compute_norm(nifti.qform.get_column(column_index) - nifti.sform.get_column(column_index)) <= kItkTolerance;
}

/// Returns the form that ITK uses, or std::nullopt if ITK cannot read the file.
std::optional<Affine> select_itk_form(const NiftiGeometry& nifti) {
  if (nifti.is_nifti2) return std::nullopt;
  if (nifti.qform_code == 0 && nifti.sform_code == 0) return Affine::make_lps_to_ras();
  const bool has_equal_forms =
      std::ranges::all_of(std::array{0, 1, 2, 3}, [&](int index) { return have_equal_column(nifti, index); });
  if (nifti.sform_code != 0 && has_orthonormal_directions(nifti.sform) &&
      (nifti.qform_code == 0 || nifti.sform_code == kScannerSpaceCode || has_equal_forms))
    return nifti.sform;
  return nifti.qform_code != 0 ? std::optional(nifti.qform) : std::nullopt;
}

LibraryGeometry compute_itk_geometry(const Grid& grid) {
  LibraryGeometry geometry{grid.affine, grid.get_file_spacing()};
  const Affine to_millimeters = Affine::make_scaling(grid.millimeters_per_unit);
  if (const std::optional<NiftiGeometry> nifti = grid.compute_nifti_geometry()) {
    // ITK reverses an axis whose pixdim is negative.
    if (const std::optional<Affine> form = select_itk_form(*nifti))
      geometry = {to_millimeters * *form * Affine::make_scaling(nifti->voxel_size_signs),
                  grid.millimeters_per_unit[0] * nifti->voxel_size};
  } else if (!grid.has_millimeter_unit()) {
    // ITK converts the unit of NIfTI files only.
    geometry.affine = to_millimeters.compute_inverse() * grid.affine;
    geometry.spacing = geometry.affine.compute_column_norms();
  }
  if (grid.is_planar) {
    // A 2D image has no 3D orientation, so its axes count as RAS and are never permuted.
    geometry.affine = {};
    geometry.spacing[2] = kPlanarSliceSpacingFactor * std::max(geometry.spacing[0], geometry.spacing[1]);
  }
  return geometry;
}

LibraryGeometry compute_nibabel_geometry(const Grid& grid) {
  const std::optional<NiftiGeometry> nifti = grid.compute_nifti_geometry();
  if (!nifti) return {grid.affine, grid.get_file_spacing()};
  return {Affine::make_scaling(grid.millimeters_per_unit).compute_inverse() * grid.affine, nifti->voxel_size};
}

/// Assigns world axes as ITK does: in descending order of the direction cosines' magnitudes, the last one first on a
/// tie.
AxisDirections compute_itk_axis_directions(const Affine& affine) {
  const auto cosines = affine.normalize_columns().rows;
  std::vector<std::pair<int, int>> candidates;
  for (int index = 8; index >= 0; --index) candidates.emplace_back(index / 3, index % 3);
  AxisDirections directions{};
  while (!candidates.empty()) {
    const auto [world_axis, file_axis] = std::ranges::max(
        candidates, {}, [&](const auto& candidate) { return std::abs(cosines[candidate.first][candidate.second]); });
    directions[file_axis] = {world_axis, cosines[world_axis][file_axis] < 0};
    std::erase_if(candidates, [&](const auto& candidate) {
      return candidate.first == world_axis || candidate.second == file_axis;
    });
  }
  return directions;
}

AxisDirections compute_library_directions(ImageReader::Library library, const Grid& grid) {
  return library == ImageReader::Library::Nibabel ? grid.compute_axis_directions()
                                                  : compute_itk_axis_directions(compute_itk_geometry(grid).affine);
}

std::optional<std::string> diagnose_itk_reorientation(const Grid& grid) {
  const std::optional<NiftiGeometry> nifti = grid.compute_nifti_geometry();
  if (!nifti || !select_itk_form(*nifti) || grid.is_planar || grid.space_code == 0) return std::nullopt;
  if (std::ranges::min(nifti->voxel_size_signs) < 0)
    return "pixdim has a negative spacing, so SimpleITK mirrors the scan. Make pixdim[1] to pixdim[3] positive";
  // ITK takes the sform if it is similar to the qform, but compares only their origins, singular values and left
  // singular vectors. If the forms differ by a flip or a permutation, the result depends on its SVD's conventions.
  if (nifti->qform_code == 0 || nifti->sform_code <= kScannerSpaceCode || !has_orthonormal_directions(nifti->sform) ||
      !have_equal_column(*nifti, 3))
    return std::nullopt;
  const std::string qform_orientation = format_orientation_code(compute_itk_axis_directions(nifti->qform));
  const std::string sform_orientation = format_orientation_code(compute_itk_axis_directions(nifti->sform));
  if (qform_orientation == sform_orientation) return std::nullopt;
  return fmt::format(
      "the qform ({}) and the sform ({}) have the same origin but different orientations, and SimpleITK "
      "may reorient by either. Set the code of the incorrect form to 0",
      qform_orientation, sform_orientation);
}

/// If two orientations are equally near, nibabel's choice depends on the rounding errors of its SVD.
std::optional<std::string> diagnose_nibabel_reorientation(const Grid& grid) {
  constexpr double kRoundingErrorRadians = 1e-6;
  for (int axis = 0; axis < 3; ++axis) {
    const auto compute_rotated_code = [&](double angle_radians) {
      return Grid{grid.shape, Affine::make_rotation(axis, angle_radians) * grid.affine}.get_orientation_code();
    };
    const std::string first_code = compute_rotated_code(-kRoundingErrorRadians);
    if (const std::string second_code = compute_rotated_code(kRoundingErrorRadians); first_code != second_code)
      return fmt::format(
          "the axes are exactly halfway between {} and {}, and nibabel may reorient by either. Resample "
          "the scan to one of these orientations",
          first_code, second_code);
  }
  return std::nullopt;
}

Buffer<float> add_ignored_intercepts(const Volume& image) {
  Buffer<float> voxels = Device().allocate<float>(image.size());
  std::copy_n(image.voxels.get(), image.size(), voxels.get());
  const std::ptrdiff_t voxel_count = image.grid.shape.size();
  for (const auto& [channel, intercept] : image.ignored_intercepts)
    std::for_each_n(voxels.get() + channel * voxel_count, voxel_count, [&](float& value) { value += intercept; });
  return voxels;
}

}  // namespace

ImageReader ImageReader::from_name(const std::string& reader_name) {
  const std::vector<std::string> reader_names{"SimpleITKIO", "NibabelIO", "SimpleITKIOWithReorient",
                                              "NibabelIOWithReorient"};
  if (std::ranges::count(reader_names, reader_name) == 0)
    throw InputError(fmt::format("unsupported image_reader_writer {}; supported values: {}", quote_text(reader_name),
                                 join(reader_names)));
  return {reader_name.starts_with("Nibabel") ? Library::Nibabel : Library::SimpleItk,
          reader_name.ends_with("WithReorient")};
}

Grid ImageReader::compute_stored_grid(const Grid& file_grid) const {
  if (library == Library::Nibabel) {
    const auto [affine, spacing] = compute_nibabel_geometry(file_grid);
    return {file_grid.shape, affine, file_grid.space_code, spacing};
  }
  const auto [affine, spacing] = compute_itk_geometry(file_grid);
  return {file_grid.shape, affine.normalize_columns() * Affine::make_scaling(spacing),
          file_grid.is_planar ? 0 : file_grid.space_code, spacing};
}

std::string ImageReader::compute_orientation_code(const Grid& file_grid) const {
  return format_orientation_code(compute_library_directions(library, file_grid));
}

AxisPermutation ImageReader::compute_axis_permutation(const Grid& file_grid) const {
  return should_reorient ? AxisPermutation::from_directions(compute_library_directions(library, file_grid))
                         : AxisPermutation{};
}

Grid ImageReader::compute_array_grid(const Grid& file_grid) const {
  Grid grid = compute_stored_grid(file_grid);
  const AxisPermutation permutation = compute_axis_permutation(file_grid);
  // When nibabel reorients an image, it recomputes pixdim from the qform, or from the sform if there is no qform.
  if (const std::optional<NiftiGeometry> nifti = file_grid.compute_nifti_geometry();
      library == Library::Nibabel && nifti && nifti->qform_code == 0 && permutation != AxisPermutation{})
    std::ranges::transform(grid.get_spacing(), grid.header_spacing.begin(),
                           [](double spacing) { return static_cast<float>(spacing); });
  grid.affine = grid.affine.normalize_columns() * Affine::make_scaling(grid.header_spacing);
  return permutation(grid);
}

std::optional<std::string> ImageReader::diagnose_reorientation(const Grid& file_grid) const {
  if (!should_reorient) return std::nullopt;
  return library == Library::Nibabel ? diagnose_nibabel_reorientation(file_grid)
                                     : diagnose_itk_reorientation(file_grid);
}

Volume ImageReader::convert_image(Volume image) const {
  if (library == Library::SimpleItk && !image.ignored_intercepts.empty()) image.voxels = add_ignored_intercepts(image);
  image.ignored_intercepts.clear();
  return image;
}

Scan ImageReader::convert_scan(Scan scan) const {
  const Grid file_grid = scan.image.grid;
  scan.image = convert_image(std::move(scan.image));
  scan = compute_axis_permutation(file_grid)(std::move(scan));
  scan.image.grid = compute_array_grid(file_grid);
  return scan;
}

bool have_equal_geometry(const Grid& a, const Grid& b) {
  const auto is_equal_for_library = [&](ImageReader::Library library) {
    const ImageReader reader{library, true};
    return reader.compute_axis_permutation(a) == reader.compute_axis_permutation(b) &&
           reader.compute_array_grid(a).coincides_with(reader.compute_array_grid(b));
  };
  return (a.space_code == 0) == (b.space_code == 0) && a.coincides_with(b) &&
         is_equal_for_library(ImageReader::Library::SimpleItk) && is_equal_for_library(ImageReader::Library::Nibabel);
}

}  // namespace augscope
