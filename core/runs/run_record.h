// The content of run.json. RunDirectory reads and writes the file.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "datasets/planning/plans.h"
#include "image/anatomy.h"
#include "runs/run_settings.h"

namespace augscope {

/// The hardware and arithmetic with which a run was trained from `first_step` on.
struct RunSegment {
  std::uint64_t first_step = 0;
  std::string device_name;
  std::string precision_name;  ///< Never "auto".
  int world_size = 1;
  bool deterministic = false;

  /// Returns one sentence fragment for each member, except `first_step`, that differs from `previous_segment`.
  [[nodiscard]] std::vector<std::string> describe_changes(const RunSegment& previous_segment) const;
};

/// Describes how a run was started and which process last trained it. A member whose key is missing from the file keeps
/// its default value.
struct RunRecord {
  static constexpr int kVersion = 1;

  /// A pointer to a data member of RunRecord.
  using Field =
      std::variant<int RunRecord::*, std::string RunRecord::*, std::vector<std::string> RunRecord::*,
                   std::optional<RunSettings> RunRecord::*, std::optional<std::vector<std::string>> RunRecord::*,
                   std::optional<std::string> RunRecord::*, std::optional<bool> RunRecord::*,
                   std::optional<LabelPairs> RunRecord::*, std::optional<std::vector<RunSegment>> RunRecord::*>;

  int version = kVersion;
  std::optional<RunSettings> settings;
  std::string config_source;     ///< The config's canonical path or preset name.
  std::string config_directory;  ///< The base directory of relative paths in the config.
  std::string config_hash;
  /// The dataset's canonical path, or the unmodified dataset argument if it is not a path.
  std::string dataset_source;
  std::string preprocessed_directory;
  std::string plans_name;
  std::string configuration_name = Plans::kDefaultConfigurationName;
  std::string training_data_digest;  ///< Result of Manifest::compute_digest for the training cases.
  std::optional<std::vector<std::string>> training_case_ids;
  /// Checksums of the training images, from Manifest::get_image_checksums.
  std::vector<std::string> training_image_checksums;
  std::string tag;
  std::string device_name;
  std::string precision_name;
  int world_size = 1;
  std::string host_name;
  int pid = 0;  ///< Process id of rank 0 on `host_name`.

  // The records of fe6b0d3 lack the following members.
  std::optional<std::vector<std::string>> validation_case_ids;
  std::optional<std::string> dataset_digest;  ///< Result of Manifest::compute_digest for all cases of the dataset.
  /// Results of compute_voxel_digest for the training images. Absent if the dataset's manifest has none.
  std::optional<std::vector<std::string>> training_voxel_digests;
  std::optional<std::string> bank_digest;  ///< Bank::digest, or an empty string if the config uses no bank.
  /// The label values that a left-right flip exchanges. A run without this member exchanges none.
  std::optional<LabelPairs> label_pairs;
  std::optional<bool> deterministic;
  std::optional<std::vector<std::string>> dataset_overrides;  ///< Names from kDatasetOverrideFlags.
  std::optional<std::vector<RunSegment>> segments;

  /// Sets `segments` to those of `previous_record` that precede `segment`, followed by `segment` if it differs from the
  /// last of them. Returns the differences.
  std::vector<std::string> append_segment(const RunSegment& segment, const std::optional<RunRecord>& previous_record);

  [[nodiscard]] Json to_json() const;
  /// Throws InputError if the key of one of `required_fields` is missing, or if a value has the wrong type.
  [[nodiscard]] static RunRecord from_json(const Json& json, const std::vector<Field>& required_fields = {});
};

}  // namespace augscope
