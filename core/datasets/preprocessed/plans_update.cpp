#include "datasets/preprocessed/plans_update.h"

#include "base/text.h"
#include "datasets/preprocessed/source_comparison.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

/// Returns why `plans`, which are stored in `plans_path`, must not be replaced, or an empty string.
std::string describe_plans_protection(const Path& plans_path, const Plans& plans, const CacheRecord& record) {
  if (record.get_origin(plans.document) != CacheRecord::Origin::Generated)
    return "The file was edited, or written by another program or an earlier release";
  const std::set<std::string> run_paths = record.list_runs(plans_path.stem());
  return run_paths.empty() ? "" : "These runs use the file: " + join_truncated(run_paths);
}

/// Returns true if writing the arrays of `plans` would replace or reuse arrays of other plans that must be kept.
bool has_array_conflict(const Path& plans_path, const Plans& plans) {
  const Path directory = plans_path.parent_path();
  const CacheRecord record(directory);
  const Path array_directory = directory / plans.data_identifier;
  bool has_unknown_arrays =
      !exists(Manifest::get_path(array_directory)) && !StoredCase::list_case_ids(array_directory).empty();
  for (const Path file_name : list_directory(directory)) {
    if (file_name.extension() != ".json" || file_name == plans_path.filename()) continue;
    try {
      const Plans other_plans = Plans::read(directory / file_name);
      if (other_plans.data_identifier != plans.data_identifier) continue;
      if (other_plans.get_preprocessing_settings() == plans.get_preprocessing_settings()) {
        has_unknown_arrays = false;
      } else if (!describe_plans_protection(file_name, other_plans, record).empty()) {
        return true;
      }
    } catch (const InputError&) {
      continue;
    }
  }
  return has_unknown_arrays;
}

PlansUpdate accept_new_plans(PlanningResult result, const RawDataset& raw_dataset, const Path& plans_path,
                             const PreprocessOptions& options) {
  const Json& fingerprint_json = result.dataset_fingerprint.fingerprint_json;
  if (const std::vector<std::string> codes = list_orientation_codes(fingerprint_json);
      codes.size() > 1 && !result.plans.should_reorient() && !options.overrides.keep_plans)
    throw InputError(
        fmt::format("{}: the files have the orientations {}, and the reader {} does not reorient them. Remove "
                    "overwrite_image_reader_writer from dataset.json or, to use that reader anyway, add --keep-plans",
                    raw_dataset.source_path.string(), join(codes), result.plans.reader_name));
  if (has_array_conflict(plans_path, result.plans)) {
    Json document = result.plans.document;
    document["configurations"][Plans::kDefaultConfigurationName]["data_identifier"] =
        fmt::format("{}_{}", result.plans.data_identifier,
                    compute_sha256(dump_json(result.plans.get_preprocessing_settings())).substr(0, 8));
    result.plans = Plans::from_json(document);
  }
  DataProfile profile =
      DataProfile::from_fingerprint(fingerprint_json, make_dataset_json(raw_dataset, result.dataset_fingerprint));
  return {std::move(result.dataset_fingerprint), std::move(result.plans), true, std::move(profile)};
}

/// Returns the profile of `plans` that have no recorded profile, from the other files in `directory`.
DataProfile infer_data_profile(const Path& directory, const Plans& plans) {
  DataProfile profile = DataProfile::from_plans(plans);
  if (!exists(Manifest::get_path(directory / plans.data_identifier))) {
    // Plans that are used for the first time may come from another dataset on purpose, as in pretraining.
    profile.median_spacing.clear();
    profile.median_extent.clear();
  }
  if (exists(directory / "dataset.json")) {
    const Json dataset_json = read_json(directory / "dataset.json");
    profile.channel_names = parse_channel_names(dataset_json);
    profile.requested_reader_name = get_requested_reader_name(dataset_json);
  }
  if (exists(directory / "dataset_fingerprint.json"))
    profile.orientation_codes = list_orientation_codes(read_json(directory / "dataset_fingerprint.json"));
  return profile;
}

