#include "datasets/preprocessed/preprocessing_cache.h"

#include <mutex>

#include "base/file_handle.h"
#include "base/parallel_jobs.h"
#include "base/progress.h"
#include "base/text.h"
#include "datasets/preprocessed/dataset_splits.h"
#include "datasets/preprocessed/plans_update.h"
#include "datasets/preprocessed/source_comparison.h"
#include "datasets/voxel_digest.h"
#include "formats/json_file.h"
#include "io/scan_io.h"

namespace augscope {
namespace {

class PreprocessingCache {
 public:
  PreprocessingCache(const PreprocessOptions& options, RawDataset raw_dataset)
      : options_(options),
        directory_(options.get_output_directory(raw_dataset.name)),
        plans_path_(directory_ / (options.plans_selection.plans_name + ".json")),
        source_(std::move(raw_dataset), directory_, options.thread_count),
        raw_dataset_(source_.get_raw_dataset()),
        case_ids_(raw_dataset_.list_case_ids()) {}

  Dataset prepare_dataset() {
    if (!raw_dataset_.errors.empty())
      throw_if_errors(raw_dataset_.source_path,
                      DatasetFingerprint::from_cases(raw_dataset_, raw_dataset_.cases,
                                                     {.thread_count = options_.thread_count,
                                                      .allow_degenerate = options_.overrides.allow_degenerate})
                          .errors);
    if (!raw_dataset_.is_data_list() && !options_.resumed_run)
      with_error_context(raw_dataset_.source_path / "dataset.json",
                         [this] { LabelScheme::from_json(raw_dataset_.dataset_json).check_region_order(); });
    const State state = read_state();
    Dataset dataset = state.is_current && !has_outdated_metadata(*state.dataset) ? *state.dataset : update_directory();
    source_.get_identity_cache().save();
    return dataset;
  }

 private:
  struct State {
    std::optional<Dataset> dataset;      ///< Empty if the plans or dataset.json are missing or incompatible.
    std::vector<std::string> stale_ids;  ///< The sorted IDs of the raw cases that must be preprocessed.
    bool is_current = false;             ///< True if the plans and the arrays need no update.
  };

  [[nodiscard]] State read_state() {
    if (!exists(plans_path_) || !exists(directory_ / "dataset.json")) return {std::nullopt, case_ids_};
    const Json dataset_json = read_json(directory_ / "dataset.json");
    const Plans plans = Plans::read(plans_path_, options_.plans_selection.configuration_name);
    if (with_json_error_context(directory_ / "dataset.json", [&] {
          return parse_channel_names(dataset_json).size();
        }) != plans.channel_normalizations.size())
      return {std::nullopt, case_ids_};
    const Dataset dataset = Dataset::from_metadata(plans_path_, dataset_json, plans);
    const Manifest manifest = dataset.read_manifest();
    State state{dataset, find_stale_cases(dataset, manifest)};
    const std::optional<DataProfile> profile = CacheRecord(directory_).find_data_profile(plans_path_.stem());
    state.is_current = state.stale_ids.empty() && dataset.case_ids == case_ids_ && manifest.is_complete() &&
                       source_.matches_dataset_json(dataset_json) &&
                       (!profile || profile->describe_setting_changes(plans, dataset_json).empty());
    return state;
  }

  [[nodiscard]] std::vector<std::string> find_stale_cases(const Dataset& dataset, const Manifest& manifest) {
    if (!manifest.has_same_config() || dataset.case_ids.empty()) return case_ids_;
    std::vector<std::string> current_ids = subtract_case_ids(case_ids_, source_.find_changed_cases(dataset, manifest));
    std::erase_if(current_ids, [&](const std::string& case_id) {
      if (!exists(dataset.get_array_directory() / (case_id + ".pkl"))) return true;
      const Manifest::Entry* entry = manifest.find_entry(case_id);
      const Path reference_path = dataset.get_reference_path(case_id);
      return entry != nullptr &&
             (!exists(reference_path) ||
              (entry->reference_file &&
               !entry->reference_file->has_same_content(source_.get_identity_cache().get_identity(reference_path))));
    });
    return subtract_case_ids(case_ids_, current_ids);
  }

  /// Returns true if dataset.json differs from the raw dataset's, in keys that do not affect the arrays.
  [[nodiscard]] bool has_outdated_description(const Dataset& dataset) const {
    return !raw_dataset_.is_data_list() && dataset.dataset_json != raw_dataset_.dataset_json &&
           is_writable_directory(directory_) && !is_preprocessed_by_nnunet();
  }

