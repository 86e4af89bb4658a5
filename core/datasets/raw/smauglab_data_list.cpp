#include "datasets/raw/smauglab_data_list.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

/// A file name has at most 255 bytes, including the suffixes of the case ID.
constexpr std::size_t kMaxCaseIdBytes = 180;

/// Returns the directories and the stem of `relative_path`, joined with "_". Omits the conventional image directories,
/// and a directory that is repeated as an entity of the stem, as in BIDS.
std::string make_case_id(const Path& relative_path) {
  const std::string stem = get_scan_stem(relative_path.filename());
  std::vector<std::string> components;
  for (const std::string directory_name : relative_path.parent_path().relative_path()) {
    if (!std::set<std::string>{"..", "anat", "images", "imagesTr"}.contains(directory_name) &&
        ("_" + stem + "_").find("_" + directory_name + "_") == std::string::npos)
      components.push_back(directory_name);
  }
  components.push_back(stem);
  while (components.size() > 1 && join(components, "_").size() > kMaxCaseIdBytes) components.erase(components.begin());
  const std::string case_id = join(components, "_");
  return case_id.empty() || case_id.starts_with('.') ? "_" + case_id : case_id;
}

/// Returns the stem of `image_path`, prefixed with parent directory names until it is unique, and adds it to
/// `used_ids`.
std::string make_positional_id(const Path& image_path, std::set<std::string>& used_ids) {
  std::string case_id = get_scan_stem(image_path.filename());
  for (Path directory = image_path.parent_path(); case_id.empty() || !used_ids.insert(case_id).second;
       directory = directory.parent_path())
    case_id = fmt::format("{}_{}", directory.filename().string(), case_id);
  return case_id;
}

/// Returns `path` relative to `root_directory` if it is inside that directory, and otherwise as it is listed.
Path make_listed_path(const Path& path, const Path& root_directory) {
  const Path relative_path = path.lexically_normal().lexically_relative(root_directory.lexically_normal());
  return relative_path.empty() || *relative_path.begin() == ".." ? path.lexically_normal() : relative_path;
}

/// Appends a hash of `entry_keys[i]` to the ID of each case i that shares its ID, and a counter to repeated entries.
void disambiguate_case_ids(std::vector<RawCase>& cases, const std::vector<std::string>& entry_keys) {
  std::map<std::string, int> case_count_by_id;
  for (const RawCase& raw_case : cases) ++case_count_by_id[raw_case.id];
  std::map<std::string, int> occurrence_count_by_key;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (case_count_by_id.at(cases[i].id) == 1) continue;
    cases[i].id += "_" + compute_sha256(entry_keys[i]).substr(0, 8);
    if (const int occurrence_count = ++occurrence_count_by_key[entry_keys[i]]; occurrence_count > 1)
      cases[i].id += fmt::format("_{}", occurrence_count);
  }
}

}  // namespace

void read_data_list(const Json& data_list, RawDataset& dataset) {
  if (!data_list.contains("TRAINING")) throw InputError("not a SmaugLab data list: the key TRAINING is missing");
  if (data_list.value("TYPE", "LABEL") != "LABEL")
    throw InputError(fmt::format("TYPE must be \"LABEL\", got {}", dump_json(data_list.at("TYPE"))));
  const Path root_directory = dataset.source_path.parent_path() / data_list.value("DATASETS_PATH", "");
  std::set<std::string> positional_ids;
  std::vector<std::string> entry_keys;
  for (const char* subset_name : {"TRAINING", "VALIDATION"}) {
    for (const Json& entry : data_list.value(subset_name, Json::array())) {
      const Path listed_image_path = make_listed_path(entry.at("IMAGE").get<std::string>(), root_directory);
      const Path listed_label_path = entry.at("LABEL").get<std::string>();
      const Path image_path = (root_directory / listed_image_path).lexically_normal();
      dataset.cases.push_back({make_case_id(listed_image_path),
                               {image_path},
                               root_directory / listed_label_path,
                               make_positional_id(image_path, positional_ids)});
      entry_keys.push_back(fmt::format("{}\n{}", listed_image_path.string(),
                                       make_listed_path(listed_label_path, root_directory).string()));
    }
  }
  disambiguate_case_ids(dataset.cases, entry_keys);
  Json split;
  for (std::size_t i = 0; i < dataset.cases.size(); ++i)
    split[i < data_list["TRAINING"].size() ? "train" : "val"].push_back(dataset.cases[i].id);
  if (split.size() == 2) dataset.splits = Json::array({split});
  const Json contrasts = data_list.value("CONTRASTS", Json());
  const Json contrast = contrasts.is_array() && contrasts.size() == 1 ? contrasts[0] : contrasts;
  dataset.dataset_json = {{"contrast", contrast.is_string() ? contrast : Json("MRI")},
                          {"numTraining", dataset.cases.size()},
                          {"file_ending", ".nii.gz"}};
}

}  // namespace augscope