/// Validates all cases, and returns their fingerprint as the reader of `plans` reads them.
DatasetFingerprint compute_plans_fingerprint(const RawDataset& raw_dataset, const Plans& plans,
                                             DatasetFingerprint::Options options) {
  options.should_compute_fingerprint = true;
  options.reader_name = plans.reader_name;
  DatasetFingerprint dataset_fingerprint = DatasetFingerprint::from_cases(raw_dataset, raw_dataset.cases, options);
  throw_if_errors(raw_dataset.source_path, dataset_fingerprint.errors);
  return dataset_fingerprint;
}

/// Returns one message for each reason why `plans`, which belong in `plans_path`, do not fit `dataset_fingerprint`.
std::vector<std::string> compare_with_plans(const RawDataset& raw_dataset,
                                            const DatasetFingerprint& dataset_fingerprint, const Path& plans_path,
                                            const Plans& plans) {
  if (dataset_fingerprint.channel_count != std::ssize(plans.channel_normalizations))
    return {fmt::format("the plans have {} channels, and the dataset has {}", plans.channel_normalizations.size(),
                        dataset_fingerprint.channel_count)};
  return with_json_error_context(plans_path, [&] {
    std::optional<DataProfile> profile = CacheRecord(plans_path.parent_path()).find_data_profile(plans_path.stem());
    if (!profile) profile = infer_data_profile(plans_path.parent_path(), plans);
    std::vector<std::string> messages =
        profile->describe_setting_changes(plans, make_dataset_json(raw_dataset, dataset_fingerprint));
    std::ranges::copy(profile->describe_data_changes(plans, dataset_fingerprint.fingerprint_json),
                      std::back_inserter(messages));
    return messages;
  });
}

/// Returns true if more than 90 % of the foreground voxels of `channel` are at a bound of the CT clipping range.
bool is_foreground_clipped(const Dataset& dataset, const std::string& case_id, std::size_t channel) {
  const ChannelNormalization& normalization = dataset.plans.channel_normalizations[channel];
  const Sample sample = dataset.open_case(case_id).read_full_sample();
  const double margin = 0.001 * (normalization.clip_range.high - normalization.clip_range.low);
  std::ptrdiff_t foreground_count = 0;
  std::ptrdiff_t clipped_count = 0;
  for (std::ptrdiff_t i = 0; i < sample.shape.size(); ++i) {
    if (const int label = sample.labels.voxels.get()[i]; label <= 0 || label == dataset.label_scheme.ignore_label)
      continue;
    const double value = sample.channels.at(channel).data()[i] * normalization.standard_deviation + normalization.mean;
    ++foreground_count;
    if (value < normalization.clip_range.low + margin || value > normalization.clip_range.high - margin)
      ++clipped_count;
  }
  return 10 * clipped_count > 9 * foreground_count;
}

}  // namespace

PlansUpdate PlansUpdate::from_raw_dataset(const RawDataset& raw_dataset, const Path& plans_path,
                                          const PreprocessOptions& options, bool are_all_cases_stale) {
  DatasetFingerprint::Options fingerprint_options{.thread_count = options.thread_count,
                                                  .allow_degenerate = options.overrides.allow_degenerate};
  const auto plan_dataset = [&] {
    return accept_new_plans(PlanningResult::from_raw_dataset(raw_dataset, options.plans_selection, fingerprint_options),
                            raw_dataset, plans_path, options);
  };
  const Path source_plans_path =
      !exists(plans_path) && options.resumed_run ? options.resumed_run->plans_path : plans_path;
  if (!exists(source_plans_path)) return plan_dataset();

  const Plans plans = Plans::read(source_plans_path, options.plans_selection.configuration_name);
  const CacheRecord record(plans_path.parent_path());
  const std::string protection_reason =
      options.resumed_run ? "The resumed run uses the file" : describe_plans_protection(plans_path, plans, record);
  const bool is_replaceable = protection_reason.empty() && !options.overrides.keep_plans;
  if (is_replaceable && are_all_cases_stale) return plan_dataset();

  PlansUpdate update{compute_plans_fingerprint(raw_dataset, plans, fingerprint_options), plans};
  const Json dataset_json = make_dataset_json(raw_dataset, update.dataset_fingerprint);
  update.data_profile = DataProfile::from_fingerprint(update.dataset_fingerprint.fingerprint_json, dataset_json);
  const std::vector<std::string> conflicts =
      compare_with_plans(raw_dataset, update.dataset_fingerprint, plans_path, plans);
  if (conflicts.empty()) {
    // The recorded profile is kept, so that small changes accumulate.
    update.data_profile = record.find_data_profile(plans_path.stem()).value_or(update.data_profile);
    options.log_message(fmt::format("Reusing the plans in {}", source_plans_path.string()));
    return update;
  }

  const std::string message =
      fmt::format("{} does not fit the data: {}", source_plans_path.string(), join(conflicts, "; "));
  if (is_replaceable) {
    options.log_message(message + ". Planning again");
    if (plans.reader_name != select_reader_name(dataset_json)) return plan_dataset();
    return accept_new_plans(
        PlanningResult::from_fingerprint(raw_dataset, options.plans_selection, std::move(update.dataset_fingerprint)),
        raw_dataset, plans_path, options);
  }
  const bool has_planned_channel_count =
      update.dataset_fingerprint.channel_count == std::ssize(plans.channel_normalizations);
  if (!options.overrides.keep_plans || !has_planned_channel_count)
    throw InputError(fmt::format("{}. {}Remove the file to plan again, or use a different output directory{}", message,
                                 protection_reason.empty() ? "" : protection_reason + ". ",
                                 has_planned_channel_count ? ". To use these plans anyway, add --keep-plans" : ""));
  options.log_message("warning: " + message);
  return update;
}

