// Constructs and connects the explorer's models, and implements the commands that span several of them. Data flows one
// way: ConfigDocument, PreviewSettings and InputModel -> PreviewController -> views. Code outside ui/shell takes
// references to the individual models instead of a Session.
#pragma once

#include "ui/analysis/models/audit_model.h"
#include "ui/editor/models/config_document.h"
#include "ui/input/models/device_list.h"
#include "ui/input/models/input_model.h"
#include "ui/input/models/preview_settings.h"
#include "ui/pipeline/models/preview_controller.h"
#include "ui/viewer/models/stage_exporter.h"

namespace augscope {

class Session : public QObject {
  Q_OBJECT

 public:
  enum class FileKind : std::uint8_t { Volume, Config, Dataset, Plans, Model, Run, Report };

  /// Requests the first preview immediately if both `scan` and `config` are set.
  explicit Session(PreviewOptions options, std::shared_ptr<const Scan> scan = nullptr,
                   std::shared_ptr<const Config> config = nullptr);

  /// Classifies `path` by its name, its directory entries or the first 64 KiB of its content.
  [[nodiscard]] static FileKind detect_file_kind(const Path& path);

  /// Opens each of `paths` according to its FileKind; used for drag and drop.
  void open_files(const std::vector<Path>& paths);
  /// Replays training step `step` with the run's config and seed. If `step` is nullopt, opens the batch saved at the
  /// run's first non-finite loss.
  void open_replay(const RunDirectory& run_directory, std::optional<std::uint64_t> step);
  /// Opens the lowest-Dice case of `selection` with its shift applied, and loads the audited model to predict its
  /// labels.
  void open_audited_case(const AuditSelection& selection);
  /// Adds `offset` to the seed or, when replaying a run, to the step.
  void advance_seed_or_step(int offset);
  /// Moves the overrides from the settings into the config text.
  void write_overrides();

  [[nodiscard]] JobTracker& get_job_tracker() { return job_tracker_; }
  [[nodiscard]] ConfigDocument& get_document() { return document_; }
  [[nodiscard]] PreviewSettings& get_settings() { return settings_; }
  [[nodiscard]] InputModel& get_input_model() { return input_model_; }
  [[nodiscard]] AuditModel& get_audit_model() { return audit_model_; }
  [[nodiscard]] DeviceList& get_device_list() { return device_list_; }
  [[nodiscard]] StageExporter& get_stage_exporter() { return stage_exporter_; }
  [[nodiscard]] PreviewController& get_preview_controller() { return preview_controller_; }

 Q_SIGNALS:
  void run_dropped(const QString& directory);

 private:
  /// Returns a callback that applies a recorded sample's seed, step and config. If the user edits the config before the
  /// callback runs, the edits are kept.
  [[nodiscard]] InputModel::RecordedSampleCallback make_recorded_sample_callback();

  // Each model is declared after its dependencies, so its worker threads are joined before the dependencies are
  // destroyed.
  JobTracker job_tracker_;
  ConfigDocument document_{job_tracker_};
  PreviewSettings settings_;
  InputModel input_model_;
  AuditModel audit_model_{job_tracker_};
  DeviceList device_list_{job_tracker_};
  StageExporter stage_exporter_{job_tracker_};
  PreviewController preview_controller_;
};

}  // namespace augscope
