#include "io/paired_files.h"

#include "base/text.h"

namespace augscope {

bool has_pair_extension(const Path& path, std::string_view extension) {
  const std::string file_name = to_lower_case(path.filename().string());
  return file_name.ends_with(extension) || file_name.ends_with(fmt::format("{}.gz", extension));
}

std::optional<Path> find_paired_file(const Path& path, std::string_view extension, std::string_view paired_extension) {
  if (!has_pair_extension(path, extension)) return std::nullopt;
  const bool is_compressed = to_lower_case(path.extension().string()) == ".gz";
  const Path stem_path = (is_compressed ? Path(path).replace_extension() : Path(path)).replace_extension();
  const std::string stem = stem_path.filename();
  for (const bool use_gzip : {is_compressed, !is_compressed}) {
    const std::string suffix = fmt::format("{}{}", paired_extension, use_gzip ? ".gz" : "");
    if (Path candidate_path = stem_path.string() + suffix; exists(candidate_path)) return candidate_path;
  }
  // The directory is listed only for an extension that is not in lower case.
  for (const std::string& file_name : list_directory(absolute(path).parent_path())) {
    const std::string suffix = file_name.starts_with(stem) ? to_lower_case(file_name.substr(stem.size())) : "";
    if (suffix == paired_extension || suffix == fmt::format("{}.gz", paired_extension))
      return path.parent_path() / file_name;
  }
  return std::nullopt;
}

}  // namespace augscope
