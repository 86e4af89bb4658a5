// Locates the files of a NIfTI or Analyze .hdr/.img pair. Either file may have an additional .gz extension.
#pragma once

#include <optional>

#include "base/files.h"

namespace augscope {

/// Returns true if `path` ends with `extension`, which is in lower case, or with `extension` and ".gz". Ignores case.
[[nodiscard]] bool has_pair_extension(const Path& path, std::string_view extension);

/// If `path` has `extension`, returns the existing file with the same stem and `paired_extension`. A file with the
/// compression of `path` takes precedence.
[[nodiscard]] std::optional<Path> find_paired_file(const Path& path, std::string_view extension,
                                                   std::string_view paired_extension);

}  // namespace augscope
