// The table of volume file formats. Readers, writers, directory scans, options and file dialogs derive from it.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "io/voxel_encoding.h"

namespace augscope {

struct FileFormat {
  std::string name;
  /// Extensions of single-file formats, which augscope reads and writes. The first is the default for output.
  std::vector<std::string> scan_extensions;
  /// Extensions of header files whose voxel data is in a separate file. augscope reads these formats but does not write
  /// them.
  std::vector<std::string> header_extensions;
  /// Returns the existing files, other than `path`, that hold the voxels of the volume at `path`.
  std::vector<Path> (*list_data_files)(const Path& path) = nullptr;
  /// `read_volume` and `write_volume` are null in a build without the format's library.
  Volume (*read_volume)(const Path& path) = nullptr;
  void (*write_volume)(const Path& path, const StoredVolume& volume, int thread_count) = nullptr;
};

/// Returns every format, whether or not this build has its library.
[[nodiscard]] const std::vector<FileFormat>& get_file_formats();

/// Returns the format for the extension of `path`, ignoring case. For an unknown extension it returns NIfTI, whose
/// reader identifies a file by its content.
[[nodiscard]] const FileFormat& find_file_format(const Path& path);

/// Returns true if this build can read at least one volume file format.
[[nodiscard]] bool has_scan_io();

/// Returns the format names for messages: "NIfTI, NRRD or MetaImage".
[[nodiscard]] std::string describe_file_formats();

/// Returns the extensions of all readable scans, in lower case and with their leading dots. Data files, such as .img
/// and .raw, are not scans.
[[nodiscard]] std::vector<std::string> list_scan_extensions();

/// Returns the extensions that augscope writes. The first is the default.
[[nodiscard]] std::vector<std::string> list_output_extensions();

/// Returns the extension of the output for an input with the scan extension `extension`: the single-file form of a
/// header format, such as ".mha" for ".mhd", and otherwise `extension`.
[[nodiscard]] std::string get_output_extension(const std::string& extension);

/// Returns the scan extension of `file_name` with its original case, or an empty string if it has none.
[[nodiscard]] std::string get_scan_extension(const std::string& file_name);

/// Returns `file_name` without its scan extension.
[[nodiscard]] std::string get_scan_stem(const std::string& file_name);

/// Returns the .hdr file of the .img file `path`. Returns `path` if it is another file or has no header.
[[nodiscard]] Path find_header_file(const Path& path);

/// Returns the files that determine the volume at `path`: its header file, followed by its existing data files.
[[nodiscard]] std::vector<Path> list_volume_files(const Path& path);

}  // namespace augscope
