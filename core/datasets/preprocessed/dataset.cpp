#include "datasets/preprocessed/dataset.h"

#include "base/text.h"
#include "datasets/preprocessed/cache_record.h"
#include "datasets/preprocessed/dataset_splits.h"
#include "formats/json_file.h"

namespace augscope {

Dataset Dataset::open(const Path& directory, const PlansSelection& plans_selection) {
  Json dataset_json = read_json(directory / "dataset.json");
  const Path plans_path = directory / (plans_selection.plans_name + ".json");
  return from_metadata(plans_path, std::move(dataset_json),
                       Plans::read(plans_path, plans_selection.configuration_name));
}

Dataset Dataset::from_metadata(const Path& plans_path, Json dataset_json, Plans plans) {
  const Path directory = plans_path.parent_path();
  Dataset dataset{.directory = directory,
                  .dataset_json = std::move(dataset_json),
                  .plans = std::move(plans),
                  .plans_path = plans_path};
  dataset.name = make_dataset_name(Path(dataset.plans.document.value("dataset_name", "")).filename());
  with_json_error_context(directory / "dataset.json", [&] {
    dataset.label_scheme = LabelScheme::from_json(dataset.dataset_json);
    if (const std::size_t channel_count = parse_channel_names(dataset.dataset_json).size();
        channel_count != dataset.plans.channel_normalizations.size())
      throw InputError(
          fmt::format("channel_names has {} channels, but {} expects {}. Remove the plans file to regenerate the plans",
                      channel_count, plans_path.string(), dataset.plans.channel_normalizations.size()));
  });
  dataset.case_ids = StoredCase::list_case_ids(dataset.get_array_directory());
  return dataset;
}

Json Dataset::get_preprocessing_config() const {
  Json structure_keys = Json::array();
  for (const LabelScheme::Structure& structure : label_scheme.structures)
    structure_keys.push_back(structure.format_key());
  return {{"plans", plans.get_preprocessing_settings()},
          {"structures", structure_keys},
          {"ignore", label_scheme.ignore_label.has_value()}};
}

Manifest Dataset::read_manifest() const {
  return {Manifest::get_path(get_array_directory()), get_preprocessing_config()};
}

void Dataset::check_cases_complete() const {
  std::vector<std::string> errors;
  for (const std::string& case_id : case_ids) {
    try {
      with_error_context("case " + case_id, [&] { std::ignore = open_case(case_id); });
    } catch (const Error& error) {
      errors.push_back(fmt::format("{}. Remove the files of this case and preprocess again", error.what()));
    }
  }
  throw_if_errors(get_array_directory(), errors);
  const Manifest manifest = read_manifest();
  const auto throw_stale_error = [this](const char* reason) {
    throw InputError(fmt::format("{}: {}; preprocess the raw dataset again", get_array_directory().string(), reason));
  };
  if (!manifest.is_complete()) throw_stale_error("preprocessing was interrupted or used different plans or labels");
  if (!manifest.exists_on_disk() && !open_case(case_ids.at(0)).matches_plans_spacing(plans))
    throw_stale_error("the array shapes do not match the spacing in the plans");
}

Split Dataset::load_split(const std::string& fold_name) const { return DatasetSplits(*this).load_split(fold_name); }

void Dataset::register_run(const Path& run_directory) const {
  CacheRecord(directory).register_run(plans_path.stem(), run_directory);
}

}  // namespace augscope
