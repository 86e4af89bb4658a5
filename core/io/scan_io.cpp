#include "io/scan_io.h"

#include <algorithm>
#include <fstream>

#include "base/bytes.h"
#include "base/text.h"
#include "io/file_formats.h"

namespace augscope {
namespace {

const FileFormat& require_file_format(const Path& path) {
  const FileFormat& format = find_file_format(path);
  if (format.read_volume == nullptr)
    throw EnvironmentError(fmt::format(
        "{}: this build has no ITK and cannot read or write {} files; use the full build", path.string(), format.name));
  return format;
}

void write_stored_volume(const Path& path, const StoredVolume& volume, int thread_count) {
  if (std::ranges::count(list_output_extensions(), to_lower_case(get_scan_extension(path.filename()))) == 0)
    throw InputError(fmt::format("{}: unsupported output extension; expected one of {}", path.string(),
                                 join(list_output_extensions())));
  require_file_format(path).write_volume(path, volume, thread_count);
}

}  // namespace

Volume read_volume(const Path& path) {
  return with_error_context(path, [&] {
    if (!std::ifstream(path)) throw InputError(std::generic_category().message(errno));
    if (is_directory(path)) throw InputError("expected a scan file, got a directory");
    Volume volume = require_file_format(path).read_volume(path);
    volume.name = path.string();
    return volume;
  });
}

void write_image(const Path& path, const Volume& image, int thread_count) {
  write_stored_volume(
      path, {image.grid, image.channel_count, ScalarType::Float32, view_as_bytes(image.voxels.get(), image.size())},
      thread_count);
}

void write_labels(const Path& path, const Scan& scan, int thread_count) {
  const Grid& grid = scan.image.grid;
  const Label* labels = scan.labels.voxels.get();
  if (scan.labels.values.front() < 0 || scan.labels.values.back() > 255) {
    write_stored_volume(path, {grid, 1, ScalarType::Int16, view_as_bytes(labels, grid.shape.size())}, thread_count);
    return;
  }
  const std::vector<std::uint8_t> uint8_labels(labels, labels + grid.shape.size());
  write_stored_volume(path, {grid, 1, ScalarType::UInt8, view_as_bytes(uint8_labels.data(), grid.shape.size())},
                      thread_count);
}

}  // namespace augscope
