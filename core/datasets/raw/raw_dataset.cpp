#include "datasets/raw/raw_dataset.h"

#include <algorithm>
#include <regex>
#include <set>

#include "base/text.h"
#include "datasets/raw/smauglab_data_list.h"
#include "formats/json_file.h"
#include "image/image_reader.h"
#include "image/label_alignment.h"
#include "io/scan_io.h"
#include "labels/label_scheme.h"

namespace augscope {
namespace {

Volume read_stacked_volume(const std::vector<Path>& file_paths) {
  std::vector<Volume> volumes;
  for (const Path& file_path : file_paths) volumes.push_back(read_volume(file_path));
  Volume stacked_volume = volumes.at(0);
  if (volumes.size() == 1) return stacked_volume;
  for (std::size_t i = 1; i < volumes.size(); ++i) {
    Volume& volume = volumes[i];
    volume.voxels = find_axis_permutation(stacked_volume, volume, "channel")(volume.voxels, volume.grid.shape,
                                                                             volume.channel_count);
    for (const auto& [channel, intercept] : volume.ignored_intercepts)
      stacked_volume.ignored_intercepts[stacked_volume.channel_count + channel] = intercept;
    stacked_volume.channel_count += volume.channel_count;
    stacked_volume.moments.merge(volume.moments);
    for (const std::string& warning : volume.warnings)
      stacked_volume.warnings.push_back(fmt::format("channel {}: {}", i, warning));
  }
  check_volume_size(stacked_volume.name, stacked_volume.grid.shape.d, stacked_volume.grid.shape.h,
                    stacked_volume.grid.shape.w, stacked_volume.channel_count);
  stacked_volume.voxels = Device().allocate<float>(stacked_volume.size());
  float* output = stacked_volume.voxels.get();
  for (const Volume& volume : volumes) output = std::copy_n(volume.voxels.get(), volume.size(), output);
  return stacked_volume;
}

void discover_training_cases(RawDataset& dataset, int channel_count) {
  const Path label_directory = dataset.source_path / "labelsTr";
  dataset.cases =
      find_raw_cases(dataset.source_path / "imagesTr", channel_count, false, dataset.errors, &dataset.warnings);
  std::map<std::string, std::string> label_file_by_case;
  for (const std::string& file_name : list_scan_files(label_directory, &dataset.warnings)) {
    if (const auto [entry, is_inserted] = label_file_by_case.emplace(get_scan_stem(file_name), file_name); !is_inserted)
      dataset.errors.push_back(
          fmt::format("labelsTr/{} and {} have the same case ID; remove one of them", file_name, entry->second));
  }
  for (RawCase& raw_case : dataset.cases) {
    const auto entry = label_file_by_case.extract(raw_case.id);
    raw_case.label_path = label_directory / (entry ? entry.mapped() : raw_case.id + dataset.get_file_extension());
  }
  for (const auto& [case_id, file_name] : label_file_by_case)
    dataset.errors.push_back(fmt::format("labelsTr/{} has no complete set of channel files in imagesTr", file_name));
}

void read_listed_cases(RawDataset& dataset) {
  for (const auto& [case_id, case_entry] : dataset.dataset_json.at("dataset").items()) {
    if (case_id.empty() || case_id.starts_with('.') ||
        case_id.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      throw InputError(fmt::format("the case ID {} is not a valid file name", quote_text(case_id)));
    RawCase raw_case{case_id, {}, dataset.source_path / case_entry.at("label").get<std::string>()};
    for (const Json& image_path : case_entry.at("images"))
      raw_case.image_paths.push_back(dataset.source_path / image_path.get<std::string>());
    if (raw_case.image_paths.empty()) throw InputError(fmt::format("case {} has no images", quote_text(case_id)));
    dataset.cases.push_back(std::move(raw_case));
  }
}

void read_raw_directory(RawDataset& dataset) {
  Json& dataset_json = dataset.dataset_json;
  std::vector<std::string> label_errors;
  std::ignore = LabelScheme::from_json(dataset_json, label_errors);
  for (const std::string& error : label_errors) dataset.errors.push_back("dataset.json: " + error);
  if (!dataset_json.contains("labels")) dataset_json["labels"] = nullptr;
  if (get_scan_extension(dataset_json.value("file_ending", "")).empty())
    throw InputError(fmt::format("file_ending must be one of {}, got {}", join(list_scan_extensions()),
                                 quote_text(dataset_json.value("file_ending", ""))));
  const auto channel_count = static_cast<int>(parse_channel_names(dataset_json).size());
  if (dataset_json.contains("dataset")) {
    read_listed_cases(dataset);
  } else {
    discover_training_cases(dataset, channel_count);
  }
  if (const Json case_count = dataset.cases.size();
      dataset_json.value("numTraining", case_count) != case_count && dataset.errors.empty())
    dataset.warnings.push_back(fmt::format("numTraining is {}, but {} cases were found; using all cases",
                                           dump_json(dataset_json["numTraining"]), case_count.dump()));
  dataset_json["numTraining"] = dataset.cases.size();
  if (const Path splits_path = dataset.source_path / "splits_final.json"; exists(splits_path))
    dataset.splits = read_json(splits_path);
}

}  // namespace

std::vector<Path> RawCase::list_files() const {
  std::vector<Path> paths = image_paths;
  paths.push_back(label_path);
  return paths;
}

Scan RawCase::read_scan(bool& labels_have_image_geometry) const {
  Scan scan{read_stacked_volume(image_paths), {}};
  if (label_path.empty()) return scan;
  const Volume label_map = read_volume(label_path);
  scan.labels = align_label_map(scan.image, label_map);
  labels_have_image_geometry = label_map.channel_count == 1 && have_equal_geometry(label_map.grid, scan.image.grid);
  return scan;
}

Scan RawCase::read_scan() const {
  bool labels_have_image_geometry = false;
  return read_scan(labels_have_image_geometry);
}

bool RawDataset::is_raw_dataset(const Path& path) {
  if (path.filename() == "dataset.json") return is_raw_dataset(absolute(path).parent_path());
  if (!is_directory(path)) return to_lower_case(path.extension().string()) == ".json";
  return exists(path / "dataset.json") && (exists(path / "imagesTr") || !exists(path / "dataset_fingerprint.json"));
}

RawDataset RawDataset::open(const Path& path) {
  if (!exists(path)) throw InputError(fmt::format("{}: No such file or directory", path.string()));
  if (!is_raw_dataset(path))
    throw InputError(fmt::format("{}: expected a raw dataset directory with a dataset.json, or a SmaugLab data list",
                                 path.string()));
  RawDataset dataset{.source_path = canonical(path.filename() == "dataset.json" ? absolute(path).parent_path() : path)};
  const bool is_directory_source = is_directory(dataset.source_path);
  const Path json_path = is_directory_source ? dataset.source_path / "dataset.json" : dataset.source_path;
  dataset.name = make_dataset_name(is_directory_source ? dataset.source_path.filename() : dataset.source_path.stem());
  with_json_error_context(json_path, [&] {
    if (is_directory_source) {
      dataset.dataset_json = read_json(json_path);
      read_raw_directory(dataset);
    } else {
      read_data_list(read_json(json_path), dataset);
    }
  });
  std::ranges::sort(dataset.cases, {}, &RawCase::id);
  if (dataset.cases.empty()) dataset.errors.emplace_back("the dataset has no training cases");
  return dataset;
}

std::vector<std::string> RawDataset::list_case_ids() const {
  std::vector<std::string> case_ids;
  for (const RawCase& raw_case : cases) case_ids.push_back(raw_case.id);
  return case_ids;
}

void RawDataset::rename_cases(const std::vector<std::string>& case_ids) {
  std::map<std::string, std::string> new_id_by_old_id;
  for (std::size_t i = 0; i < cases.size(); ++i)
    new_id_by_old_id[std::exchange(cases[i].id, case_ids[i])] = case_ids[i];
  for (Json& split : splits) {
    for (Json& subset : split) {
      for (Json& case_id : subset) case_id = new_id_by_old_id.at(case_id);
    }
  }
  std::ranges::sort(cases, {}, &RawCase::id);
}

std::string get_requested_reader_name(const Json& dataset_json) {
  const Json reader_name = dataset_json.value("overwrite_image_reader_writer", Json());
  return reader_name.is_string() && reader_name != "None" ? reader_name.get<std::string>() : "";
}

std::string make_dataset_name(const std::string& base_name) {
  return std::regex_search(base_name, std::regex("^Dataset[0-9]{3}")) ? base_name : "Dataset000_" + base_name;
}

std::vector<std::string> parse_channel_names(const Json& dataset_json) {
  const Json names_by_index = dataset_json.value("channel_names", dataset_json.value("modality", Json()));
  std::vector<std::string> channel_names;
  while (names_by_index.is_object() && names_by_index.contains(fmt::format("{}", channel_names.size())))
    channel_names.push_back(names_by_index[fmt::format("{}", channel_names.size())]);
  if (channel_names.empty() || channel_names.size() != names_by_index.size())
    throw InputError(fmt::format(
        R"(channel_names must map consecutive indices from 0 to names, such as {{"0": "T2", "1": "CT"}}, got {})",
        dump_json(names_by_index)));
  return channel_names;
}

std::vector<std::string> list_scan_files(const Path& directory, std::vector<std::string>* warnings) {
  static const std::regex text_file_pattern(R"(.*\.(json|txt|md|csv|tsv|log|xml|ya?ml|bval|bvec))", std::regex::icase);
  std::vector<std::string> scan_names;
  std::set<std::string> other_names;
  for (const std::string& name : list_directory(directory)) {
    if (get_scan_stem(name) != name) {
      scan_names.push_back(name);
    } else if (!std::regex_match(name, text_file_pattern)) {
      other_names.insert(name);
    }
  }
  if (warnings == nullptr || other_names.empty()) return scan_names;
  for (const std::string& name : scan_names) {
    for (const Path& path : list_volume_files(directory / name))
      other_names.erase(*path.lexically_relative(directory).begin());
  }
  if (!other_names.empty())
    warnings->push_back(fmt::format("{}: skipped these entries, which are not {} files: {}", directory.string(),
                                    describe_file_formats(), join_truncated(other_names)));
  return scan_names;
}

std::vector<RawCase> find_raw_cases(const Path& directory, int channel_count, bool allow_missing_suffix,
                                    std::vector<std::string>& errors, std::vector<std::string>* warnings) {
  const std::regex channel_suffix_pattern("(.+)_([0-9]{4})");
  const std::string path_prefix = directory.filename().string() + "/";
  std::map<std::string, std::map<int, Path>> files_by_case;
  std::set<std::string> ambiguous_ids;
  for (const std::string& file_name : list_scan_files(directory, warnings)) {
    const std::string stem = get_scan_stem(file_name);
    std::smatch match;
    // With `allow_missing_suffix`, scan_2019 is a case ID, not channel 2019.
    const bool has_channel_suffix =
        std::regex_match(stem, match, channel_suffix_pattern) &&
        (!allow_missing_suffix || std::stoi(match[2]) < channel_count || match[2].str().starts_with("000"));
    const std::string case_id = has_channel_suffix ? match[1].str() : stem;
    if (!has_channel_suffix && !allow_missing_suffix) {
      errors.push_back(fmt::format("{}{} has no channel suffix, such as _0000", path_prefix, file_name));
    } else if (const auto [existing_entry, is_inserted] =
                   files_by_case[case_id].emplace(has_channel_suffix ? std::stoi(match[2]) : -1, directory / file_name);
               !is_inserted) {
      errors.push_back(fmt::format("{}{} and {} have the same case ID and channel index; remove one of them",
                                   path_prefix, file_name, existing_entry->second.filename().string()));
      ambiguous_ids.insert(case_id);
    }
  }
  for (const std::string& case_id : ambiguous_ids) files_by_case.erase(case_id);
  std::vector<RawCase> cases;
  for (const auto& [case_id, paths_by_channel] : files_by_case) {
    RawCase raw_case{case_id};
    std::vector<int> channel_indices;
    for (const auto& [channel_index, file_path] : paths_by_channel) {
      raw_case.image_paths.push_back(file_path);
      channel_indices.push_back(channel_index);
    }
    if (channel_indices == std::vector{-1} ||
        (channel_indices.front() == 0 && channel_indices.back() == channel_count - 1 &&
         std::ssize(channel_indices) == channel_count)) {
      cases.push_back(std::move(raw_case));
    } else if (channel_indices.front() < 0) {
      errors.push_back(fmt::format("{}{} exists both with and without a channel suffix", path_prefix, case_id));
    } else {
      errors.push_back(fmt::format("{}{} has files for channels {}; expected 0{}", path_prefix, case_id,
                                   join_truncated(channel_indices),
                                   channel_count > 1 ? fmt::format(" to {}", channel_count - 1) : " only"));
    }
  }
  return cases;
}

void throw_if_errors(const Path& source_path, const std::vector<std::string>& errors) {
  if (errors.empty()) return;
  throw InputError(fmt::format("{} has {} {}:\n  {}", source_path.string(), errors.size(),
                               errors.size() == 1 ? "error" : "errors", join(errors, "\n  ")));
}

}  // namespace augscope
