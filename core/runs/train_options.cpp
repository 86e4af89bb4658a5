#include "runs/train_options.h"

#include "base/text.h"
#include "pipeline/presets.h"

namespace augscope {
namespace {

/// Returns the value of each option, keyed by the option's name without the leading dashes.
Json collect_option_values(const TrainOptions& options) {
  Json values{{"config", options.config_source},
              {"out", options.output_directory},
              {"preprocessed", options.preprocessed_directory},
              {"plans", options.plans_selection.plans_name},
              {"configuration", options.plans_selection.configuration_name}};
  values.update(options.settings.to_json());
  values.update({{"tag", options.tag},
                 {"device", options.device_name},
                 {"precision", options.precision_name},
                 {"threads", options.thread_count},
                 {"workers", options.worker_count},
                 {"save-every", options.save_interval_seconds},
                 {"timeout", options.timeout_seconds},
                 {"deterministic", options.deterministic},
                 {"skip-validation", options.skip_validation},
                 {"resume", options.resume}});
  for (const DatasetOverrideFlag& flag : kDatasetOverrideFlags)
    values[flag.name] = options.dataset_overrides.*flag.member;
  return values;
}

}  // namespace

TrainOptions TrainOptions::from_run(const RunDirectory& run_directory) {
  const RunRecord record = run_directory.read_record(
      {&RunRecord::dataset_source, &RunRecord::config_source, &RunRecord::preprocessed_directory, &RunRecord::tag,
       &RunRecord::plans_name, &RunRecord::configuration_name, &RunRecord::settings, &RunRecord::device_name,
       &RunRecord::precision_name});
  const ConfigText saved_config = run_directory.read_config();
  const bool is_config_unchanged =
      (get_presets().contains(record.config_source) || is_regular_file(Path(record.config_source))) &&
      ConfigText::find(record.config_source).text == saved_config.text;
  DatasetOverrides overrides;
  for (const DatasetOverrideFlag& flag : kDatasetOverrideFlags)
    overrides.*flag.member = record.dataset_overrides && std::ranges::count(*record.dataset_overrides, flag.name) > 0;
  return {.dataset_source = record.dataset_source,
          .config_source = is_config_unchanged ? record.config_source : saved_config.source,
          .output_directory = run_directory.get_results_directory(),
          .preprocessed_directory = record.preprocessed_directory,
          .tag = record.tag,
          .plans_selection = {record.plans_name, record.configuration_name},
          .settings = *record.settings,
          .device_name = record.device_name,
          .precision_name = record.precision_name,
          .resume = true,
          .deterministic = record.deterministic.value_or(false),
          .dataset_overrides = overrides};
}

std::vector<std::string> TrainOptions::to_arguments() const {
  const Json values = collect_option_values(*this);
  const Json default_values = collect_option_values({});
  std::vector<std::string> arguments{"train", dataset_source};
  for (const auto& [option_name, value] : values.items()) {
    if (value == default_values[option_name]) continue;
    arguments.push_back("--" + option_name);
    if (value.is_boolean()) continue;
    const std::string value_text = value.is_string() ? value.get<std::string>() : dump_json(value);
    // As a separate argument, a value that starts with a dash would be parsed as an option.
    if (value_text.starts_with('-')) {
      arguments.back() += "=" + value_text;
    } else {
      arguments.push_back(value_text);
    }
  }
  return arguments;
}

}  // namespace augscope
