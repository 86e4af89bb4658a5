#include "inference/model_directory.h"

#include <regex>

#include "base/text.h"
#include "formats/json_file.h"
#include "formats/torch_file.h"
#include "runs/run_directory.h"

namespace augscope {
namespace {

/// Maps the description of a training setting, such as "batch size", to its serialized value.
using FoldProperties = std::map<std::string, std::string>;

/// Returns the model directory and the requested folds of `options`. The folds are empty if none is requested.
FoldSelection find_requested_folds(const ModelOptions& options) {
  FoldSelection selection{options.directory, {}, {}};
  for (const std::string& fold : options.folds) {
    if (std::ranges::count(selection.folds, fold) == 0) selection.folds.push_back(fold);
  }
  if (const Path canonical_directory = weakly_canonical(options.directory);
      canonical_directory.filename().string().starts_with("fold_") &&
      exists(canonical_directory.parent_path() / "plans.json")) {
    selection.model_directory = canonical_directory.parent_path();
    if (selection.folds.empty()) selection.folds = {canonical_directory.filename().string().substr(5)};
  }
  if (!exists(selection.model_directory / "plans.json"))
    throw InputError(
        fmt::format("{}: not a model directory: plans.json is missing", selection.model_directory.string()));
  return selection;
}

/// Returns the folds in `model_directory` that have the checkpoint `checkpoint_name` or, if it is empty, any
/// checkpoint.
std::vector<std::string> list_trained_folds(const Path& model_directory, const std::string& checkpoint_name) {
  std::vector<std::string> folds;
  for (const std::string& entry_name : list_directory(model_directory)) {
    const RunDirectory run_directory{model_directory / entry_name};
    if (std::regex_match(entry_name, std::regex("fold_([0-9]+|all)")) &&
        (checkpoint_name.empty() ? run_directory.find_resume_checkpoint().has_value()
                                 : exists(run_directory.get_checkpoint_path(checkpoint_name))))
      folds.push_back(entry_name.substr(5));
  }
  return folds;
}

/// Returns the settings that the folds of one ensemble share. The seed and the number of validation steps may differ.
FoldProperties read_fold_properties(const RunDirectory& run_directory) {
  // The unordered JSON type makes the text independent of the key order.
  const auto serialize_value = [](const Json& value) { return dump_json(Json(nlohmann::json(value))); };
  const Path checkpoint_path = *run_directory.find_resume_checkpoint();
  const TorchFile checkpoint_file(checkpoint_path);
  FoldProperties properties = with_json_error_context(checkpoint_path, [&] {
    const Json init_arguments = checkpoint_file.get_field("init_args");
    const Json plans = init_arguments.value("plans", Json::object());
    const Json dataset_json = init_arguments.value("dataset_json", Json::object());
    Json plans_values = Json::array();
    for (const char* key :
         {"configurations", "transpose_forward", "image_reader_writer", "foreground_intensity_properties_per_channel"})
      plans_values.push_back(plans.value(key, Json()));
    return FoldProperties{{"number of trained epochs", serialize_value(checkpoint_file.get_field("current_epoch"))},
                          {"trainer", serialize_value(checkpoint_file.get_field("trainer_name"))},
                          {"plans", serialize_value(plans_values)},
                          {"labels", serialize_value(dataset_json.value("labels", Json()))},
                          {"number of cases", serialize_value(dataset_json.value("numTraining", Json()))}};
  });
  const RunRecord record = run_directory.find_record().value_or(RunRecord{});
  if (record.settings) {
    properties["number of epochs"] = std::to_string(record.settings->epoch_count);
    properties["steps per epoch"] = std::to_string(record.settings->steps_per_epoch);
    properties["batch size"] = std::to_string(record.settings->batch_size);
  }
  properties["config"] = record.config_hash;
  properties["bank"] = record.bank_digest.value_or("");
  properties["data"] = record.dataset_digest.value_or("");
  if (record.training_case_ids && record.training_case_ids->size() == record.training_image_checksums.size()) {
    for (std::size_t case_index = 0; const std::string& case_id : *record.training_case_ids)
      properties["image of case " + case_id] = record.training_image_checksums[case_index++];
  }
  std::erase_if(properties, [](const auto& property) { return property.second.empty(); });
  return properties;
}

/// Returns the reason why `folds` are not one ensemble, or an empty string if they are.
std::string describe_fold_conflict(const Path& model_directory, const std::vector<std::string>& folds) {
  if (folds.size() < 2) return {};
  if (std::ranges::count(folds, "all") > 0) return "fold all is a separate model from the numbered folds";
  std::map<std::string, std::pair<std::string, std::string>> first_fold_and_value_by_property;
  for (const std::string& fold : folds) {
    for (const auto& [property_name, value] : read_fold_properties({model_directory / ("fold_" + fold)})) {
      const auto& [first_fold, first_value] =
          first_fold_and_value_by_property.try_emplace(property_name, fold, value).first->second;
      if (value != first_value) return fmt::format("folds {} and {} differ in the {}", first_fold, fold, property_name);
    }
  }
  return {};
}

void check_checkpoint_usable(const RunDirectory& run_directory, const std::string& checkpoint_name) {
  const Path checkpoint_path = run_directory.get_checkpoint_path(checkpoint_name);
  const bool is_stale = checkpoint_name == "best" && run_directory.has_stale_best_checkpoint();
  if (exists(checkpoint_path) && !is_stale) return;
  const std::optional<std::string> default_name = run_directory.find_default_checkpoint_name();
  throw InputError(
      fmt::format("{}: {}{}", checkpoint_path.string(),
                  is_stale ? "the run had no validation steps, so this checkpoint has the weights of its first epoch"
                  : checkpoint_name == "final" && default_name ? "the file is missing, because the run is not finished"
                                                               : "No such file or directory",
                  default_name ? ". Use --checkpoint " + *default_name : ""));
}

}  // namespace

FoldSelection FoldSelection::from_options(const ModelOptions& options) {
  FoldSelection selection = find_requested_folds(options);
  const Path& directory = selection.model_directory;
  if (selection.folds.empty()) {
    const std::vector<std::string> started_folds = list_trained_folds(directory, "");
    if (started_folds.empty()) throw InputError(fmt::format("{}: no fold has a checkpoint", directory.string()));
    selection.folds = list_trained_folds(directory, options.checkpoint_name);
    // If no fold has the checkpoint, check_checkpoint_usable() names the alternative.
    if (selection.folds.empty()) selection.folds = {started_folds[0]};
    if (const std::string conflict = describe_fold_conflict(directory, selection.folds); !conflict.empty())
      throw InputError(fmt::format("{}: the folds {} are not one ensemble: {}. Select one or several with --fold",
                                   directory.string(), join(selection.folds), conflict));
    for (const std::string& fold : started_folds) {
      if (std::ranges::count(selection.folds, fold) == 0)
        selection.warnings.push_back(
            fmt::format("fold {} has no checkpoint_{}.pth and is not used", fold, options.checkpoint_name));
    }
  }
  for (const std::string& fold : selection.folds)
    check_checkpoint_usable({directory / ("fold_" + fold)}, options.checkpoint_name);
  return selection;
}

std::vector<std::string> list_fold_choices(const ModelOptions& options) {
  const FoldSelection selection = find_requested_folds(options);
  if (!selection.folds.empty()) return {};
  std::vector<std::string> folds = list_trained_folds(selection.model_directory, options.checkpoint_name);
  if (describe_fold_conflict(selection.model_directory, folds).empty()) folds.clear();
  return folds;
}

}  // namespace augscope
