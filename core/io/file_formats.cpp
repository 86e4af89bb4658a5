#include "io/file_formats.h"

#include <algorithm>

#include "base/text.h"
#include "io/itk/itk_formats.h"
#include "io/nifti/nifti.h"
#include "io/paired_files.h"
#include "io/text_header.h"
#include "io/text_header_writers.h"

namespace augscope {
namespace {

std::vector<Path> list_nifti_data_files(const Path& path) {
  const std::optional<Path> data_path = find_paired_file(path, ".hdr", ".img");
  return data_path ? std::vector{*data_path} : std::vector<Path>{};
}

std::vector<Path> list_nrrd_data_files(const Path& path) { return TextHeader::read_nrrd(path).data_paths; }

std::vector<Path> list_meta_image_data_files(const Path& path) { return TextHeader::read_meta_image(path).data_paths; }

}  // namespace

const std::vector<FileFormat>& get_file_formats() {
  static const std::vector<FileFormat> formats{{"NIfTI",
                                                {".nii.gz", ".nii"},
                                                {".hdr", ".hdr.gz"},
                                                list_nifti_data_files,
#ifdef AUGSCOPE_NIFTI
                                                read_nifti,
                                                write_nifti
#endif
                                               },
                                               {"NRRD",
                                                {".nrrd"},
                                                {".nhdr"},
                                                list_nrrd_data_files,
#ifdef AUGSCOPE_ITK
                                                read_nrrd,
                                                write_nrrd
#endif
                                               },
                                               {"MetaImage",
                                                {".mha"},
                                                {".mhd"},
                                                list_meta_image_data_files,
#ifdef AUGSCOPE_ITK
                                                read_meta_image,
                                                write_meta_image
#endif
                                               }};
  return formats;
}

const FileFormat& find_file_format(const Path& path) {
  const std::string file_name = to_lower_case(path.filename().string());
  const auto is_suffix = [&](const std::string& extension) { return file_name.ends_with(extension); };
  for (const FileFormat& format : get_file_formats()) {
    if (std::ranges::any_of(format.scan_extensions, is_suffix) ||
        std::ranges::any_of(format.header_extensions, is_suffix))
      return format;
  }
  return get_file_formats().front();
}

bool has_scan_io() {
  return std::ranges::any_of(get_file_formats(),
                             [](const FileFormat& format) { return format.read_volume != nullptr; });
}

std::string describe_file_formats() {
  const std::vector<FileFormat>& formats = get_file_formats();
  std::string description = formats.front().name;
  for (std::size_t i = 1; i < formats.size(); ++i)
    description += (i + 1 < formats.size() ? ", " : " or ") + formats[i].name;
  return description;
}

std::vector<std::string> list_scan_extensions() {
  std::vector<std::string> extensions = list_output_extensions();
  for (const FileFormat& format : get_file_formats())
    extensions.insert(extensions.end(), format.header_extensions.begin(), format.header_extensions.end());
  return extensions;
}

std::vector<std::string> list_output_extensions() {
  std::vector<std::string> extensions;
  for (const FileFormat& format : get_file_formats())
    extensions.insert(extensions.end(), format.scan_extensions.begin(), format.scan_extensions.end());
  return extensions;
}

std::string get_output_extension(const std::string& extension) {
  for (const FileFormat& format : get_file_formats()) {
    if (std::ranges::count(format.header_extensions, to_lower_case(extension)) > 0)
      return format.scan_extensions.front();
  }
  return extension;
}

std::string get_scan_extension(const std::string& file_name) {
  const std::string lower_case_name = to_lower_case(file_name);
  for (const std::string& extension : list_scan_extensions()) {
    if (lower_case_name.ends_with(extension)) return file_name.substr(file_name.size() - extension.size());
  }
  return "";
}

std::string get_scan_stem(const std::string& file_name) {
  return file_name.substr(0, file_name.size() - get_scan_extension(file_name).size());
}

Path find_header_file(const Path& path) { return find_paired_file(path, ".img", ".hdr").value_or(path); }

std::vector<Path> list_volume_files(const Path& path) {
  const Path header_path = find_header_file(path);
  std::vector<Path> paths = find_file_format(header_path).list_data_files(header_path);
  paths.insert(paths.begin(), header_path);
  return paths;
}

}  // namespace augscope
