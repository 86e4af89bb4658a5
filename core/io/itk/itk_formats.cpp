#include "io/itk/itk_formats.h"

#include <itkMetaImageIO.h>
#include <itkNrrdImageIO.h>

#include <iomanip>
#include <mutex>

#include "base/error.h"
#include "base/file_handle.h"
#include "base/text.h"
#include "compute/host_memory.h"
#include "io/length_units.h"
#include "io/nifti/gzip.h"
#include "io/text_header.h"
#include "io/voxel_encoding.h"

namespace augscope {
namespace {

using Component = itk::IOComponentEnum;

/// The ITK component type of each ScalarType, indexed by the enumerator value.
constexpr std::array kComponentTypes{Component::UCHAR, Component::CHAR,  Component::USHORT, Component::SHORT,
                                     Component::UINT,  Component::INT,   Component::ULONG,  Component::LONG,
                                     Component::FLOAT, Component::DOUBLE};

void set_full_io_region(itk::ImageIOBase& image_io) {
  itk::ImageIORegion region(image_io.GetNumberOfDimensions());
  for (unsigned axis = 0; axis < image_io.GetNumberOfDimensions(); ++axis)
    region.SetSize(axis, image_io.GetDimensions(axis));
  image_io.SetIORegion(region);
}

ScalarType get_itk_scalar_type(const itk::ImageIOBase& image_io) {
  if (image_io.GetPixelType() == itk::IOPixelEnum::COMPLEX)
    throw InputError(
        "complex voxel values are not supported; save the magnitude, or the real and imaginary parts as channels");
  if (image_io.GetComponentType() == Component::ULONGLONG) return ScalarType::UInt64;
  if (image_io.GetComponentType() == Component::LONGLONG) return ScalarType::Int64;
  const auto type_index = std::ranges::find(kComponentTypes, image_io.GetComponentType()) - kComponentTypes.begin();
  if (type_index == std::ssize(kComponentTypes))
    throw InputError(fmt::format("unsupported voxel data type {}",
                                 itk::ImageIOBase::GetComponentTypeAsString(image_io.GetComponentType())));
  return static_cast<ScalarType>(type_index);
}

Volume read_itk_metadata(const itk::ImageIOBase& image_io) {
  const unsigned dimension_count = image_io.GetNumberOfDimensions();
  const auto get_extent = [&](unsigned axis) {
    return axis < dimension_count ? static_cast<double>(image_io.GetDimensions(axis)) : 1;
  };
  double channel_count = image_io.GetNumberOfComponents();
  for (unsigned axis = 3; axis < dimension_count; ++axis) channel_count *= get_extent(axis);
  check_volume_size("the volume", get_extent(2), get_extent(1), get_extent(0), channel_count);
  Affine affine;
  Vector header_spacing{};
  for (unsigned i = 0; i < std::min(dimension_count, 3U); ++i) {
    for (unsigned j = 0; j < std::min(dimension_count, 3U); ++j)
      affine.rows[i][j] = image_io.GetDirection(j)[i] * image_io.GetSpacing(j);
    affine.rows[i][3] = image_io.GetOrigin(i);
    header_spacing[i] = image_io.GetSpacing(i);
  }
  if (!std::isnormal(affine.compute_determinant()))
    throw InputError("the direction matrix of the first three axes is singular or not finite");
  const Shape shape{static_cast<int>(get_extent(2)), static_cast<int>(get_extent(1)), static_cast<int>(get_extent(0))};
  return {.grid = {.shape = shape,
                   .affine = Affine::make_lps_to_ras() * affine,
                   .header_spacing = header_spacing,
                   .is_planar = dimension_count < 3},
          .channel_count = static_cast<int>(channel_count)};
}

/// Returns the description of `error` on one line, without ITK's prefix of class name and object address.
std::string extract_itk_error_message(const itk::ExceptionObject& error) {
  std::string text = error.GetDescription();
  text.erase(text.find_last_not_of('\n') + 1);
  if (const std::size_t prefix_end = text.find("): "); prefix_end != std::string::npos) text.erase(0, prefix_end + 3);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

/// Serializes NRRD calls, because the NRRD library stores errors in global variables. Does not lock for other formats.
std::unique_lock<std::mutex> lock_nrrd_library(const itk::ImageIOBase& image_io) {
  static std::mutex nrrd_mutex;
  return dynamic_cast<const itk::NrrdImageIO*>(&image_io) != nullptr ? std::unique_lock(nrrd_mutex)
                                                                     : std::unique_lock<std::mutex>();
}

/// Decompresses MetaImage data into `output`, because MetaIO does not detect a corrupt or truncated compressed stream.
/// Returns false if the file is not a compressed MetaImage or uses a list of data files.
bool inflate_meta_image(itk::ImageIOBase& image_io, const Path& path, char* output, std::size_t size_bytes) {
  auto* meta_io = dynamic_cast<itk::MetaImageIO*>(&image_io);
  if (meta_io == nullptr || !meta_io->GetMetaImagePointer()->CompressedData()) return false;
  MetaImage& header = *meta_io->GetMetaImagePointer();
  const std::string data_file_name = header.ElementDataFileName();
  const bool is_local = to_lower_case(data_file_name) == "local";
  if (!is_local && !exists(path.parent_path() / data_file_name)) return false;
  const MappedFile mapped_file(is_local ? path : path.parent_path() / data_file_name);
  const std::size_t data_offset =
      is_local ? mapped_file.get_bytes().find('\n', mapped_file.get_bytes().find("ElementDataFile")) + 1 : 0;
  if (const std::size_t inflated_size = inflate_stream(mapped_file.get_bytes().substr(data_offset), output, size_bytes);
      inflated_size < size_bytes)
    throw InputError(fmt::format("the data is incomplete: expected {} bytes according to the header, got {}",
                                 size_bytes, inflated_size));
  header.ElementData(output, false);
  header.ElementByteOrderFix(static_cast<std::streamoff>(image_io.GetImageSizeInPixels()));
  return true;
}

Volume read_with_itk(const itk::ImageIOBase::Pointer& image_io, const Path& path) {
  try {
    std::unique_lock nrrd_lock = lock_nrrd_library(*image_io);
    image_io->SetFileName(path.string());
    image_io->ReadImageInformation();
    Volume volume = read_itk_metadata(*image_io);
    const VoxelEncoding encoding{get_itk_scalar_type(*image_io), static_cast<int>(image_io->GetNumberOfComponents())};
    set_full_io_region(*image_io);
    const std::size_t size_bytes = volume.size() * get_scalar_size(encoding.scalar_type);
    const Buffer<void> bytes = allocate_host_memory(size_bytes);
    if (!inflate_meta_image(*image_io, path, static_cast<char*>(bytes.get()), size_bytes)) image_io->Read(bytes.get());
    nrrd_lock = {};
    decode_voxels(static_cast<const char*>(bytes.get()), encoding, volume);
    return volume;
  } catch (const itk::ExceptionObject& error) {
    throw InputError(fmt::format("the file is incomplete or corrupt: {}", extract_itk_error_message(error)));
  }
}

void clear_orientation(Volume& volume) {
  volume.grid.space_code = 0;
  volume.warnings.emplace_back(
      "the header has no orientation, so left and right are unknown; displaying the volume as LPS");
}

/// Converts the grid of `volume` to millimeters. `unit_names` lists the unit of each world axis, or one unit for all.
/// Empty names, which NRRD gives to axes that are not spatial, are skipped.
void convert_length_units(const std::string& unit_names, Volume& volume) {
  Grid& grid = volume.grid;
  std::istringstream stream(unit_names);
  auto unit_iterator = grid.millimeters_per_unit.begin();
  for (std::string name; unit_iterator != grid.millimeters_per_unit.end() && stream >> std::quoted(name);) {
    if (name.empty() || name == "?") continue;
    const std::optional<double> length_mm = find_unit_length_mm(name);
    if (const std::string warning = fmt::format("the unit {} is unknown; assuming millimeters", quote_text(name));
        !length_mm && std::ranges::count(volume.warnings, warning) == 0)
      volume.warnings.push_back(warning);
    std::fill(unit_iterator++, grid.millimeters_per_unit.end(), length_mm.value_or(1));
  }
  grid.affine = Affine::make_scaling(grid.millimeters_per_unit) * grid.affine;
}

}  // namespace

Volume read_nrrd(const Path& path) {
  // The anatomical spaces that ITK converts to LPS.
  constexpr auto kAnatomicalSpaces =
      std::to_array<std::string_view>({"ras", "rightanteriorsuperior", "las", "leftanteriorsuperior", "lps",
                                       "leftposteriorsuperior", "lpst", "leftposteriorsuperiortime"});
  Volume volume = read_with_itk(itk::NrrdImageIO::New(), path);
  const TextHeader header = TextHeader::read_nrrd(path);
  std::string space = header.get_value("space");
  std::erase_if(space, [](char character) { return character == '-' || character == ' ' || character == '_'; });
  if (std::ranges::count(kAnatomicalSpaces, space) == 0 || !header.fields.contains("spacedirections"))
    clear_orientation(volume);
  convert_length_units(header.get_value(header.fields.contains("spacedirections") ? "spaceunits" : "units"), volume);
  return volume;
}

Volume read_meta_image(const Path& path) {
  Volume volume = read_with_itk(itk::MetaImageIO::New(), path);
  const TextHeader header = TextHeader::read_meta_image(path);
  const bool has_directions = std::ranges::any_of(std::array{"transformmatrix", "rotation", "orientation"},
                                                  [&](const char* name) { return header.fields.contains(name); });
  if (!has_directions || header.get_value("anatomicalorientation") == "???") clear_orientation(volume);
  convert_length_units(header.get_value("distanceunits"), volume);
  return volume;
}

}  // namespace augscope
