// The directory of one fold in nnU-Net's results layout, and the files it contains.
#pragma once

#include "base/file_handle.h"
#include "datasets/preprocessed/dataset.h"
#include "metrics/chart.h"
#include "pipeline/config.h"
#include "runs/run_record.h"
#include "runs/training_history.h"

namespace augscope {

struct RunDirectory {
  /// Name of a trainer class in upstream nnU-Net that builds the same network as augscope and predicts without
  /// mirroring.
  static constexpr const char* kTrainerName = "nnUNetTrainerNoMirroring";

  Path path;

  /// Returns false if `tag` contains "/" or "__", which nnU-Net does not allow in a trainer name.
  [[nodiscard]] static bool is_valid_tag(const std::string& tag);
  /// Returns the run directory under `results_directory`, which corresponds to nnUNet_results.
  [[nodiscard]] static RunDirectory from_run_options(const Path& results_directory, const std::string& dataset_name,
                                                     const PlansSelection& plans_selection, const Config& config,
                                                     const std::string& tag, const std::string& fold);

  [[nodiscard]] Path get_model_directory() const { return path.parent_path(); }
  [[nodiscard]] Path get_results_directory() const { return get_model_directory().parent_path().parent_path(); }
  /// Returns the path of checkpoint_<checkpoint_name>.pth. `checkpoint_name` is "final", "latest" or "best".
  [[nodiscard]] Path get_checkpoint_path(const std::string& checkpoint_name) const {
    return path / ("checkpoint_" + checkpoint_name + ".pth");
  }
  /// Returns the path of the first existing checkpoint in the order final, latest, best; nullopt if no checkpoint
  /// exists.
  [[nodiscard]] std::optional<Path> find_resume_checkpoint() const;
  /// Throws InputError if a checkpoint exists.
  void check_no_checkpoint() const;
  /// Returns true if checkpoint_best.pth has the weights of the first epoch, as fe6b0d3 wrote it for a run without
  /// validation, and a later checkpoint exists.
  [[nodiscard]] bool has_stale_best_checkpoint() const;
  /// Returns the name of the checkpoint to predict with: "final", otherwise "best" unless it is stale, otherwise
  /// "latest". Returns nullopt if no checkpoint exists.
  [[nodiscard]] std::optional<std::string> find_default_checkpoint_name() const;
  /// Returns the runs that have a checkpoint, and whose path differs from `path` only in the config hash. The run whose
  /// checkpoint was written last is first.
  [[nodiscard]] std::vector<RunDirectory> list_runs_with_other_configs() const;
  [[nodiscard]] Path get_record_path() const { return path / "run.json"; }
  [[nodiscard]] Path get_step_log_path() const { return path / "steps.jsonl"; }
  [[nodiscard]] Path get_epoch_log_path() const { return path / "epochs.jsonl"; }
  [[nodiscard]] Path get_lock_path() const { return path / ".lock"; }
  [[nodiscard]] Path get_summary_path() const { return path / "validation" / "summary.json"; }
  [[nodiscard]] Path get_non_finite_directory() const { return path / "nonfinite"; }

  /// Returns true if the directory contains run.json, and false if it does not or cannot be accessed.
  [[nodiscard]] bool has_run_record() const;
  /// Reads run.json. Throws InputError, naming the file, if it is missing or invalid or lacks one of
  /// `required_fields`. Example: `*read_record({&RunRecord::settings}).settings`.
  [[nodiscard]] RunRecord read_record(const std::vector<RunRecord::Field>& required_fields = {}) const;
  /// Reads run.json with read_record(), or returns nullopt if the file does not exist.
  [[nodiscard]] std::optional<RunRecord> find_record(const std::vector<RunRecord::Field>& required_fields = {}) const;
  void write_record(const RunRecord& record) const;

  /// Throws InputError if a fold of the model was, or is being, trained with other plans, labels or channels than
  /// those of `dataset`.
  void check_model_metadata(const Dataset& dataset) const;
  /// Writes plans.json and dataset.json to the model directory. Call check_model_metadata() first.
  void write_model_metadata(const Dataset& dataset) const;
  /// Saves the config verbatim, and a second copy with defaults filled in. If a different verbatim copy exists, uses a
  /// numbered file name and returns a warning; otherwise returns an empty string.
  [[nodiscard]] std::string save_config(const ConfigText& config_text, const Config& config) const;
  /// Reads the saved config that the run was trained with.
  [[nodiscard]] ConfigText read_config() const;
  /// Throws InputError if `config` uses a different domain transfer bank than the one recorded for this run.
  void check_bank_unchanged(const Config& config) const;
  /// Loads the saved config, with the label pairs that the run exchanges, and calls check_bank_unchanged().
  [[nodiscard]] std::shared_ptr<const Config> load_trained_config() const;
  /// Resolves `path_or_preset` with ConfigText::find. If it names a run's saved config, relative paths in that config
  /// resolve against the directory of the original config.
  [[nodiscard]] static ConfigText find_config(const std::string& path_or_preset);
  /// Truncates steps.jsonl to `history.next_step` lines, and rewrites epochs.jsonl and progress.svg from `history`.
  void truncate_logs(const TrainingHistory& history) const;
  void write_epoch_log(const TrainingHistory& history) const;
};

/// Returns digests of everything that the folds of one model share, keyed by "the plans", "the labels" and "the channel
/// names".
[[nodiscard]] Json compute_model_digests(const Plans& plans, const Json& dataset_json);

/// Returns per-epoch charts of the supervised loss, Dice and the learning rate, followed by one chart per enabled
/// auxiliary loss term.
[[nodiscard]] std::vector<Chart> make_progress_charts(const std::vector<EpochMetrics>& epochs);

}  // namespace augscope
