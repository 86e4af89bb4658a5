#include "ui/training/models/training_plans.h"

#include "base/text.h"
#include "datasets/preprocessed/dataset_preparation.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

/// Returns whether the file at `path` exists and equals `document`, regardless of the key order.
bool has_json_content(const Path& path, const Json& document) {
  return exists(path) && nlohmann::json(read_json(path)) == nlohmann::json(document);
}

/// Returns the directory of `active_plans` if it is a preprocessed directory of the dataset `dataset_name`, and
/// otherwise the default of `augscope train`.
Path select_preprocessed_directory(const TrainOptions& options, const std::string& dataset_name,
                                   const ActivePlans& active_plans) {
  const Path directory = active_plans.path.parent_path();
  const bool is_dataset_directory = !directory.empty() && is_preprocessed(directory) &&
                                    active_plans.plans.document.value("dataset_name", "") == dataset_name &&
                                    (directory.filename() == dataset_name || exists(directory / "gt_segmentations"));
  return is_dataset_directory ? directory : absolute(Path(options.output_directory)) / dataset_name / "preprocessed";
}

/// Names the plans in `document` and their array directories after their content, and returns the name.
std::string rename_plans(Json& document) {
  std::string plans_name = "previewPlans_" + compute_sha256(dump_json(document)).substr(0, 8);
  document["plans_name"] = plans_name;
  for (const auto& [configuration_name, configuration] : document["configurations"].items()) {
    if (configuration.contains("data_identifier"))
      configuration["data_identifier"] = fmt::format("{}_{}", plans_name, configuration_name);
  }
  return plans_name;
}

}  // namespace

TrainingRequest TrainingRequest::from_plans(TrainOptions options, const ActivePlans& active_plans) {
  const Plans& plans = active_plans.plans;
  Json document = plans.document;
  Path directory = options.dataset_source;
  const bool is_preprocessed_source = is_preprocessed(directory);
  if (!is_preprocessed_source) {
    const std::string dataset_name = resolve_dataset_name(options.dataset_source, {});
    directory = select_preprocessed_directory(options, dataset_name, active_plans);
    document["dataset_name"] = dataset_name;
    options.preprocessed_directory = directory;
  }
  const auto get_plans_path = [&](const std::string& plans_name) { return directory / (plans_name + ".json"); };
  for (const std::string& plans_name : {active_plans.path.stem().string(), plans.name}) {
    options.plans_selection = {plans_name, plans.configuration_name};
    if (has_json_content(get_plans_path(plans_name), document)) return {options};
  }
  if (is_preprocessed_source)
    throw InputError(fmt::format("{} was not preprocessed with the plans of the preview: select the raw dataset",
                                 directory.string()));
  // Plans that were computed in memory keep their name if it is unused, so that other runs share their arrays.
  if (!active_plans.path.empty() || exists(get_plans_path(plans.name)))
    options.plans_selection.plans_name = rename_plans(document);
  const Path copy_path = get_plans_path(options.plans_selection.plans_name);
  // Unless the directory has a dataset.json, --preprocessed would append the dataset name to it.
  if (!is_preprocessed(directory)) options.preprocessed_directory.clear();
  return {options, has_json_content(copy_path, document) ? Path() : copy_path, document};
}

void TrainingRequest::write_plans_copy() const {
  if (plans_copy_path.empty() || has_json_content(plans_copy_path, plans_document)) return;
  if (exists(plans_copy_path))
    throw InputError(
        fmt::format("{} differs from the plans of the preview: open Train › New run again", plans_copy_path.string()));
  create_directory_tree(plans_copy_path.parent_path());
  write_json(plans_copy_path, plans_document);
}

}  // namespace augscope
