// The input of a preview: a raw scan, or a case preprocessed as in training.
#pragma once

#include "analysis/audit/report.h"
#include "datasets/preprocessed/dataset.h"
#include "image/anatomy.h"
#include "inference/model.h"
#include "runs/run_directory.h"
#include "ui/common/models/worker.h"

namespace augscope {

/// Samples patches from one case as the training data loader does.
struct PatchSource {
  Plans plans;
  /// Takes a sample key and a batch size, and returns a patch in host memory.
  std::function<Sample(SampleKey, int)> sample_patch;
  Path plans_path;  ///< Empty if the plans were computed in memory.
};

/// The properties of a previewed scan that are not in its voxels or its grid.
struct ScanMetadata {
  Anatomy anatomy;  ///< The anatomy that the pipeline samples with.
  std::optional<LabelScheme> label_scheme;
  std::optional<Grid> stored_grid;  ///< The grid of the scan's file; nullopt for a case that was stored preprocessed.
};

struct PreviewInput {
  std::shared_ptr<const Scan> scan;
  std::shared_ptr<const PatchSource> patch_source;  ///< Null for a raw scan. If set, `scan` is preprocessed.
  ScanMetadata metadata;

  /// Reorients `stored_scan` to RAS, so that a preview does not depend on the axis order of its file.
  [[nodiscard]] static PreviewInput from_raw_scan(const Scan& stored_scan, std::optional<LabelScheme> label_scheme);
};

struct ActivePlans {
  Plans plans;
  std::optional<LabelScheme> label_scheme;
  Path path;  ///< The absolute path of the plans file. Empty if the plans were computed in memory.
};

/// The cases of a raw dataset directory, a data list or a preprocessed directory.
struct CaseList {
  Path source_path;
  std::vector<std::string> case_ids;
  std::optional<RawDataset> raw_dataset;
  std::shared_ptr<const Dataset> preprocessed_dataset;

  /// Throws InputError if `path` is not a dataset or has no cases.
  [[nodiscard]] static CaseList open(const Path& path);
  /// Loads the plans from $nnUNet_preprocessed if they exist and fit the cases. Otherwise creates new plans, which
  /// reads every case.
  [[nodiscard]] ActivePlans load_or_create_plans(int thread_count, const Worker::JobContext& job_context) const;
};

/// Identifies the batch of one training step of a run.
struct StepReplay {
  RunDirectory run_directory;
  RunSettings settings;
  std::uint64_t step = 0;
  bool use_saved_batch = false;  ///< If true, loads the batch that was saved at a non-finite loss.
  std::string dataset_source;    ///< The dataset argument of the run.

  /// Throws InputError if the run's training data is missing or has changed.
  [[nodiscard]] PreviewInput load_input(int sample_index) const;
};

/// Selects one score of an audit report by shift, level and model index, and thereby the case with the lowest Dice.
struct AuditSelection {
  std::shared_ptr<const AuditReport> report;
  std::size_t shift_index = 0;
  std::size_t level_index = 0;
  std::size_t model_index = 0;

  [[nodiscard]] std::size_t find_worst_case_index() const {
    return report->shifts[shift_index].levels[level_index].model_scores[model_index].find_min_dice_case_index();
  }
  [[nodiscard]] ModelOptions get_model_options() const;
  [[nodiscard]] ConfigText make_config_text() const;
  /// Loads the case with the lowest Dice, using its full volume as the patch. Throws InputError if the case's files are
  /// missing.
  [[nodiscard]] PreviewInput load_input(const Model& model, int thread_count) const;
};

/// All state that determines the PreviewInput.
struct InputSource {
  std::shared_ptr<const Scan> scan;  ///< The raw scan. Null for a preprocessed case or a replay.
  std::shared_ptr<const ActivePlans> plans;
  bool use_plans = true;
  std::shared_ptr<const CaseList> case_list;
  int case_index = 0;  ///< Index into `case_list`.
  std::optional<StepReplay> replay;
  std::optional<PreviewInput> audit_input;
  std::optional<LabelScheme> label_scheme;  ///< The labels of the dataset that contains the label map of `scan`.

  /// True if the preview's step selects the case.
  [[nodiscard]] bool depends_on_step() const { return replay && !replay->use_saved_batch; }
  /// True if the preview's sample index selects the case.
  [[nodiscard]] bool depends_on_sample_index() const { return replay.has_value(); }
  /// Reads the case at `case_index`.
  void read_case();
  [[nodiscard]] PreviewInput load_input(int sample_index, int thread_count) const;
};

}  // namespace augscope
