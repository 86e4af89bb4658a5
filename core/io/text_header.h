// Parses the text headers of NRRD and MetaImage files, for the fields that ITK does not report.
#pragma once

#include <map>

#include "base/files.h"

namespace augscope {

struct TextHeader {
  /// The field values by name. Names are in lower case and without spaces, such as "spaceunits".
  std::map<std::string, std::string> fields;
  std::vector<Path> data_paths;  ///< The existing files that hold the voxels. Empty if they follow the header.

  /// These functions ignore malformed lines, and return an empty header for an unreadable file.
  [[nodiscard]] static TextHeader read_nrrd(const Path& path);
  [[nodiscard]] static TextHeader read_meta_image(const Path& path);

  /// Returns the value of the field `name` in lower case, or an empty string if the field is absent.
  [[nodiscard]] std::string get_value(const std::string& name) const;
};

}  // namespace augscope
