#include "runs/run_directory.h"

#include <cctype>
#include <cmath>
#include <regex>

#include "base/limits.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

constexpr const char* kConfigFileStem = "transform_params_used_for_training";

/// Returns true if another process is training in `run_directory`.
bool is_run_active(const RunDirectory& run_directory) {
  if (!exists(run_directory.get_lock_path())) return false;
  try {
    const FileLock lock(run_directory.get_lock_path(), [] { throw InputError("locked"); }, FileLock::Mode::Shared);
    return false;
  } catch (const InputError&) {
    return true;
  }
}

}  // namespace

RunDirectory RunDirectory::from_run_options(const Path& results_directory, const std::string& dataset_name,
                                            const PlansSelection& plans_selection, const Config& config,
                                            const std::string& tag, const std::string& fold) {
  const std::string trainer_name = fmt::format("{}{}{}-c-{}", kTrainerName, tag.empty() ? "" : "-", tag, config.hash);
  return {results_directory / dataset_name /
          fmt::format("{}__{}__{}", trainer_name, plans_selection.plans_name, plans_selection.configuration_name) /
          ("fold_" + fold)};
}

bool RunDirectory::is_valid_tag(const std::string& tag) {
  return tag.find('/') == std::string::npos && tag.find("__") == std::string::npos;
}

std::optional<Path> RunDirectory::find_resume_checkpoint() const {
  for (const char* checkpoint_name : {"final", "latest", "best"}) {
    if (exists(get_checkpoint_path(checkpoint_name))) return get_checkpoint_path(checkpoint_name);
  }
  return std::nullopt;
}

void RunDirectory::check_no_checkpoint() const {
  if (find_resume_checkpoint())
    throw InputError(fmt::format(
        "{} already contains a checkpoint. Continue with --resume, or use --tag to train in a separate directory",
        path.string()));
}

bool RunDirectory::has_stale_best_checkpoint() const {
  if (!exists(get_checkpoint_path("best")) || find_resume_checkpoint() == get_checkpoint_path("best")) return false;
  const std::optional<RunRecord> record = find_record();
  return record && record->settings && record->settings->validation_step_count == 0;
}

std::optional<std::string> RunDirectory::find_default_checkpoint_name() const {
  for (const std::string_view checkpoint_name : {"final", "best", "latest"}) {
    if (exists(get_checkpoint_path(std::string(checkpoint_name))) &&
        (checkpoint_name != "best" || !has_stale_best_checkpoint()))
      return std::string(checkpoint_name);
  }
  return std::nullopt;
}

std::vector<RunDirectory> RunDirectory::list_runs_with_other_configs() const {
  const std::regex hash_regex("-c-[0-9a-f]{8}__");
  const auto remove_hash = [&](const std::string& name) { return std::regex_replace(name, hash_regex, "/"); };
  const std::string model_name = get_model_directory().filename();
  const Path dataset_directory = get_model_directory().parent_path();
  std::vector<RunDirectory> runs;
  for (const std::string& other_model_name : list_directory(dataset_directory)) {
    const RunDirectory run{dataset_directory / other_model_name / path.filename()};
    if (other_model_name != model_name && remove_hash(other_model_name) == remove_hash(model_name) &&
        run.find_resume_checkpoint())
      runs.push_back(run);
  }
  std::ranges::sort(runs, std::greater(),
                    [](const RunDirectory& run) { return last_write_time(*run.find_resume_checkpoint()); });
  return runs;
}

bool RunDirectory::has_run_record() const {
  std::error_code ignored_error;
  return exists(get_record_path(), ignored_error);
}

RunRecord RunDirectory::read_record(const std::vector<RunRecord::Field>& required_fields) const {
  const Json json = read_json(get_record_path());
  return with_error_context(get_record_path(), [&] { return RunRecord::from_json(json, required_fields); });
}

std::optional<RunRecord> RunDirectory::find_record(const std::vector<RunRecord::Field>& required_fields) const {
  return exists(get_record_path()) ? std::optional(read_record(required_fields)) : std::nullopt;
}

void RunDirectory::write_record(const RunRecord& record) const { write_json(get_record_path(), record.to_json()); }

void RunDirectory::check_model_metadata(const Dataset& dataset) const {
  const Path model_directory = get_model_directory();
  const auto is_trained_fold = [&](const std::string& entry_name) {
    const RunDirectory run{model_directory / entry_name};
    return entry_name.starts_with("fold_") &&
           (run.find_resume_checkpoint() || (run.path != path && run.has_run_record() && is_run_active(run)));
  };
  if (!exists(model_directory / "plans.json") || !exists(model_directory / "dataset.json") ||
      std::ranges::none_of(list_directory(model_directory), is_trained_fold))
    return;
  const Json model_digests = with_json_error_context(model_directory, [&] {
    return compute_model_digests(Plans::read(model_directory / "plans.json", dataset.plans.configuration_name),
                                 read_json(model_directory / "dataset.json"));
  });
  const Json dataset_digests = compute_model_digests(dataset.plans, dataset.dataset_json);
  for (const auto& [description, digest] : model_digests.items()) {
    if (digest == dataset_digests[description]) continue;
    const std::string content_name = description.substr(std::string_view("the ").size());
    throw InputError(
        fmt::format("{} belongs to a trained model with different {} than {}. Restore the {}, or use --tag to train in "
                    "a separate directory",
                    (model_directory / (content_name == "plans" ? "plans.json" : "dataset.json")).string(),
                    content_name, dataset.directory.string(), content_name));
  }
}

