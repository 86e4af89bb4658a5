#include "datasets/planning/data_profile.h"

#include "base/text.h"
#include "datasets/percentile.h"
#include "datasets/raw/raw_dataset.h"
#include "formats/json_fields.h"

namespace augscope {
namespace {

/// The factors by which the planned median may lie outside the interquartile range of the cases.
constexpr double kSpacingTolerance = 1.25;
constexpr double kExtentTolerance = 1.5;
/// The tolerated shift of a CT channel's foreground mean, in planned standard deviations.
constexpr double kMeanTolerance = 0.5;
/// The tolerated ratio of a CT channel's foreground standard deviations.
constexpr double kDeviationTolerance = 2;

constexpr const char* kIntensityKey = "foreground_intensity_properties_per_channel";

constexpr std::tuple kProfileFields{std::pair{"channel_names", &DataProfile::channel_names},
                                    std::pair{"reader", &DataProfile::requested_reader_name},
                                    std::pair{"spacing", &DataProfile::median_spacing},
                                    std::pair{"extent", &DataProfile::median_extent},
                                    std::pair{"intensities", &DataProfile::intensity_statistics},
                                    std::pair{"orientations", &DataProfile::orientation_codes}};

enum class CaseMeasure : std::uint8_t { Spacing, Extent };

std::vector<double> compute_measure_percentiles(const Json& fingerprint_json, CaseMeasure measure, double percent) {
  std::vector<double> percentiles;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<double> values;
    for (const Json& spacing : fingerprint_json.at("spacings")) {
      const double voxel_count = fingerprint_json.at("shapes_after_crop").at(values.size()).at(axis);
      values.push_back(spacing.at(axis).get<double>() * (measure == CaseMeasure::Extent ? voxel_count : 1));
    }
    percentiles.push_back(compute_percentile(values, percent));
  }
  return percentiles;
}

}  // namespace

std::vector<std::string> list_orientation_codes(const Json& fingerprint_json) {
  std::vector<std::string> codes;
  const Json orientation_counts = fingerprint_json.value("orientations", Json::object());
  for (const auto& [code, case_count] : orientation_counts.items()) {
    if (code != "unknown") codes.push_back(code);
  }
  return codes;
}

DataProfile DataProfile::from_fingerprint(const Json& fingerprint_json, const Json& dataset_json) {
  return {parse_channel_names(dataset_json),
          get_requested_reader_name(dataset_json),
          compute_measure_percentiles(fingerprint_json, CaseMeasure::Spacing, 50),
          compute_measure_percentiles(fingerprint_json, CaseMeasure::Extent, 50),
          fingerprint_json.at(kIntensityKey),
          list_orientation_codes(fingerprint_json)};
}

DataProfile DataProfile::from_plans(const Plans& plans) {
  DataProfile profile{.intensity_statistics = plans.document.value(kIntensityKey, Json())};
  const Json spacing = plans.document.value("original_median_spacing_after_transp", Json());
  const Json shape = plans.document.value("original_median_shape_after_transp", Json());
  if (spacing.size() != 3 || shape.size() != 3) return profile;
  profile.median_spacing = profile.median_extent = std::vector<double>(3);
  for (int axis = 0; axis < 3; ++axis) {
    profile.median_spacing[plans.transpose_forward[axis]] = spacing.at(axis);
    profile.median_extent[plans.transpose_forward[axis]] =
        spacing.at(axis).get<double>() * shape.at(axis).get<double>();
  }
  return profile;
}

DataProfile DataProfile::from_json(const Json& json) {
  DataProfile profile;
  read_json_fields(json, profile, kProfileFields);
  return profile;
}

Json DataProfile::to_json() const {
  Json json;
  write_json_fields(json, *this, kProfileFields);
  return json;
}

std::vector<std::string> DataProfile::describe_setting_changes(const Plans& plans, const Json& dataset_json) const {
  std::vector<std::string> messages;
  if (channel_names.empty()) return messages;
  if (const std::vector<std::string> current_names = parse_channel_names(dataset_json);
      !std::ranges::equal(channel_names, current_names, {}, ChannelNormalization::get_scheme_for_channel,
                          ChannelNormalization::get_scheme_for_channel))
    messages.push_back(fmt::format("the channels, which select the normalization, were {} and are now {}",
                                   join_truncated(channel_names), join_truncated(current_names)));
  if (const std::string reader_name = get_requested_reader_name(dataset_json);
      reader_name != requested_reader_name && reader_name != plans.reader_name &&
      (!reader_name.empty() || !plans.should_reorient()))
    messages.push_back(fmt::format("overwrite_image_reader_writer was {} and is now {}",
                                   quote_text(requested_reader_name), quote_text(reader_name)));
  return messages;
}

std::vector<std::string> DataProfile::describe_data_changes(const Plans& plans, const Json& fingerprint_json) const {
  std::vector<std::string> messages;
  const auto compare_measure = [&](const char* measure_name, CaseMeasure measure,
                                   const std::vector<double>& planned_median, double tolerance) {
    const std::vector<double> lower_quartile = compute_measure_percentiles(fingerprint_json, measure, 25);
    const std::vector<double> upper_quartile = compute_measure_percentiles(fingerprint_json, measure, 75);
    for (std::size_t axis = 0; axis < std::min<std::size_t>(planned_median.size(), 3); ++axis) {
      if (planned_median[axis] >= lower_quartile[axis] / tolerance &&
          planned_median[axis] <= upper_quartile[axis] * tolerance)
        continue;
      messages.push_back(fmt::format("the median {} was {} mm and is now {} mm", measure_name,
                                     join(planned_median, " x "),
                                     join(compute_measure_percentiles(fingerprint_json, measure, 50), " x ")));
      return;
    }
  };
  compare_measure("spacing", CaseMeasure::Spacing, median_spacing, kSpacingTolerance);
  compare_measure("field of view", CaseMeasure::Extent, median_extent, kExtentTolerance);

  const Json& current_statistics = fingerprint_json.at(kIntensityKey);
  for (std::size_t channel = 0; channel < plans.channel_normalizations.size(); ++channel) {
    const std::string key = fmt::format("{}", channel);
    if (plans.channel_normalizations[channel].scheme != ChannelNormalization::Scheme::Ct ||
        !intensity_statistics.contains(key) || !current_statistics.contains(key))
      continue;
    const double planned_mean = intensity_statistics[key].at("mean");
    const double planned_deviation = intensity_statistics[key].at("std");
    const double mean = current_statistics[key].at("mean");
    const double deviation = current_statistics[key].at("std");
    if (std::abs(mean - planned_mean) > kMeanTolerance * planned_deviation ||
        std::max(deviation, planned_deviation) > kDeviationTolerance * std::min(deviation, planned_deviation))
      messages.push_back(fmt::format(
          "the foreground intensities of CT channel {} had mean {} and standard deviation {}, and now have {} and {}",
          channel, format_number(planned_mean), format_number(planned_deviation), format_number(mean),
          format_number(deviation)));
  }

  const std::vector<std::string> current_codes = list_orientation_codes(fingerprint_json);
  const auto is_planned_code = [&](const std::string& code) { return std::ranges::count(orientation_codes, code) > 0; };
  if (!plans.should_reorient() &&
      (orientation_codes.empty() ? current_codes.size() > 1 : !std::ranges::all_of(current_codes, is_planned_code)))
    messages.push_back(fmt::format(
        "the files have the orientations {}{}, and the reader {} does not reorient them", join(current_codes),
        orientation_codes.empty() ? "" : " instead of " + join(orientation_codes), plans.reader_name));
  return messages;
}

}  // namespace augscope
