#include "datasets/preprocessed/manifest.h"

#include "base/text.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

std::string format_file_checksum(const FileIdentity& file) { return fmt::format("{} {}", file.size_bytes, file.crc32); }

Json serialize_file_content(const FileIdentity& file) { return {{"size", file.size_bytes}, {"crc", file.crc32}}; }

Manifest::Entry parse_manifest_entry(const Json& entry_json) {
  Manifest::Entry entry{.voxel_digest = entry_json.value("voxels", "")};
  for (const Json& file : entry_json.at("files")) {
    entry.files.push_back(FileIdentity::from_json(file));
    entry.modification_times.push_back(file.at("time"));
  }
  if (entry.files.empty()) throw InputError(fmt::format("case {} has no files", dump_json(entry_json.at("id"))));
  for (const Json& file : entry_json.value("data_files", Json::array()))
    entry.data_files.push_back(FileIdentity::from_json(file));
  if (entry_json.contains("reference")) entry.reference_file = FileIdentity::from_json(entry_json["reference"]);
  return entry;
}

Json serialize_manifest_entry(const std::string& case_id, const Manifest::Entry& entry) {
  Json entry_json{{"id", case_id}};
  for (std::size_t file_index = 0; file_index < entry.files.size(); ++file_index) {
    entry_json["files"].push_back(serialize_file_content(entry.files[file_index]));
    entry_json["files"].back()["time"] = entry.modification_times.at(file_index);
  }
  for (const FileIdentity& file : entry.data_files) entry_json["data_files"].push_back(serialize_file_content(file));
  if (entry.reference_file) entry_json["reference"] = serialize_file_content(*entry.reference_file);
  if (!entry.voxel_digest.empty()) entry_json["voxels"] = entry.voxel_digest;
  return entry_json;
}

}  // namespace

Manifest::Entry Manifest::Entry::from_raw_case(const RawCase& raw_case, FileIdentityCache& identity_cache) {
  Entry entry;
  try {
    for (const Path& file_path : raw_case.list_files()) {
      for (const Path& part_path : list_volume_files(file_path))
        (part_path == file_path ? entry.files : entry.data_files).push_back(identity_cache.get_identity(part_path));
      entry.modification_times.push_back(last_write_time(file_path).time_since_epoch().count());
    }
  } catch (const InputError&) {
    return {};
  }
  return entry;
}

bool Manifest::Entry::has_same_files(const Entry& other) const {
  return std::ranges::equal(files, other.files, &FileIdentity::has_same_content) &&
         (data_files.empty() || std::ranges::equal(data_files, other.data_files, &FileIdentity::has_same_content));
}

Manifest::Manifest(Path path, Json preprocessing_config)
    : path_(std::move(path)), preprocessing_config_(std::move(preprocessing_config)) {
  if (!exists(path_)) return;
  with_json_error_context(path_, [this] {
    const Json manifest_json = read_json(path_);
    if (manifest_json.at("version") > kVersion)
      throw InputError(fmt::format("manifest version {} is not supported (maximum: {}); upgrade augscope",
                                   dump_json(manifest_json.at("version")), kVersion));
    source_path_ = manifest_json.at("source");
    has_same_config_ = manifest_json.at("recipe") == preprocessing_config_;
    is_finished_ = manifest_json.value("finished", true);
    for (const Json& entry_json : manifest_json.at("cases"))
      entries_[entry_json.at("id")] = parse_manifest_entry(entry_json);
  });
}

Path Manifest::get_path(const Path& array_directory) {
  return array_directory.parent_path() / fmt::format("augscope_{}.json", array_directory.filename().string());
}

std::vector<Manifest> Manifest::read_manifests(const Path& directory) {
  std::vector<Manifest> manifests;
  for (const std::string& entry_name : list_directory(directory)) {
    if (is_directory(directory / entry_name) && exists(get_path(directory / entry_name)))
      manifests.emplace_back(get_path(directory / entry_name), Json());
  }
  return manifests;
}

std::string Manifest::compute_image_checksum(const RawCase& raw_case) {
  const Path& image_path = raw_case.image_paths[0];
  return is_regular_file(image_path) ? format_file_checksum(FileIdentity::from_file(image_path)) : "";
}

const Manifest::Entry* Manifest::find_entry(const std::string& case_id) const {
  const auto match = entries_.find(case_id);
  return match == entries_.end() ? nullptr : &match->second;
}

std::vector<std::string> Manifest::get_image_checksums(const std::vector<std::string>& case_ids) const {
  std::vector<std::string> checksums;
  for (const std::string& case_id : case_ids) {
    // Different images can have identical header files.
    if (const Entry* entry = find_entry(case_id); entry != nullptr && entry->data_files.empty())
      checksums.push_back(format_file_checksum(entry->files[0]));
  }
  return checksums;
}

std::vector<std::string> Manifest::get_voxel_digests(const std::vector<std::string>& case_ids) const {
  std::vector<std::string> digests;
  for (const std::string& case_id : case_ids) {
    if (const Entry* entry = find_entry(case_id); entry != nullptr && !entry->voxel_digest.empty())
      digests.push_back(entry->voxel_digest);
  }
  return digests;
}

std::string Manifest::compute_digest(const std::vector<std::string>& case_ids) const {
  std::string hash_input;
  for (const std::string& case_id : case_ids) {
    hash_input += case_id + "\n";
    const Entry* entry = find_entry(case_id);
    if (!has_same_config_ || entry == nullptr) continue;
    for (const FileIdentity& file : entry->files) hash_input += format_file_checksum(file) + "\n";
    for (const FileIdentity& file : entry->data_files) hash_input += format_file_checksum(file) + "\n";
  }
  return compute_sha256(hash_input).substr(0, 16);
}

void Manifest::begin_update(const Path& source_path, std::map<std::string, Entry> current_entries) {
  has_same_config_ = true;
  entries_ = std::move(current_entries);
  source_path_ = source_path;
  save(false);
}

void Manifest::save(bool is_finished) {
  is_finished_ = is_finished;
  Json case_entries = Json::array();
  for (const auto& [case_id, entry] : entries_) case_entries.push_back(serialize_manifest_entry(case_id, entry));
  write_json(path_, {{"version", kVersion},
                     {"source", source_path_},
                     {"recipe", preprocessing_config_},
                     {"finished", is_finished_},
                     {"cases", case_entries}});
}

}  // namespace augscope
