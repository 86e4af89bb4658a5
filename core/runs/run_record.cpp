#include "runs/run_record.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/json_fields.h"
#include "formats/json_file.h"

namespace augscope {

constexpr std::tuple kRunSegmentFields{
    std::pair{"step", &RunSegment::first_step}, std::pair{"device", &RunSegment::device_name},
    std::pair{"precision", &RunSegment::precision_name}, std::pair{"ranks", &RunSegment::world_size},
    std::pair{"deterministic", &RunSegment::deterministic}};

void to_json(Json& json, const RunSegment& segment) { write_json_fields(json, segment, kRunSegmentFields); }
void from_json(const Json& json, RunSegment& segment) { read_json_fields(json, segment, kRunSegmentFields); }

namespace {

/// The keys of run.json in file order.
constexpr auto kRunRecordFields = std::to_array<std::pair<const char*, RunRecord::Field>>(
    {{"version", &RunRecord::version},
     {"settings", &RunRecord::settings},
     {"config", &RunRecord::config_source},
     {"config_folder", &RunRecord::config_directory},
     {"config_hash", &RunRecord::config_hash},
     {"dataset", &RunRecord::dataset_source},
     {"preprocessed", &RunRecord::preprocessed_directory},
     {"plans", &RunRecord::plans_name},
     {"configuration", &RunRecord::configuration_name},
     {"training_data", &RunRecord::training_data_digest},
     {"training_cases", &RunRecord::training_case_ids},
     {"training_images", &RunRecord::training_image_checksums},
     {"tag", &RunRecord::tag},
     {"device", &RunRecord::device_name},
     {"precision", &RunRecord::precision_name},
     {"ranks", &RunRecord::world_size},
     {"host", &RunRecord::host_name},
     {"pid", &RunRecord::pid},
     {"validation_cases", &RunRecord::validation_case_ids},
     {"dataset_digest", &RunRecord::dataset_digest},
     {"training_voxel_digests", &RunRecord::training_voxel_digests},
     {"bank", &RunRecord::bank_digest},
     {"label_pairs", &RunRecord::label_pairs},
     {"deterministic", &RunRecord::deterministic},
     {"overrides", &RunRecord::dataset_overrides},
     {"history", &RunRecord::segments}});

template <class T>
void write_record_value(Json& json, const char* key, const T& value) {
  json[key] = value;
}

void write_record_value(Json& json, const char* key, const RunSettings& settings) { json[key] = settings.to_json(); }

template <class T>
void write_record_value(Json& json, const char* key, const std::optional<T>& value) {
  if (value) write_record_value(json, key, *value);
}

template <class T>
void read_record_value(const Json& json, T& value) {
  json.get_to(value);
}

void read_record_value(const Json& json, RunSettings& settings) { settings = RunSettings::from_json(json); }

template <class T>
void read_record_value(const Json& json, std::optional<T>& value) {
  read_record_value(json, value.emplace());
}

}  // namespace

std::vector<std::string> RunSegment::describe_changes(const RunSegment& previous_segment) const {
  const Json values = *this;
  const Json previous_values = previous_segment;
  std::vector<std::string> descriptions;
  for (const auto& [key, value] : values.items()) {
    if (key != "step" && value != previous_values[key])
      descriptions.push_back(
          fmt::format("{} was {} and is now {}", key, dump_json(previous_values[key]), dump_json(value)));
  }
  return descriptions;
}

std::vector<std::string> RunRecord::append_segment(const RunSegment& segment,
                                                   const std::optional<RunRecord>& previous_record) {
  segments.emplace();
  if (previous_record) {
    const RunRecord& record = *previous_record;
    segments = record.segments.value_or(std::vector<RunSegment>{
        {0, record.device_name, resolve_precision_name(record.precision_name, record.device_name != "cpu"),
         record.world_size}});
  }
  std::erase_if(*segments, [&](const RunSegment& other) { return other.first_step >= segment.first_step; });
  std::vector<std::string> changes;
  if (!segments->empty()) changes = segment.describe_changes(segments->back());
  if (segments->empty() || !changes.empty()) segments->push_back(segment);
  return changes;
}

Json RunRecord::to_json() const {
  Json json = Json::object();
  for (const auto& [key, field] : kRunRecordFields)
    std::visit([&](auto member) { write_record_value(json, key, this->*member); }, field);
  return json;
}

RunRecord RunRecord::from_json(const Json& json, const std::vector<Field>& required_fields) {
  if (!json.is_object()) throw InputError(fmt::format("expected a JSON object, got {}", json.type_name()));
  RunRecord record;
  for (const auto& [key, field] : kRunRecordFields) {
    if (json.contains(key)) {
      with_json_error_context(
          key, [&] { std::visit([&](auto member) { read_record_value(json[key], record.*member); }, field); });
    } else if (std::ranges::find(required_fields, field) != required_fields.end()) {
      throw InputError(fmt::format("required key \"{}\" is missing", key));
    }
  }
  return record;
}

}  // namespace augscope
