// Reads and writes volumes in the formats of file_formats.h. Error messages start with the file path.
#pragma once

#include "base/files.h"
#include "image/volume.h"

namespace augscope {

/// Reads the volume at `path`. Throws InputError if the file is unreadable or invalid, and EnvironmentError if this
/// build does not support its format.
[[nodiscard]] Volume read_volume(const Path& path);

/// Writes `image` to `path` atomically. The file extension selects the format. Throws InputError for an unsupported
/// extension, and EnvironmentError if the write fails or this build does not support the format.
void write_image(const Path& path, const Volume& image, int thread_count);
void write_labels(const Path& path, const Scan& scan, int thread_count);

}  // namespace augscope
