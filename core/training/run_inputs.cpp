#include "training/run_inputs.h"

#include <unistd.h>

#include "base/limits.h"
#include "base/text.h"
#include "datasets/sampling/batch_source.h"
#include "formats/json_file.h"
#include "labels/label_pairs.h"
#include "pipeline/presets.h"

namespace augscope {
namespace {

bool is_preset_name(const std::string& config_source) {
  std::error_code ignored_error;
  return get_presets().contains(config_source) && !is_regular_file(Path(config_source), ignored_error);
}

/// Returns the canonical path of `source`, or `source` if it is a name such as "phantom" or a pipe.
std::string resolve_source_path(const std::string& source) {
  std::error_code error_code;
  const Path canonical_path = canonical(Path(source), error_code);
  return error_code ? source : canonical_path.string();
}

/// Returns the most recent run that was started with `config_source` when it had other content, preferring unfinished
/// runs.
std::optional<RunDirectory> find_run_of_other_version(const RunDirectory& run_directory,
                                                      const std::string& config_source) {
  std::optional<RunDirectory> finished_run;
  for (const RunDirectory& run : run_directory.list_runs_with_other_configs()) {
    const std::optional<RunRecord> record = run.find_record();
    if (!record) continue;
    // fe6b0d3 recorded a preset as a path if the working directory had a subdirectory with the preset's name.
    const Path recorded_path = record->config_source;
    if (recorded_path != config_source && !(recorded_path.filename() == config_source && is_directory(recorded_path)))
      continue;
    if (!exists(run.get_checkpoint_path("final"))) return run;
    if (!finished_run) finished_run = run;
  }
  return finished_run;
}

Path get_cache_directory(const TrainOptions& options, const std::string& dataset_name) {
  return options.preprocessed_directory.empty()
             ? Path(options.output_directory) / dataset_name / "preprocessed"
             : get_preprocessed_directory(options.preprocessed_directory, dataset_name);
}

/// Returns the Dataset::name that preprocessing will yield: existing plans may name the dataset differently than its
/// raw directory does.
std::string find_results_dataset_name(const TrainOptions& options) {
  std::string dataset_name = resolve_dataset_name(options.dataset_source, options.plans_selection);
  const Path plans_path = get_cache_directory(options, dataset_name) / (options.plans_selection.plans_name + ".json");
  if (is_preprocessed(options.dataset_source) || !exists(plans_path)) return dataset_name;
  return with_json_error_context(
      plans_path, [&] { return make_dataset_name(Path(read_json(plans_path).value("dataset_name", "")).filename()); });
}

PreprocessOptions make_preprocess_options(const TrainOptions& options, const RunSelection& selection,
                                          const Device& device) {
  PreprocessOptions preprocess_options{
      .source_path = options.dataset_source,
      .get_output_directory =
          [&options](const std::string& dataset_name) { return get_cache_directory(options, dataset_name); },
      .plans_selection = options.plans_selection,
      .thread_count = device.get_thread_count(),
      .overrides = options.dataset_overrides};
  if (const std::optional<RunRecord>& record = selection.resumed_record; record && record->training_case_ids)
    preprocess_options.resumed_run = {selection.run_directory.get_model_directory() / "plans.json",
                                      *record->training_case_ids,
                                      record->validation_case_ids.value_or(std::vector<std::string>())};
  return preprocess_options;
}

Dataset load_locked_dataset(PreprocessOptions preprocess_options, const DistributedEnvironment& environment,
                            RunLog& run_log, std::optional<FileLock>& dataset_lock) {
  // Any rank may preprocess the dataset, so logging is enabled on every rank during preprocessing.
  RunLog rank_log(true);
  RunLog& log = environment.rank == 0 ? run_log : rank_log;
  preprocess_options.log_message = [&](const std::string& line) { log.log_info(line); };
  Dataset dataset = preprocess_options.prepare_dataset();
  const auto log_lock_wait = [&] {
    log.log_info(fmt::format("Waiting for another job to finish preprocessing {}", dataset.directory.string()));
  };
  if (exists(dataset.get_usage_lock_path()))
    dataset_lock.emplace(dataset.get_usage_lock_path(), log_lock_wait, FileLock::Mode::Shared);
  dataset.check_cases_complete();
  return dataset;
}

void check_batch_size(int batch_size, const Plans& plans, const DistributedEnvironment& environment) {
  if (batch_size < environment.world_size)
    throw InputError(
        fmt::format("batch size {} is less than the world size {}. Increase --batch-size or start fewer processes",
                    batch_size, environment.world_size));
  const auto channel_count = static_cast<int>(plans.channel_normalizations.size());
  const int local_batch_size = environment.get_local_batch_size(batch_size);
  if (static_cast<double>(plans.patch_size.size()) * channel_count * local_batch_size > limits::kMaxVoxels)
    throw InputError(fmt::format("{} exceeds the limit of {} values. Reduce --batch-size",
                                 describe_batch(local_batch_size, channel_count, plans.patch_size),
                                 limits::kMaxVoxels));
}

LabelPairs find_config_label_pairs(const Config& config, const LabelScheme& scheme) {
  return config.pipeline.label_pairs.value_or(find_label_pairs(scheme));
}

/// Returns the selected config with explicit label pairs. A resumed run keeps the pairs that it has been trained with,
/// because one network cannot learn both conventions.
std::shared_ptr<const Config> resolve_label_pairs(const RunSelection& selection, const LabelScheme& scheme) {
  const auto config = std::make_shared<Config>(*selection.config);
  config->pipeline.label_pairs = selection.resumed_record ? selection.resumed_record->label_pairs.value_or(LabelPairs())
                                                          : find_config_label_pairs(*config, scheme);
  return config;
}

/// Returns true if the pipeline can flip the left-right axis of a training case.
bool can_flip_training_case(const RunInputs& inputs) {
  const BatchSource source(inputs.dataset, inputs.split.train_ids, inputs.settings.batch_size, &inputs.pipeline);
  const auto transform_indices = std::views::iota(0, static_cast<int>(inputs.pipeline.get_config().transforms.size()));
  return std::ranges::any_of(inputs.split.train_ids, [&](const std::string& case_id) {
    const Anatomy anatomy = source.read_anatomy(case_id);
    return std::ranges::any_of(transform_indices, [&](int transform_index) {
      return inputs.pipeline.can_flip_left_right(transform_index, anatomy);
    });
  });
}

std::vector<std::string> list_override_flags(const DatasetOverrides& overrides) {
  std::vector<std::string> flag_names;
  for (const DatasetOverrideFlag& flag : kDatasetOverrideFlags) {
    if (overrides.*flag.member) flag_names.emplace_back(flag.name);
  }
  return flag_names;
}

std::string get_host_name() {
  std::array<char, 256> host_name{};
  gethostname(host_name.data(), host_name.size() - 1);
  return host_name.data();
}

}  // namespace

RunSelection::RunSelection(const TrainOptions& options, RunLog& log)
    : config_text(RunDirectory::find_config(options.config_source)),
      config(load_config(config_text)),
      config_source(is_preset_name(options.config_source) ? options.config_source
                                                          : resolve_source_path(options.config_source)) {
  dataset_name = find_results_dataset_name(options);
  run_directory = RunDirectory::from_run_options(absolute(Path(options.output_directory)), dataset_name,
                                                 options.plans_selection, *config, options.tag, options.settings.fold);
  // Other content gives another hash and therefore another directory, where --resume would start again at step 0.
  const bool is_new_directory = !run_directory.find_resume_checkpoint() &&
                                !(is_preset_name(options.config_source) && run_directory.has_run_record());
  if (const std::optional<RunDirectory> other_run =
          options.resume && is_new_directory ? find_run_of_other_version(run_directory, config_source) : std::nullopt) {
    if (is_preset_name(options.config_source)) {
      run_directory = *other_run;
      config_text = run_directory.read_config();
      config = load_config(config_text);
      log.log_info(fmt::format(
          "The preset {} has changed since this run started, so the run keeps its own copy, {}. To train with the "
          "current preset, omit --resume or add --tag",
          quote_text(config_source), config_text.source));
    } else if (!exists(other_run->get_checkpoint_path("final"))) {
      throw InputError(
          fmt::format("cannot resume: {} has changed since the run in {} started. That directory contains a copy of "
                      "the original config. To start a new run, omit --resume or add --tag",
                      options.config_source, other_run->path.string()));
    }
  }
  for (const Diagnostic& warning : config->warnings) log.log_info(warning.format_with_location(config_text.source));
  if (options.resume && run_directory.find_resume_checkpoint()) resumed_record = run_directory.find_record();
  // Resuming with the run's copy of the config keeps the link to the original file or preset.
  if (resumed_record && Path(config_source).parent_path() == weakly_canonical(run_directory.path))
    config_source = resumed_record->config_source;
}

RunInputs::RunInputs(const TrainOptions& options, const RunSelection& selection,
                     const DistributedEnvironment& environment, const Device& device, RunLog& log)
    : preprocess_options(make_preprocess_options(options, selection, device)),
      dataset(load_locked_dataset(preprocess_options, environment, log, dataset_lock)),
      split(preprocess_options.select_split(dataset, options.settings.fold)),
      settings(options.settings),
      pipeline(resolve_label_pairs(selection, dataset.label_scheme)) {
  pipeline.check_max_label(dataset.label_scheme.max_label);
  if (settings.batch_size == 0) settings.batch_size = dataset.plans.batch_size;
  check_batch_size(settings.batch_size, dataset.plans, environment);
  std::ignore = pipeline.sample_trace({}, dataset.plans.patch_size,
                                      static_cast<int>(dataset.plans.channel_normalizations.size()));
  const Manifest manifest = dataset.read_manifest();
  record = {.settings = settings,
            .config_source = selection.config_source,
            .config_directory = absolute(selection.config_text.base_directory / "."),
            .config_hash = selection.config->hash,
            .dataset_source = resolve_source_path(options.dataset_source),
            .preprocessed_directory = canonical(dataset.directory),
            .plans_name = options.plans_selection.plans_name,
            .configuration_name = dataset.plans.configuration_name,
            .training_data_digest = manifest.compute_digest(split.train_ids),
            .training_case_ids = split.train_ids,
            .training_image_checksums = manifest.get_image_checksums(split.train_ids),
            .tag = options.tag,
            .device_name = device.get_name(),
            .precision_name = options.precision_name,
            .world_size = environment.world_size,
            .host_name = get_host_name(),
            .pid = getpid(),
            .validation_case_ids = split.validation_ids,
            .dataset_digest = manifest.compute_digest(dataset.case_ids),
            .bank_digest = selection.config->bank_digest,
            .label_pairs = pipeline.get_config().pipeline.label_pairs,
            .deterministic = options.deterministic ||
                             (selection.resumed_record && selection.resumed_record->deterministic.value_or(false)),
            .dataset_overrides = list_override_flags(options.dataset_overrides)};
  if (std::vector<std::string> voxel_digests = manifest.get_voxel_digests(split.train_ids);
      voxel_digests.size() == split.train_ids.size())
    record.training_voxel_digests = std::move(voxel_digests);
  if (const LabelPairs config_pairs = find_config_label_pairs(*selection.config, dataset.label_scheme);
      record.label_pairs->empty() && !config_pairs.empty() && can_flip_training_case(*this))
    log.log_warnings({fmt::format(
        "this run was started without exchanging the labels {} in its left-right flips, and continues without the "
        "exchange, so its network may confuse the two sides. To train with the exchange, start a new run with --tag",
        format_label_pairs(config_pairs))});
}

}  // namespace augscope
