#include "io/text_header.h"

#include <fmt/printf.h>

#include <fstream>
#include <limits>
#include <regex>

#include "base/text.h"

namespace augscope {
namespace {

std::string trim_whitespace(std::string text) {
  text.erase(text.find_last_not_of(" \t\r") + 1);
  return text.erase(0, text.find_first_not_of(" \t"));
}

/// Adds the field in `line` to `header` and returns its name, which is empty if `line` has no `separator`.
std::string parse_field(const std::string& line, std::string_view separator, TextHeader& header) {
  const std::size_t separator_offset = line.find(separator);
  if (separator_offset == std::string::npos) return "";
  std::string name = to_lower_case(trim_whitespace(line.substr(0, separator_offset)));
  std::erase(name, ' ');
  header.fields[name] = trim_whitespace(line.substr(separator_offset + separator.size()));
  return name;
}

/// Returns the existing files that `field_value` selects: one file name, "LIST" for the remaining lines of `stream`, or
/// a printf pattern followed by the first index, the last index and the step.
std::vector<Path> expand_data_paths(const Path& directory, const std::string& field_value, std::istream& stream) {
  constexpr std::size_t kMaxPatternLength = 4096;
  static const std::regex numbered_pattern(
      R"(([^%]*%[0-9]{0,2}[di][^% ]*)(?: +(-?[0-9]{1,9}))?(?: +(-?[0-9]{1,9}))?(?: +(-?[0-9]{1,9}))?(?: +[0-9])?)");
  std::vector<Path> paths;
  const auto add_if_exists = [&](const std::string& file_name) {
    std::error_code ignored_error;
    const bool is_file = is_regular_file(directory / file_name, ignored_error);
    if (is_file) paths.push_back(directory / file_name);
    return is_file;
  };
  if (std::smatch match;
      field_value.size() < kMaxPatternLength && std::regex_match(field_value, match, numbered_pattern)) {
    const auto parse_number = [&](int group_index, std::int64_t default_value) {
      return match[group_index].matched ? std::stol(match[group_index]) : default_value;
    };
    const std::int64_t last_index = parse_number(3, std::numeric_limits<int>::max());
    const std::int64_t step = parse_number(4, 1);
    std::int64_t index = parse_number(2, 1);
    while (step != 0 && (last_index - index) * step >= 0 && add_if_exists(fmt::sprintf(match[1].str(), index)))
      index += step;
  } else if (field_value == "LIST" || field_value.starts_with("LIST ")) {
    for (std::string line; std::getline(stream, line);) add_if_exists(trim_whitespace(line));
  } else if (!add_if_exists(field_value)) {
    add_if_exists(field_value + ".gz");  // MetaIO also searches for a compressed file.
  }
  return paths;
}

}  // namespace

TextHeader TextHeader::read_nrrd(const Path& path) {
  TextHeader header;
  std::ifstream stream(path, std::ios::binary);
  for (std::string line; std::getline(stream, line) && !trim_whitespace(line).empty();) {
    if (parse_field(line, ": ", header) == "datafile")
      header.data_paths = expand_data_paths(path.parent_path(), header.fields["datafile"], stream);
  }
  return header;
}

TextHeader TextHeader::read_meta_image(const Path& path) {
  TextHeader header;
  std::ifstream stream(path, std::ios::binary);
  for (std::string line; std::getline(stream, line);) {
    if (parse_field(line, "=", header) != "elementdatafile") continue;
    if (header.get_value("elementdatafile") != "local")
      header.data_paths = expand_data_paths(path.parent_path(), header.fields["elementdatafile"], stream);
    break;
  }
  return header;
}

std::string TextHeader::get_value(const std::string& name) const {
  return fields.contains(name) ? to_lower_case(fields.at(name)) : "";
}

}  // namespace augscope