std::vector<std::string> describe_plans_conflicts(const RawDataset& raw_dataset, const Path& directory,
                                                  const PlansSelection& plans_selection,
                                                  const DatasetFingerprint::Options& options) {
  const Path plans_path = directory / (plans_selection.plans_name + ".json");
  const Plans plans = Plans::read(plans_path, plans_selection.configuration_name);
  if (exists(directory / "dataset.json")) {
    const Dataset dataset = Dataset::open(directory, plans_selection);
    SourceComparison comparison(raw_dataset, directory, options.thread_count);
    if (comparison.matches_dataset_json(dataset.dataset_json) &&
        dataset.case_ids == comparison.get_raw_dataset().list_case_ids() &&
        comparison.find_changed_cases(dataset, dataset.read_manifest()).empty())
      return {};
  }
  return compare_with_plans(raw_dataset, compute_plans_fingerprint(raw_dataset, plans, options), plans_path, plans);
}

void check_stored_arrays_fit_plans(const Dataset& dataset) {
  if (CacheRecord(dataset.directory).find_data_profile(dataset.plans_path.stem())) return;
  const auto throw_misfit_error = [&](const std::string& cause) {
    throw InputError(
        fmt::format("{} does not fit the data: {}. Remove the file and preprocess the raw dataset again or, "
                    "to use these plans anyway, add --keep-plans",
                    dataset.plans_path.string(), cause));
  };
  std::map<std::string, std::string> case_id_by_axis_codes;
  for (const std::string& case_id : dataset.plans.should_reorient() ? std::vector<std::string>{} : dataset.case_ids) {
    const Anatomy anatomy =
        with_error_context("case " + case_id, [&] { return dataset.open_case(case_id).read_anatomy(dataset.plans); });
    if (!anatomy.is_orientation_assumed) case_id_by_axis_codes.emplace(anatomy.get_axis_codes(), case_id);
  }
  if (case_id_by_axis_codes.size() > 1)
    throw_misfit_error(fmt::format("the cases {} differ in orientation, and the reader {} does not reorient them",
                                   join(case_id_by_axis_codes | std::views::values), dataset.plans.reader_name));

  const std::vector<std::string>& case_ids = dataset.case_ids;
  for (std::size_t channel = 0; channel < dataset.plans.channel_normalizations.size(); ++channel) {
    if (dataset.plans.channel_normalizations[channel].scheme == ChannelNormalization::Scheme::Ct &&
        std::ranges::all_of(
            std::set{case_ids.front(), case_ids[case_ids.size() / 2], case_ids.back()},
            [&](const std::string& case_id) { return is_foreground_clipped(dataset, case_id, channel); }))
      throw_misfit_error(fmt::format("its intensity range clips most of the foreground of CT channel {}", channel));
  }
}

}  // namespace augscope
