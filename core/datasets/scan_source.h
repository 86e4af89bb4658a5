// Loads one scan from a user-supplied path: a volume file or the built-in phantom.
#pragma once

#include "base/files.h"
#include "image/volume.h"

namespace augscope {

/// The scan or dataset path that selects the built-in phantom, unless a file with that path exists.
inline constexpr std::string_view kPhantomName = "phantom";

/// Reads the image at `image_path` and, unless `label_path` is empty, its label map. Throws as read_volume() and
/// align_label_map() do.
[[nodiscard]] Scan read_scan(const Path& image_path, const Path& label_path = {});

}  // namespace augscope
