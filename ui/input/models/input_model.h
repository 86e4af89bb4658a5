// The open scan, dataset, training step or audit case, with its plans and network. Files are read on a worker thread.
#pragma once

#include "ui/input/models/preview_input.h"
#include "ui/input/models/preview_settings.h"

namespace augscope {

/// All methods that change the input are asynchronous. On an error they emit JobTracker::job_failed and keep the
/// current input.
class InputModel : public QObject {
  Q_OBJECT

 public:
  /// Receives the seed, step and config that reproduce a recorded sample. Runs on the UI thread, before
  /// source_changed().
  using RecordedSampleCallback =
      std::function<void(std::uint64_t seed, std::uint64_t step, const ConfigText& config_text)>;

  /// `scan` may be null. While a run is replayed, the step and the sample index of `settings` select the case.
  InputModel(std::shared_ptr<const Scan> scan, const PreviewSettings& settings, JobTracker& job_tracker);

  void open_scan(const Path& image_path, const Path& labels_path = {});
  void open_labels(const Path& labels_path);
  /// Opens a scan, a label map for the open scan, or both in either order. Label maps are detected by their values.
  void open_volumes(const std::vector<Path>& volume_paths);
  /// Opens the dataset at `path`. Loads its first case immediately, and preprocesses that case once the plans are
  /// available.
  void open_dataset(const Path& path);
  void open_plans(const Path& path);
  /// Loads a trained model, and preprocesses the scan with the model's plans.
  void open_model(const ModelOptions& model_options);
  /// Loads the model or fold in `directory`. An unfinished fold is loaded from its default checkpoint. If the folds are
  /// not one ensemble, loads nothing and emits fold_choice_required().
  void open_model_directory(const Path& directory);
  /// Loads the case of training step `step` or, if `step` is nullopt, the batch saved at the first non-finite loss.
  void open_replay(const RunDirectory& run_directory, std::optional<std::uint64_t> step,
                   const RecordedSampleCallback& callback);
  /// Loads the audited model of `selection` and the case with the lowest Dice.
  void open_audited_case(const AuditSelection& selection, const RecordedSampleCallback& callback);

  void set_case_index(int case_index);
  void advance_case(int case_offset) { set_case_index(requested_case_index_ + case_offset); }
  void set_plans_enabled(bool is_enabled);

  [[nodiscard]] const InputSource& get_source() const { return source_; }
  [[nodiscard]] const PreviewInput& get_preview_input() const { return preview_input_; }
  /// Returns the plans of the preview, even while they are disabled; nullopt if it has none.
  [[nodiscard]] std::optional<ActivePlans> find_plans() const;
  [[nodiscard]] const std::shared_ptr<const Model>& get_model() const { return model_; }

 Q_SIGNALS:
  /// Emitted before source_changed(). `batch_size` is set if the input is a recorded sample or has new plans.
  void source_loaded(std::optional<int> batch_size);
  void source_changed();
  void model_changed();
  /// `fold_directory_names` are entries of `model_directory`, such as "fold_0" and "fold_all".
  void fold_choice_required(const QString& model_directory, const QStringList& fold_directory_names);
  /// Emitted with the path of a scan or dataset, for the list of recent files.
  void input_opened(const QString& path);

 private:
  /// Runs `modify_source` on the `read_worker_` thread, on the result of all earlier updates. `completion_callback`
  /// then runs on the UI thread, between source_loaded() and source_changed().
  void update_source(std::function<void(InputSource&)> modify_source, std::function<void()> completion_callback = {});
  /// Loads the model whose options `select_options` returns. `select_options` runs on the `read_worker_` thread.
  void load_model(std::function<ModelOptions()> select_options);
  void set_source(const InputSource& source, const PreviewInput& preview_input);
  void set_model(std::shared_ptr<const Model> model);
  void start_planning();

  const PreviewSettings& settings_;
  InputSource source_;
  PreviewInput preview_input_;
  std::shared_ptr<const Model> model_;
  std::atomic<int> requested_case_index_ = 0;
  InputSource last_loaded_source_;  ///< Accessed only from the `read_worker_` thread.
  Worker read_worker_;
  Worker planning_worker_;
};

}  // namespace augscope