  [[nodiscard]] bool has_outdated_metadata(const Dataset& dataset) const {
    const DatasetSplits splits(dataset);
    splits.check_source_conflict(raw_dataset_.splits);
    return splits.is_file_outdated(raw_dataset_.splits) || has_outdated_description(dataset);
  }

  Dataset update_directory() {
    if (exists(directory_ / "imagesTr") || (exists(directory_) && equivalent(directory_, raw_dataset_.source_path)))
      throw InputError(fmt::format("{} is a raw dataset; use a different output directory", directory_.string()));
    create_directory_tree(directory_);
    const FileLock lock(directory_ / ".lock", [this] {
      options_.log_message(fmt::format("Waiting for another job to finish preprocessing {}", directory_.string()));
    });
    const State state = read_state();
    if (!state.is_current) {
      update_arrays(state);
    } else if (has_outdated_description(*state.dataset)) {
      CacheRecord(directory_)
          .write_document(directory_ / "dataset.json", raw_dataset_.dataset_json, CacheRecord::Origin::Copied);
    }
    Dataset dataset = Dataset::open(directory_, options_.plans_selection);
    DatasetSplits splits(dataset);
    splits.check_source_conflict(raw_dataset_.splits);
    splits.update_file(raw_dataset_.splits, options_.log_message);
    // Caches the identities of the files that were too recent for a stamp when they were first read.
    std::ignore = find_stale_cases(dataset, dataset.read_manifest());
    return dataset;
  }

  /// augscope writes a manifest before any array, so arrays without one are nnU-Net's.
  [[nodiscard]] bool is_preprocessed_by_nnunet() const {
    return std::ranges::any_of(list_directory(directory_), [this](const std::string& entry_name) {
      const Path path = directory_ / entry_name;
      return is_directory(path) && !exists(Manifest::get_path(path)) && !StoredCase::list_case_ids(path).empty();
    });
  }

  void check_dataset_identity() {
    for (const Manifest& manifest : Manifest::read_manifests(directory_)) {
      if (manifest.get_source_path() != raw_dataset_.source_path && !source_.matches_any_case(manifest))
        throw InputError(fmt::format(
            "{} contains another dataset with the same name, preprocessed from {}. Use a different output directory",
            directory_.string(), manifest.get_source_path()));
    }
    if (is_preprocessed_by_nnunet() && !source_.matches_dataset_json(read_json(directory_ / "dataset.json")))
      throw InputError(fmt::format(
          "{} was preprocessed by nnU-Net with different labels or channels. Use a different output directory",
          directory_.string()));
  }

  void reject_nnunet_output_change(const Dataset& dataset, const std::vector<std::string>& stale_ids) const {
    if (!exists(Manifest::get_path(dataset.get_array_directory())) && !dataset.case_ids.empty() &&
        (!stale_ids.empty() || dataset.case_ids != case_ids_))
      throw InputError(
          fmt::format("{} was preprocessed by nnU-Net, and the raw files have changed since. Remove that directory or "
                      "use a different output directory",
                      dataset.get_array_directory().string()));
  }

  void reject_file_name_collisions() const {
    for (const std::string& case_id : case_ids_) {
      if (std::ranges::binary_search(case_ids_, case_id + "_seg"))
        throw InputError(
            fmt::format("the image of case {0}_seg and the labels of case {0} have the same file name, {0}_seg.b2nd; "
                        "rename one of the cases",
                        case_id));
    }
  }

