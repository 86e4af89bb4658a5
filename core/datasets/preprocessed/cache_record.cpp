#include "datasets/preprocessed/cache_record.h"

#include <unistd.h>

#include "base/file_handle.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

/// Returns a hash that does not depend on the formatting or the key order of `document`.
std::string compute_document_digest(const Json& document) {
  return compute_sha256(dump_json(Json(nlohmann::json(document)))).substr(0, 16);
}

}  // namespace

CacheRecord::CacheRecord(Path directory)
    : directory_(std::move(directory)),
      json_{{"version", kVersion}, {"documents", Json::object()}, {"plans", Json::object()}} {
  if (!exists(get_path())) return;
  with_json_error_context(get_path(), [this] {
    json_.update(read_json(get_path()));
    if (json_["version"] > kVersion)
      throw InputError(fmt::format("version {} is not supported (maximum: {}); upgrade augscope",
                                   dump_json(json_["version"]), kVersion));
  });
}

CacheRecord::Origin CacheRecord::get_origin(const Json& document) const {
  const Json origin_name = json_["documents"].value(compute_document_digest(document), Json());
  return origin_name == "generated" ? Origin::Generated : origin_name == "copied" ? Origin::Copied : Origin::Foreign;
}

void CacheRecord::write_document(const Path& path, const Json& document, Origin origin) {
  if (origin != Origin::Foreign)
    json_["documents"][compute_document_digest(document)] = origin == Origin::Generated ? "generated" : "copied";
  write_json(get_path(), json_);
  write_json(path, document);
}

std::optional<DataProfile> CacheRecord::find_data_profile(const std::string& plans_name) const {
  if (!json_["plans"].contains(plans_name)) return std::nullopt;
  return with_json_error_context(get_path(), [&] { return DataProfile::from_json(json_["plans"][plans_name]); });
}

void CacheRecord::save_data_profile(const std::string& plans_name, const DataProfile& profile) {
  json_["plans"][plans_name] = profile.to_json();
  write_json(get_path(), json_);
}

std::vector<std::string> CacheRecord::get_initial_split_cases() const {
  return json_.value("initial_split_cases", std::vector<std::string>{});
}

void CacheRecord::register_run(const std::string& plans_name, const Path& run_directory) const {
  if (!json_["plans"].contains(plans_name)) return;
  const std::string run_path = weakly_canonical(absolute(run_directory));
  try {
    if (!list_runs(plans_name).contains(run_path)) AppendOnlyFile(get_run_list_path(plans_name)).write(run_path + "\n");
  } catch (const Error&) {
    return;
  }
}

std::set<std::string> CacheRecord::list_runs(const std::string& plans_name) const {
  std::set<std::string> run_paths;
  if (!exists(get_run_list_path(plans_name))) return run_paths;
  std::istringstream lines(read_file(get_run_list_path(plans_name), limits::kMaxJsonBytes));
  for (std::string run_path; std::getline(lines, run_path);) {
    // Another user's run may exist although its directory is inaccessible.
    if (std::error_code error_code; exists(Path(run_path), error_code) || error_code) run_paths.insert(run_path);
  }
  return run_paths;
}

bool is_writable_directory(const Path& directory) { return access(directory.c_str(), W_OK) == 0; }

}  // namespace augscope
