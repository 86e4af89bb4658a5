// augscope.json: which plans and splits of a preprocessed directory augscope wrote, and what depends on them.
#pragma once

#include <optional>
#include <set>

#include "datasets/planning/data_profile.h"

namespace augscope {

class CacheRecord {
 public:
  static constexpr int kVersion = 1;

  /// How augscope obtained a document. A document that another program wrote, or that was edited, is `Foreign`.
  enum class Origin : std::uint8_t { Foreign, Generated, Copied };

  /// Loads the record of the preprocessed `directory`, or creates an empty record if it has none.
  explicit CacheRecord(Path directory);

  [[nodiscard]] Origin get_origin(const Json& document) const;
  /// Saves the record before `document` is written, so that an interruption leaves no unrecorded file.
  void write_document(const Path& path, const Json& document, Origin origin);

  /// Returns the profile of the data with which the plans `plans_name` were computed, first used or last confirmed.
  [[nodiscard]] std::optional<DataProfile> find_data_profile(const std::string& plans_name) const;
  void save_data_profile(const std::string& plans_name, const DataProfile& profile);

  /// Returns the cases of the generated splits before they were first extended. Empty if they were never extended.
  [[nodiscard]] std::vector<std::string> get_initial_split_cases() const;
  /// Takes effect with the next write_document().
  void set_initial_split_cases(const std::vector<std::string>& case_ids) { json_["initial_split_cases"] = case_ids; }

  /// Adds `run_directory` to the runs that use the plans `plans_name`. Does nothing if the directory is read-only or
  /// augscope has no record of those plans. Requires no lock.
  void register_run(const std::string& plans_name, const Path& run_directory) const;
  /// Returns the registered runs of the plans `plans_name` that still exist.
  [[nodiscard]] std::set<std::string> list_runs(const std::string& plans_name) const;

 private:
  [[nodiscard]] Path get_path() const { return directory_ / "augscope.json"; }
  [[nodiscard]] Path get_run_list_path(const std::string& plans_name) const {
    return directory_ / ("." + plans_name + ".runs");
  }

  Path directory_;
  Json json_;
};

/// Returns true if this process may create files in the existing `directory`.
[[nodiscard]] bool is_writable_directory(const Path& directory);

}  // namespace augscope
