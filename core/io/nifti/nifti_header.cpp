#include "io/nifti/nifti_header.h"

#include <nifti1_io.h>

#include <algorithm>
#include <bit>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "io/file_formats.h"

namespace augscope {
namespace {

/// The NIfTI datatype code of each ScalarType, indexed by the enumerator value.
constexpr std::array<int, 10> kTypeCodes{DT_UINT8, DT_INT8,   DT_UINT16, DT_INT16,   DT_UINT32,
                                         DT_INT32, DT_UINT64, DT_INT64,  DT_FLOAT32, DT_FLOAT64};
/// Shear below this threshold is attributed to float32 rounding or imprecise writers.
constexpr double kMinShearDegrees = 0.2;

/// Reads fields of a NIfTI-1 or NIfTI-2 header. The offset and type of a field depend on the version.
struct NiftiFieldReader {
  std::string_view bytes;
  bool is_nifti2;
  bool is_byte_swapped;

  template <class T>
  [[nodiscard]] T read_value(std::size_t offset) const {
    std::array<char, sizeof(T)> value_bytes{};
    bytes.copy(value_bytes.data(), value_bytes.size(), offset);
    if (is_byte_swapped) std::ranges::reverse(value_bytes);
    return std::bit_cast<T>(value_bytes);
  }
  template <class Nifti1Type, class Nifti2Type>
  [[nodiscard]] double read_field(std::size_t nifti1_offset, std::size_t nifti2_offset, std::size_t index = 0) const {
    return is_nifti2 ? static_cast<double>(read_value<Nifti2Type>(nifti2_offset + index * sizeof(Nifti2Type)))
                     : read_value<Nifti1Type>(nifti1_offset + index * sizeof(Nifti1Type));
  }
  [[nodiscard]] double read_float_field(std::size_t nifti1_offset, std::size_t nifti2_offset,
                                        std::size_t index = 0) const {
    return read_field<float, double>(nifti1_offset, nifti2_offset, index);
  }
  [[nodiscard]] double read_dim(int index) const {
    return read_field<std::int16_t, std::int64_t>(offsetof(nifti_1_header, dim), 16, index);
  }
  [[nodiscard]] double read_pixdim(int index) const {
    return read_float_field(offsetof(nifti_1_header, pixdim), 104, index);
  }
  [[nodiscard]] std::string_view read_magic() const {
    return bytes.substr(is_nifti2 ? 4 : offsetof(nifti_1_header, magic), 3);
  }
  /// Returns false for an Analyze 7.5 header, which has the size of a NIfTI-1 header but no qform or sform.
  [[nodiscard]] bool is_nifti() const { return read_magic().starts_with("n+") || read_magic().starts_with("ni"); }
};

NiftiFieldReader make_field_reader(std::string_view bytes) {
  for (const bool is_byte_swapped : {false, true}) {
    const auto header_size = NiftiFieldReader{bytes, false, is_byte_swapped}.read_value<std::uint32_t>(0);
    if (header_size != sizeof(nifti_1_header) && header_size != NiftiHeader::kMaxHeaderSizeBytes) continue;
    if (bytes.size() < header_size)
      throw InputError(fmt::format("the header is incomplete: expected {} bytes, got {}", header_size, bytes.size()));
    return {bytes, header_size == NiftiHeader::kMaxHeaderSizeBytes, is_byte_swapped};
  }
  throw InputError(bytes.empty() ? "the file is empty" : fmt::format("not a {} file", describe_file_formats()));
}

VoxelEncoding read_voxel_encoding(const NiftiFieldReader& reader) {
  const auto datatype_code =
      static_cast<int>(reader.read_field<std::int16_t, std::int16_t>(offsetof(nifti_1_header, datatype), 12));
  if (datatype_code == DT_RGB24 || datatype_code == DT_RGBA32)
    return {ScalarType::UInt8, datatype_code == DT_RGB24 ? 3 : 4};
  if (datatype_code == DT_COMPLEX64 || datatype_code == DT_COMPLEX128 || datatype_code == DT_COMPLEX256) {
    throw InputError(
        "complex voxel values are not supported; save the magnitude, or the real and imaginary parts as channels");
  }
  const auto type_index = std::ranges::find(kTypeCodes, datatype_code) - kTypeCodes.begin();
  if (type_index == std::ssize(kTypeCodes))
    throw InputError(fmt::format("unsupported NIfTI datatype code {}", datatype_code));
  const double slope = reader.read_float_field(offsetof(nifti_1_header, scl_slope), 176);
  const double intercept = reader.read_float_field(offsetof(nifti_1_header, scl_inter), 184);
  if (slope == 0 || !std::isfinite(slope)) return {static_cast<ScalarType>(type_index)};
  return {static_cast<ScalarType>(type_index), 1, slope, std::isfinite(intercept) ? intercept : 0};
}

float read_ignored_intercept(const NiftiFieldReader& reader, const VoxelEncoding& encoding) {
  const auto intercept = static_cast<float>(reader.read_float_field(offsetof(nifti_1_header, scl_inter), 184));
  const bool is_ignored = encoding.intercept == 0 && encoding.interleaved_channel_count == 1;
  return reader.is_nifti() && is_ignored && std::isfinite(intercept) ? intercept : 0;
}

Vector read_voxel_size(const NiftiFieldReader& reader) {
  const auto read_axis_spacing = [&](int index) {
    return std::isnormal(reader.read_pixdim(index)) ? std::abs(reader.read_pixdim(index)) : 1;
  };
  return {read_axis_spacing(1), read_axis_spacing(2), read_axis_spacing(3)};
}

/// Reads element `index` of quatern_b, quatern_c, quatern_d, qoffset_x, qoffset_y and qoffset_z.
float read_qform_parameter(const NiftiFieldReader& reader, int index) {
  return static_cast<float>(reader.read_float_field(offsetof(nifti_1_header, quatern_b), 352, index));
}

Affine read_qform(const NiftiFieldReader& reader) {
  const auto read_parameter = [&](int index) { return read_qform_parameter(reader, index); };
  const mat44 rigid_transform =
      nifti_quatern_to_mat44(read_parameter(0), read_parameter(1), read_parameter(2), read_parameter(3),
                             read_parameter(4), read_parameter(5), 1, 1, 1, reader.read_pixdim(0) < 0 ? -1 : 1);
  Affine affine;
  for (int i = 0; i < 3; ++i) std::ranges::copy(rigid_transform.m[i], affine.rows[i].begin());
  return affine * Affine::make_scaling(read_voxel_size(reader));
}

Affine read_sform(const NiftiFieldReader& reader) {
  Affine affine;
  for (int i = 0; i < 12; ++i)
    affine.rows[i / 4][i % 4] = reader.read_float_field(offsetof(nifti_1_header, srow_x), 400, i);
  return affine;
}

bool is_valid_form(const Affine& affine) {
  return std::isnormal(affine.compute_determinant()) && std::isfinite(compute_norm(affine.get_column(3)));
}

NiftiGeometry read_geometry_fields(const NiftiFieldReader& reader, std::vector<std::string>& warnings) {
  NiftiGeometry geometry{
      .voxel_size = read_voxel_size(reader), .time_step = reader.read_pixdim(4), .is_nifti2 = reader.is_nifti2};
  for (int axis = 0; axis < 3; ++axis) geometry.voxel_size_signs[axis] = reader.read_pixdim(axis + 1) < 0 ? -1 : 1;
  geometry.qform = geometry.sform = Affine::make_scaling(geometry.voxel_size);
  geometry.quaternion = Vector{};
  if (!reader.is_nifti()) return geometry;
  geometry.unit_codes = static_cast<std::uint8_t>(
      static_cast<int>(reader.read_field<std::uint8_t, std::int32_t>(offsetof(nifti_1_header, xyzt_units), 500)));
  const auto read_form_code = [&](const char* form_name, std::size_t form_index, const Affine& form) {
    const auto form_code = static_cast<int>(
        reader.read_field<std::int16_t, std::int32_t>(offsetof(nifti_1_header, qform_code), 344, form_index));
    if (is_valid_form(form)) return std::max(form_code, 0);
    if (form_code > 0) warnings.push_back(fmt::format("the {} is singular or not finite and is ignored", form_name));
    return 0;
  };
  const Affine qform = read_qform(reader);
  geometry.qform_code = read_form_code("qform", 0, qform);
  if (is_valid_form(qform)) {
    geometry.qform = qform;
    geometry.quaternion = {read_qform_parameter(reader, 0), read_qform_parameter(reader, 1),
                           read_qform_parameter(reader, 2)};
  }
  geometry.sform = read_sform(reader);
  geometry.sform_code = read_form_code("sform", 1, geometry.sform);
  return geometry;
}

/// Returns the warnings about missing or contradictory fields in the header from which `grid` was read.
std::vector<std::string> collect_geometry_warnings(const Grid& grid) {
  if (grid.space_code == 0)
    return {"the header has no orientation, so left and right are unknown; displaying the volume as LAS"};
  std::vector<std::string> warnings;
  const Grid qform_grid{grid.shape, Affine::make_scaling(grid.millimeters_per_unit) * grid.nifti_geometry->qform};
  if (grid.nifti_geometry->qform_code != 0 && !grid.coincides_with(qform_grid)) {
    const std::string orientation_detail =
        grid.get_orientation_code() == qform_grid.get_orientation_code()
            ? ""
            : fmt::format(" (sform {}, qform {})", grid.get_orientation_code(), qform_grid.get_orientation_code());
    warnings.push_back(fmt::format(
        "the sform and qform differ by up to {} mm{}; using the sform unless the reader of the plans takes the qform",
        format_number(grid.compute_max_corner_distance_mm(qform_grid.affine)), orientation_detail));
  }
  if (const double shear_degrees = grid.compute_shear_degrees(); shear_degrees > kMinShearDegrees) {
    warnings.push_back(
        fmt::format("the axes are sheared by {} degrees; the voxels are not resampled, and outputs keep the shear",
                    format_number(shear_degrees)));
  } else if (compute_norm(grid.get_spacing() - grid.header_spacing) > 0.01 * std::ranges::min(grid.get_spacing()) &&
             !grid.is_planar) {
    warnings.push_back(
        fmt::format("the sform spacing ({} mm) differs from pixdim ({} mm); using the sform spacing "
                    "unless the reader of the plans takes pixdim",
                    format_dimensions(grid.get_spacing()), format_dimensions(grid.header_spacing)));
  }
  return warnings;
}

/// Sets `header.grid` from the sform if the sform is valid and sform_code is positive, otherwise from the qform.
void read_geometry(const NiftiFieldReader& reader, NiftiHeader& header) {
  NiftiGeometry geometry = read_geometry_fields(reader, header.warnings);
  const int unit_code = XYZT_TO_SPACE(geometry.unit_codes);
  const double unit_length_mm = unit_code == NIFTI_UNITS_METER ? 1000 : unit_code == NIFTI_UNITS_MICRON ? 0.001 : 1;
  Grid& grid = header.grid;
  grid.millimeters_per_unit.fill(unit_length_mm);
  grid.header_spacing = unit_length_mm * geometry.voxel_size;
  grid.is_planar = reader.read_dim(0) < 3;
  grid.space_code = geometry.sform_code != 0 ? geometry.sform_code : geometry.qform_code;
  const Affine centered_las_affine =
      Affine::make_scaling({-1, 1, 1}) * Affine::make_scaling(geometry.voxel_size) *
      Affine::make_translation(-0.5 * Vector{grid.shape.w - 1.0, grid.shape.h - 1.0, grid.shape.d - 1.0});
  const Affine& form = geometry.sform_code != 0 ? geometry.sform : geometry.qform;
  geometry.grid_affine = grid.affine =
      Affine::make_scaling(grid.millimeters_per_unit) * (grid.space_code != 0 ? form : centered_las_affine);
  grid.nifti_geometry = std::make_shared<const NiftiGeometry>(geometry);
  std::ranges::move(collect_geometry_warnings(grid), std::back_inserter(header.warnings));
}

mat44 to_nifti_matrix(const Affine& affine) {
  mat44 matrix{};
  for (int i = 0; i < 12; ++i) matrix.m[i / 4][i % 4] = static_cast<float>(affine.rows[i / 4][i % 4]);
  return matrix;
}

void write_geometry_fields(const NiftiGeometry& geometry, nifti_1_header& header) {
  const mat44 sform = to_nifti_matrix(geometry.sform);
  std::ranges::copy(sform.m[0], header.srow_x);
  std::ranges::copy(sform.m[1], header.srow_y);
  std::ranges::copy(sform.m[2], header.srow_z);
  std::ranges::fill(header.pixdim, 1.0F);
  nifti_mat44_to_quatern(to_nifti_matrix(geometry.qform), &header.quatern_b, &header.quatern_c, &header.quatern_d,
                         &header.qoffset_x, &header.qoffset_y, &header.qoffset_z, nullptr, nullptr, nullptr,
                         &header.pixdim[0]);
  if (geometry.quaternion) {
    header.quatern_b = static_cast<float>((*geometry.quaternion)[0]);
    header.quatern_c = static_cast<float>((*geometry.quaternion)[1]);
    header.quatern_d = static_cast<float>((*geometry.quaternion)[2]);
  }
  for (int axis = 0; axis < 3; ++axis)
    header.pixdim[axis + 1] = static_cast<float>(geometry.voxel_size_signs[axis] * geometry.voxel_size[axis]);
  header.pixdim[4] = static_cast<float>(geometry.time_step);
  header.qform_code = static_cast<std::int16_t>(geometry.qform_code);
  header.sform_code = static_cast<std::int16_t>(geometry.sform_code);
  header.xyzt_units = static_cast<char>(geometry.unit_codes);
}

void write_geometry(const Grid& grid, nifti_1_header& header) {
  if (const std::optional<NiftiGeometry> geometry = grid.compute_nifti_geometry()) {
    write_geometry_fields(*geometry, header);
    return;
  }
  write_geometry_fields({.qform = grid.affine,
                         .sform = grid.affine,
                         .qform_code = grid.space_code,
                         .sform_code = grid.space_code,
                         .voxel_size = grid.get_spacing(),
                         .unit_codes = NIFTI_UNITS_MM},
                        header);
  // A quaternion cannot represent shear and is imprecise near 180 degrees. Set qform_code to 0 if the qform would
  // disagree with the sform.
  if (!grid.coincides_with({grid.shape, read_qform({view_as_bytes(&header, 1), false, false})})) header.qform_code = 0;
}

}  // namespace

NiftiHeader NiftiHeader::from_bytes(std::string_view bytes) {
  const NiftiFieldReader reader = make_field_reader(bytes);
  const double dimension_count = reader.read_dim(0);
  if (dimension_count < 1 || dimension_count > 7)
    throw InputError(fmt::format("corrupt header: dim[0] must be in [1, 7], got {:g}", dimension_count));
  const auto get_extent = [&](int index) {
    return index <= dimension_count ? std::max(reader.read_dim(index), 0.0) : 1;
  };
  NiftiHeader header{.encoding = read_voxel_encoding(reader),
                     .is_byte_swapped = reader.is_byte_swapped,
                     .has_separate_data_file = !reader.read_magic().starts_with("n+")};
  const double channel_count =
      get_extent(4) * get_extent(5) * get_extent(6) * get_extent(7) * header.encoding.interleaved_channel_count;
  check_volume_size("the volume", get_extent(3), get_extent(2), get_extent(1), channel_count);
  header.grid.shape = {static_cast<int>(get_extent(3)), static_cast<int>(get_extent(2)),
                       static_cast<int>(get_extent(1))};
  header.channel_count = static_cast<int>(channel_count);

  const double voxel_offset = reader.read_field<float, std::int64_t>(offsetof(nifti_1_header, vox_offset), 168);
  if (!(voxel_offset >= 0 && voxel_offset <= 1 << 30))
    throw InputError(fmt::format("corrupt header: vox_offset must be in [0, 2^30], got {:g}", voxel_offset));
  header.data_offset =
      std::max(static_cast<std::size_t>(voxel_offset),
               header.has_separate_data_file ? 0 : reader.read_value<std::uint32_t>(0) + std::size_t{4});
  header.ignored_intercept = read_ignored_intercept(reader, header.encoding);
  read_geometry(reader, header);
  return header;
}

std::string NiftiHeader::serialize_header(const StoredVolume& volume) {
  const Grid& grid = volume.grid;
  nifti_1_header header{};
  header.sizeof_hdr = sizeof header;
  const int spatial_dimension_count = grid.is_planar && grid.shape.d == 1 ? 2 : 3;
  const std::array<int, 8> dims{volume.channel_count > 1 ? 4 : spatial_dimension_count,
                                grid.shape.w,
                                grid.shape.h,
                                grid.shape.d,
                                volume.channel_count,
                                1,
                                1,
                                1};
  std::ranges::transform(dims, header.dim, [](int extent) { return static_cast<std::int16_t>(extent); });
  header.datatype = static_cast<std::int16_t>(kTypeCodes.at(static_cast<std::size_t>(volume.scalar_type)));
  header.bitpix = static_cast<std::int16_t>(8 * get_scalar_size(volume.scalar_type));
  header.vox_offset = sizeof header + 4;
  header.scl_slope = 1;
  std::ranges::copy("n+1", header.magic);
  write_geometry(grid, header);
  return std::string(view_as_bytes(&header, 1)) + std::string(4, '\0');
}

}  // namespace augscope