  /// Validates the raw dataset, and updates the plans, the metadata and the arrays.
  void update_arrays(const State& state) {
    const Stopwatch stopwatch;
    check_dataset_identity();
    if (state.dataset) {
      reject_nnunet_output_change(*state.dataset, state.stale_ids);
      DatasetSplits(*state.dataset).check_source_conflict(raw_dataset_.splits);
    }
    const bool has_same_dataset_json = state.dataset && source_.matches_dataset_json(state.dataset->dataset_json);
    const PlansUpdate update = PlansUpdate::from_raw_dataset(raw_dataset_, plans_path_, options_,
                                                             !has_same_dataset_json || state.stale_ids == case_ids_);
    for (const std::string& warning : update.dataset_fingerprint.warnings) options_.log_message("warning: " + warning);
    Json dataset_json = make_dataset_json(raw_dataset_, update.dataset_fingerprint);
    // A data list has no label names, so names that the user gave in the stored dataset.json are kept.
    if (raw_dataset_.is_data_list() && state.dataset && !state.dataset->label_scheme.has_regions() &&
        !state.dataset->label_scheme.ignore_label &&
        state.dataset->label_scheme.max_label == update.dataset_fingerprint.max_label)
      dataset_json["labels"] = state.dataset->dataset_json["labels"];
    const Dataset dataset = Dataset::from_metadata(plans_path_, std::move(dataset_json), update.plans);
    Manifest manifest = dataset.read_manifest();
    const std::vector<std::string> stale_ids = find_stale_cases(dataset, manifest);
    reject_nnunet_output_change(dataset, stale_ids);
    if (!manifest.exists_on_disk() && stale_ids.empty()) {
      write_metadata(dataset, update);
      return;
    }

    const bool use_npz = dataset.case_ids.empty()
                             ? options_.use_npz
                             : exists(dataset.get_array_directory() / (dataset.case_ids[0] + ".npz"));
    if (!use_npz) reject_file_name_collisions();
    const std::vector<std::string> current_ids = subtract_case_ids(case_ids_, stale_ids);
    const auto throw_in_use_error = [&] {
      throw InputError(
          fmt::format("{} is in use by a training run and cannot be modified. Wait for the run to finish or use a "
                      "different output directory",
                      dataset.get_array_directory().string()));
    };
    create_directory_tree(dataset.get_array_directory());
    const FileLock usage_lock(dataset.get_usage_lock_path(), throw_in_use_error,
                              dataset.case_ids == current_ids ? FileLock::Mode::Shared : FileLock::Mode::Exclusive);
    std::map<std::string, Manifest::Entry> current_entries;
    for (const std::string& case_id : current_ids) {
      current_entries[case_id] = *manifest.find_entry(case_id);
      current_entries[case_id].voxel_digest = update.dataset_fingerprint.voxel_digest_by_case.at(case_id);
    }
    manifest.begin_update(raw_dataset_.source_path, std::move(current_entries));
    write_metadata(dataset, update);
    remove_obsolete_files(dataset);
    preprocess_cases(dataset, stale_ids, manifest, use_npz, 40 * update.dataset_fingerprint.max_element_count);
    options_.log_message(fmt::format("Checked and preprocessed {} {} in {}", stale_ids.size(),
                                     stale_ids.size() == 1 ? "case" : "cases",
                                     format_duration(stopwatch.get_elapsed_seconds())));
  }

  void write_metadata(const Dataset& dataset, const PlansUpdate& update) const {
    remove_temporary_files(directory_);
    CacheRecord record(directory_);
    const bool has_nnunet_files = is_preprocessed_by_nnunet();
    if (!has_nnunet_files)
      record.write_document(directory_ / "dataset.json", dataset.dataset_json, CacheRecord::Origin::Copied);
    if (const Path path = directory_ / "dataset_fingerprint.json"; !has_nnunet_files || !exists(path))
      write_json(path, update.dataset_fingerprint.fingerprint_json);
    const Plans& plans = update.plans;
    if (update.is_generated || !exists(plans_path_))
      record.write_document(plans_path_, plans.document,
                            update.is_generated ? CacheRecord::Origin::Generated : CacheRecord::Origin::Foreign);
    record.save_data_profile(plans_path_.stem(), update.data_profile);
    if (update.is_generated)
      options_.log_message(
          fmt::format("Planned patch size {}, spacing {} mm, batch size {}",
                      format_dimensions(Index3{plans.patch_size.d, plans.patch_size.h, plans.patch_size.w}),
                      format_dimensions(plans.spacing), plans.batch_size));
  }

  /// Removes temporary files, the files of removed cases, and reference files with a previous extension.
  void remove_obsolete_files(const Dataset& dataset) const {
    const Path reference_directory = dataset.get_reference_path("").parent_path();
    create_directory_tree(reference_directory);
    for (const Path& directory : {dataset.get_array_directory(), reference_directory})
      remove_temporary_files(directory);
    for (const std::string& file_name : list_directory(reference_directory)) {
      const std::string case_id = get_scan_stem(file_name);
      if (std::ranges::binary_search(dataset.case_ids, case_id) &&
          (!std::ranges::binary_search(case_ids_, case_id) ||
           dataset.get_reference_path(case_id).filename() != file_name))
        remove(reference_directory / file_name);
    }
    for (const std::string& case_id : subtract_case_ids(dataset.case_ids, case_ids_))
      StoredCase::remove_files(dataset.get_array_directory(), case_id);
  }