void RunDirectory::write_model_metadata(const Dataset& dataset) const {
  write_json(get_model_directory() / "plans.json", dataset.plans.document);
  write_json(get_model_directory() / "dataset.json", dataset.dataset_json);
  if (const Path fingerprint_path = dataset.directory / "dataset_fingerprint.json"; exists(fingerprint_path))
    write_file(get_model_directory() / fingerprint_path.filename(), {MappedFile(fingerprint_path).get_bytes()});
}

std::string RunDirectory::save_config(const ConfigText& config_text, const Config& config) const {
  write_json(path / "transform_params_with_defaults.json", config.resolved_values);
  const Path primary_path = path / fmt::format("{}.json", kConfigFileStem);
  Path copy_path = primary_path;
  for (int suffix_number = 1; exists(copy_path) && !file_content_equals(copy_path, config_text.text); ++suffix_number)
    copy_path = path / fmt::format("{}_{}.json", kConfigFileStem, suffix_number);
  write_file(copy_path, {config_text.text});
  return copy_path == primary_path
             ? ""
             : fmt::format("{} has different content and was not overwritten. This config was saved as {}",
                           primary_path.string(), copy_path.string());
}

ConfigText RunDirectory::read_config() const {
  const Path copy_path = path / fmt::format("{}.json", kConfigFileStem);
  std::string text = read_file(copy_path, limits::kMaxConfigBytes);
  const std::optional<RunRecord> record = find_record({&RunRecord::config_directory});
  return {copy_path, std::move(text), record ? record->config_directory : path.string()};
}

void RunDirectory::check_bank_unchanged(const Config& config) const {
  const std::optional<RunRecord> record = find_record();
  if (record && record->bank_digest && record->bank_digest != config.bank_digest)
    throw InputError(
        fmt::format("the domain transfer bank has changed since the run in {} started. Restore the bank that the run "
                    "was trained with",
                    path.string()));
}

std::shared_ptr<const Config> RunDirectory::load_trained_config() const {
  const auto config = std::make_shared<Config>(*load_config(read_config()));
  check_bank_unchanged(*config);
  config->pipeline.label_pairs = read_record().label_pairs.value_or(LabelPairs());
  return config;
}

ConfigText RunDirectory::find_config(const std::string& path_or_preset) {
  const Path config_path = path_or_preset;
  return config_path.filename() == fmt::format("{}.json", kConfigFileStem)
             ? RunDirectory{config_path.parent_path()}.read_config()
             : ConfigText::find(path_or_preset);
}

void RunDirectory::truncate_logs(const TrainingHistory& history) const {
  if (exists(get_step_log_path())) {
    const MappedFile file(get_step_log_path());
    std::size_t end_offset = 0;
    for (std::uint64_t line_index = 0;
         line_index < history.next_step && file.get_bytes().find('\n', end_offset) != std::string_view::npos;
         ++line_index)
      end_offset = file.get_bytes().find('\n', end_offset) + 1;
    resize_file(get_step_log_path(), end_offset);
  }
  write_epoch_log(history);
}

void RunDirectory::write_epoch_log(const TrainingHistory& history) const {
  std::string log_text;
  for (std::size_t epoch_index = 0; epoch_index < history.epochs.size(); ++epoch_index)
    log_text += dump_json(history.epochs[epoch_index].to_json(epoch_index)) + "\n";
  write_file(get_epoch_log_path(), {log_text});
  write_file(path / "progress.svg", {to_svg(make_progress_charts(history.epochs))});
}

Json compute_model_digests(const Plans& plans, const Json& dataset_json) {
  // Unlike Json, nlohmann::json sorts its keys.
  const auto compute_digest = [](const Json& value) {
    return compute_sha256(nlohmann::json(value).dump()).substr(0, 16);
  };
  const LabelScheme scheme = LabelScheme::from_json(dataset_json);
  Json labels = Json::array({scheme.region_output_labels, scheme.ignore_label.value_or(-1)});
  for (const LabelScheme::Structure& structure : scheme.structures)
    labels.push_back(Json::array({structure.name, structure.label_values}));
  return {
      {"the plans", compute_digest(Json::array({plans.get_preprocessing_settings(), plans.resolved_configuration}))},
      {"the labels", compute_digest(labels)},
      {"the channel names", compute_digest(parse_channel_names(dataset_json))}};
}

std::vector<Chart> make_progress_charts(const std::vector<EpochMetrics>& epochs) {
  const auto make_series = [&](const char* series_name, const auto& projection) {
    Series series{series_name, {}};
    for (const EpochMetrics& epoch : epochs)
      series.points.emplace_back(series.points.size(), std::invoke(projection, epoch));
    return series;
  };
  const auto make_term_series = [&](const std::string& term_name) {
    return make_series("training",
                       [&](const EpochMetrics& epoch) { return find_loss_term_value(epoch.loss_terms, term_name); });
  };
  std::vector<Chart> charts{
      {"Supervised loss",
       "epoch",
       {make_term_series(kSupervisedTermName), make_series("validation", &EpochMetrics::validation_loss)}},
      {"Dice on validation patches",
       "epoch",
       {make_series("mean", &EpochMetrics::mean_dice), make_series("moving average", &EpochMetrics::ema_dice)}},
      {"Learning rate", "epoch", {make_series("", &EpochMetrics::learning_rate)}}};
  if (epochs.empty()) return charts;
  for (const LossTermValue& term : epochs.back().loss_terms) {
    const Series series = make_term_series(term.name);
    const auto has_value = [](const auto& point) { return !std::isnan(point.second); };
    if (term.name == kSupervisedTermName || std::ranges::none_of(series.points, has_value)) continue;
    std::string title = term.name + " term";
    title[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(title[0])));
    charts.push_back({title, "epoch", {series}});
  }
  return charts;
}

}  // namespace augscope
