#include "io/text_header_writers.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "image/image_reader.h"
#include "io/length_units.h"

namespace augscope {
namespace {

/// The type names of each ScalarType, indexed by the enumerator value.
constexpr std::array kNrrdTypeNames{"uint8", "int8",   "uint16", "int16", "uint32",
                                    "int32", "uint64", "int64",  "float", "double"};
constexpr std::array kMetaImageTypeNames{"UCHAR", "CHAR",       "USHORT",    "SHORT", "UINT",
                                         "INT",   "ULONG_LONG", "LONG_LONG", "FLOAT", "DOUBLE"};

/// Returns the unit lengths with which ITK positions the output as it positions the input. ITK converts the unit of a
/// NIfTI file to millimeters, and ignores the unit of the other formats.
Vector select_output_units(const Grid& grid) {
  return grid.nifti_geometry ? Vector{1, 1, 1} : grid.millimeters_per_unit;
}

/// Returns the transform from voxel indices to LPS coordinates in the units `millimeters_per_unit`.
Affine compute_lps_affine(Grid grid, const Vector& millimeters_per_unit) {
  grid.is_planar = false;
  // The default affine of a NIfTI file without orientation is replaced by ITK's default.
  const Affine affine =
      grid.nifti_geometry && grid.space_code == 0 ? ImageReader{}.compute_stored_grid(grid).affine : grid.affine;
  return Affine::make_scaling(millimeters_per_unit).compute_inverse() * Affine::make_lps_to_ras() * affine;
}

void write_interleaved_channels(const Path& path, const std::string& header, const StoredVolume& volume) {
  const std::size_t item_size = get_scalar_size(volume.scalar_type);
  const std::size_t voxel_count = volume.grid.shape.size();
  std::string interleaved_bytes(volume.channel_count > 1 ? volume.bytes.size() : 0, '\0');
  for (std::size_t i = 0; i < interleaved_bytes.size() / item_size; ++i) {
    volume.bytes.copy(&interleaved_bytes[i * item_size], item_size,
                      (i % volume.channel_count * voxel_count + i / volume.channel_count) * item_size);
  }
  write_file(path, {header, volume.channel_count > 1 ? interleaved_bytes : volume.bytes});
}

}  // namespace

void write_nrrd(const Path& path, const StoredVolume& volume, int /*thread_count*/) {
  const Vector units = select_output_units(volume.grid);
  const Affine affine = compute_lps_affine(volume.grid, units);
  const auto format_column = [&](int index) { return fmt::format("({})", fmt::join(affine.get_column(index), ",")); };
  const bool has_channel_axis = volume.channel_count > 1;
  std::string header =
      fmt::format("NRRD0004\ntype: {}\ndimension: {}\n",
                  kNrrdTypeNames.at(static_cast<std::size_t>(volume.scalar_type)), has_channel_axis ? 4 : 3);
  header += volume.grid.space_code != 0 ? "space: left-posterior-superior\n" : "space dimension: 3\n";
  header += fmt::format("sizes: {}{}\n", has_channel_axis ? fmt::format("{} ", volume.channel_count) : "",
                        join(volume.grid.get_file_shape(), " "));
  header += fmt::format("space directions: {}{} {} {}\n", has_channel_axis ? "none " : "", format_column(0),
                        format_column(1), format_column(2));
  header += fmt::format("kinds: {}domain domain domain\n", has_channel_axis ? "vector " : "");
  header += fmt::format("space units: \"{}\" \"{}\" \"{}\"\n", get_unit_symbol(units[0]), get_unit_symbol(units[1]),
                        get_unit_symbol(units[2]));
  header += fmt::format("space origin: {}\nendian: little\nencoding: raw\n\n", format_column(3));
  write_interleaved_channels(path, header, volume);
}

void write_meta_image(const Path& path, const StoredVolume& volume, int /*thread_count*/) {
  const double unit = select_output_units(volume.grid)[0];  // MetaImage has one unit for all axes.
  const Affine affine = compute_lps_affine(volume.grid, {unit, unit, unit});
  const auto format_vector = [](const Vector& vector) { return fmt::format("{}", fmt::join(vector, " ")); };
  const Affine directions = affine.normalize_columns();
  std::string header = "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n";
  header += fmt::format("TransformMatrix = {} {} {}\n", format_vector(directions.get_column(0)),
                        format_vector(directions.get_column(1)), format_vector(directions.get_column(2)));
  header += fmt::format("Offset = {}\n", format_vector(affine.get_column(3)));
  // MetaImage names each axis by the side at which it starts.
  AxisDirections reversed_directions = volume.grid.compute_axis_directions();
  for (AxisDirection& direction : reversed_directions) direction.is_reversed = !direction.is_reversed;
  header += fmt::format("AnatomicalOrientation = {}\n",
                        volume.grid.space_code != 0 ? format_orientation_code(reversed_directions) : "???");
  if (unit != 1) header += fmt::format("DistanceUnits = {}\n", get_unit_symbol(unit));
  header += fmt::format("ElementSpacing = {}\nDimSize = {}\n", format_vector(affine.compute_column_norms()),
                        join(volume.grid.get_file_shape(), " "));
  if (volume.channel_count > 1) header += fmt::format("ElementNumberOfChannels = {}\n", volume.channel_count);
  header += fmt::format("ElementType = MET_{}\nElementDataFile = LOCAL\n",
                        kMetaImageTypeNames.at(static_cast<std::size_t>(volume.scalar_type)));
  write_interleaved_channels(path, header, volume);
}

}  // namespace augscope