  /// Writes the arrays and the reference file of `raw_case`, and returns its manifest entry.
  [[nodiscard]] Manifest::Entry preprocess_case(const Dataset& dataset, const RawCase& raw_case, bool use_npz,
                                                int thread_count, std::vector<std::string>& warnings) {
    // The identity is read first, so that a concurrent write makes the case stale.
    Manifest::Entry entry = Manifest::Entry::from_raw_case(raw_case, source_.get_identity_cache());
    bool has_image_geometry = false;
    Scan scan = raw_case.read_scan(has_image_geometry);
    if (entry.files.empty()) throw InputError("its files changed while they were read");
    entry.voxel_digest = compute_voxel_digest(scan.image);
    scan.image.warnings.clear();
    const Path reference_path = dataset.get_reference_path(raw_case.id);
    if (has_image_geometry && get_scan_extension(raw_case.label_path.filename()) == dataset.get_file_extension()) {
      const MappedFile label_file(raw_case.label_path);
      if (!file_content_equals(reference_path, label_file.get_bytes()))
        write_file(reference_path, {label_file.get_bytes()});
    } else {
      write_labels(reference_path, scan, thread_count);
    }
    entry.reference_file = FileIdentity::from_file(reference_path);
    const PreprocessResult result =
        preprocess_scan(std::move(scan), dataset.plans, thread_count, options_.overrides.allow_degenerate);
    warnings = result.scan.image.warnings;
    StoredCase::write(dataset.get_array_directory(), raw_case.id, result, dataset.plans, dataset.label_scheme, use_npz);
    return entry;
  }

  /// Preprocesses the cases `stale_ids`, and then throws InputError, listing every case that was rejected.
  void preprocess_cases(const Dataset& dataset, const std::vector<std::string>& stale_ids, Manifest& manifest,
                        bool use_npz, double bytes_per_case) {
    std::mutex mutex;
    Stopwatch save_stopwatch;
    std::set<std::string> errors;
    const auto run_case_job = [&](std::size_t job_index, int thread_count) {
      const RawCase& raw_case = *std::ranges::lower_bound(raw_dataset_.cases, stale_ids[job_index], {}, &RawCase::id);
      try {
        std::vector<std::string> warnings;
        Manifest::Entry entry = with_error_context(
            "case " + raw_case.id, [&] { return preprocess_case(dataset, raw_case, use_npz, thread_count, warnings); });
        const std::scoped_lock lock(mutex);
        for (const std::string& warning : warnings)
          options_.log_message(fmt::format("warning: {}: {}", raw_case.id, warning));
        manifest.set_entry(raw_case.id, std::move(entry));
        if (save_stopwatch.get_elapsed_seconds() < 5) return;
        manifest.save(false);
        save_stopwatch = {};
      } catch (const InputError& error) {
        const std::scoped_lock lock(mutex);
        errors.insert(error.what());
      }
    };
    run_jobs("Preprocessing", stale_ids.size(), options_.thread_count, bytes_per_case, run_case_job);
    manifest.save(errors.empty());
    throw_if_errors(raw_dataset_.source_path, {errors.begin(), errors.end()});
  }

  const PreprocessOptions& options_;
  Path directory_;
  Path plans_path_;
  SourceComparison source_;
  const RawDataset& raw_dataset_;
  std::vector<std::string> case_ids_;  ///< The sorted IDs of the raw cases.
};

/// Gives the cases of a data list their positional IDs if `run` was started with those.
void restore_positional_ids(RawDataset& raw_dataset, const ResumedRun& run) {
  std::vector<std::string> positional_ids;
  for (const RawCase& raw_case : raw_dataset.cases) positional_ids.push_back(raw_case.positional_id);
  const auto contains_run_cases = [&](const std::vector<std::string>& case_ids) {
    return subtract_case_ids(run.train_ids, case_ids).empty() &&
           subtract_case_ids(run.validation_ids, case_ids).empty();
  };
  if (raw_dataset.is_data_list() && !run.train_ids.empty() && contains_run_cases(positional_ids) &&
      (run.validation_ids.empty() || !contains_run_cases(raw_dataset.list_case_ids())))
    raw_dataset.rename_cases(positional_ids);
}

}  // namespace

Dataset update_preprocessed_dataset(const PreprocessOptions& options, RawDataset raw_dataset) {
  if (options.resumed_run && Manifest::read_manifests(options.get_output_directory(raw_dataset.name)).empty())
    restore_positional_ids(raw_dataset, *options.resumed_run);
  return PreprocessingCache(options, std::move(raw_dataset)).prepare_dataset();
}

}  // namespace augscope
