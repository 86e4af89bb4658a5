// The properties of a dataset that its plans depend on, to detect plans that no longer fit the data.
#pragma once

#include "datasets/planning/plans.h"

namespace augscope {

/// An empty member is unknown, and is not compared.
struct DataProfile {
  std::vector<std::string> channel_names;
  std::string requested_reader_name;   ///< The value of overwrite_image_reader_writer in dataset.json.
  std::vector<double> median_spacing;  ///< In millimeters, in the reader's axis order.
  std::vector<double> median_extent;   ///< The size after cropping in millimeters, in the reader's axis order.
  Json intensity_statistics;           ///< The fingerprint's foreground_intensity_properties_per_channel.
  std::vector<std::string> orientation_codes;

  [[nodiscard]] static DataProfile from_fingerprint(const Json& fingerprint_json, const Json& dataset_json);
  /// Returns the median spacing, median extent and intensity statistics that `plans` were computed from.
  [[nodiscard]] static DataProfile from_plans(const Plans& plans);
  [[nodiscard]] static DataProfile from_json(const Json& json);
  [[nodiscard]] Json to_json() const;

  /// Returns one message for each change in `dataset_json` that selects another normalization or reader than `plans`.
  [[nodiscard]] std::vector<std::string> describe_setting_changes(const Plans& plans, const Json& dataset_json) const;
  /// Returns one message for each property of `fingerprint_json` that differs from this profile by more than `plans`
  /// tolerate. `fingerprint_json` must be computed with the reader of `plans`.
  [[nodiscard]] std::vector<std::string> describe_data_changes(const Plans& plans, const Json& fingerprint_json) const;
};

/// Returns the orientation codes of the files in `fingerprint_json`, without "unknown".
[[nodiscard]] std::vector<std::string> list_orientation_codes(const Json& fingerprint_json);

}  // namespace augscope
