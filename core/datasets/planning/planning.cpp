#include "datasets/planning/planning.h"

#include "base/text.h"
#include "datasets/planning/planner.h"
#include "formats/json_file.h"
#include "image/image_reader.h"

namespace augscope {

Json make_dataset_json(const RawDataset& raw_dataset, const DatasetFingerprint& dataset_fingerprint) {
  Json dataset_json = raw_dataset.dataset_json;
  if (!raw_dataset.is_data_list()) return dataset_json;
  for (int channel = 0; channel < dataset_fingerprint.channel_count; ++channel)
    dataset_json["channel_names"][fmt::format("{}", channel)] = raw_dataset.dataset_json["contrast"];
  dataset_json["labels"] = LabelScheme::make_numbered_labels(dataset_fingerprint.max_label);
  return dataset_json;
}

std::string select_reader_name(const Json& dataset_json) {
  const std::string reader_name = get_requested_reader_name(dataset_json);
  return reader_name.empty() ? "SimpleITKIOWithReorient" : reader_name;
}

PlanningResult PlanningResult::from_raw_dataset(const RawDataset& raw_dataset, const PlansSelection& plans_selection,
                                                DatasetFingerprint::Options options) {
  options.should_compute_fingerprint = true;
  options.reader_name = select_reader_name(raw_dataset.dataset_json);
  std::ignore = with_error_context(raw_dataset.source_path / "dataset.json",
                                   [&] { return ImageReader::from_name(options.reader_name); });
  DatasetFingerprint dataset_fingerprint = DatasetFingerprint::from_cases(raw_dataset, raw_dataset.cases, options);
  throw_if_errors(raw_dataset.source_path, dataset_fingerprint.errors);
  return from_fingerprint(raw_dataset, plans_selection, std::move(dataset_fingerprint));
}

PlanningResult PlanningResult::from_fingerprint(const RawDataset& raw_dataset, const PlansSelection& plans_selection,
                                                DatasetFingerprint dataset_fingerprint) {
  Plans plans = with_json_error_context(raw_dataset.source_path, [&] {
    return Plans::from_json(
        make_plans(plans_selection.plans_name, raw_dataset.name, make_dataset_json(raw_dataset, dataset_fingerprint),
                   dataset_fingerprint.fingerprint_json, select_reader_name(raw_dataset.dataset_json)),
        plans_selection.configuration_name);
  });
  return {std::move(dataset_fingerprint), std::move(plans)};
}

}  // namespace augscope
