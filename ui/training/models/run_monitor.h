// Monitors one training run by polling its run directory. The run may have been started by another process.
#pragma once

#include <QTimer>

#include "ui/common/models/worker.h"
#include "ui/training/models/training_launcher.h"
#include "ui/training/models/training_plans.h"

namespace augscope {

struct RunStatus {
  enum class State : std::uint8_t { Preparing, Running, Stopping, Stopped, Finished };

  State state = State::Preparing;
  std::optional<RunSettings> settings;
  std::uint64_t step_count = 0;
  std::optional<double> remaining_seconds;
  std::vector<Chart> charts;  ///< Two charts of per-step losses, followed by two of per-epoch metrics.
  QString log_text;
  std::optional<qint64> pid;  ///< The training process ID, if the run is active on this host.
  bool has_non_finite_step = false;
  bool has_checkpoint = false;

  [[nodiscard]] bool is_active() const { return state <= State::Stopping; }
};

class RunMonitor : public QObject {
  Q_OBJECT

 public:
  /// Errors are reported through `job_tracker`. Polling does not mark `job_tracker` as busy.
  explicit RunMonitor(JobTracker& job_tracker, QObject* parent = nullptr);
  ~RunMonitor() override;

  /// Starts monitoring the run in `directory`: a fold directory, or a model directory that contains exactly one fold.
  void open_run(const Path& directory);
  void start_training(const TrainingRequest& request);
  /// Sends SIGTERM; the training process saves a checkpoint and exits.
  void stop_training();
  void resume_training();

  [[nodiscard]] const std::optional<RunDirectory>& get_run_directory() const { return run_directory_; }
  [[nodiscard]] const RunStatus& get_status() const { return status_; }

 Q_SIGNALS:
  void run_opened();
  void status_changed();

 private:
  class StatusReader;

  void start_monitoring(const RunDirectory& run_directory, qint64 pid);
  void poll_status();

  JobTracker& job_tracker_;
  std::optional<RunDirectory> run_directory_;
  RunStatus status_;
  bool is_stopping_ = false;
  std::shared_ptr<StatusReader> status_reader_;
  QTimer poll_timer_;
  JobTracker poll_job_tracker_;
  Worker worker_{poll_job_tracker_};
};

}  // namespace augscope
