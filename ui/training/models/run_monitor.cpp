#include "ui/training/models/run_monitor.h"

#include <QFile>
#include <QSysInfo>
#include <csignal>
#include <fstream>

#include "base/progress.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "metrics/nan_mean.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope {
namespace {

using State = RunStatus::State;

/// Returns true if process `pid` has `file_path` open. PIDs are reused, so a PID alone does not identify the training
/// process.
bool has_file_open(qint64 pid, const Path& file_path) {
  std::error_code iteration_error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", pid), iteration_error);
       !iteration_error && entry != end(entry); entry.increment(iteration_error)) {
    std::error_code comparison_error;
    if (equivalent(entry->path(), file_path, comparison_error)) return true;
  }
  return false;
}

QString read_file_tail(const Path& path) {
  QFile file(path);
  if (!file.open(QIODevice::ReadOnly) || !file.seek(std::max<qint64>(0, file.size() - 65536))) return {};
  return QString::fromUtf8(file.readAll());
}

/// Downsamples `values` to at most 400 points, each the mean of a bin of consecutive steps.
Series make_step_series(const char* series_name, const std::vector<double>& values) {
  Series series{series_name, {}};
  const auto value_count = std::ssize(values);
  for (std::ptrdiff_t bin_start = 0, bin_width = value_count / 400 + 1; bin_start < value_count; bin_start += bin_width)
    series.points.emplace_back(
        bin_start,
        compute_nan_mean({values.begin() + bin_start, values.begin() + std::min(bin_start + bin_width, value_count)}));
  return series;
}

}  // namespace

/// Reads a run's status, parsing steps.jsonl incrementally. Accessed only from the worker thread.
class RunMonitor::StatusReader {
 public:
  StatusReader(RunDirectory run_directory, qint64 launched_pid)
      : run_directory_(std::move(run_directory)), launched_pid_(launched_pid) {}

  RunStatus read_status() {
    const RunRecord record = run_directory_.find_record().value_or(RunRecord());
    RunStatus status{.has_non_finite_step = exists(run_directory_.get_non_finite_directory() / "fault.json")};
    status.state = determine_state(record, status.pid);
    status.settings = record.settings;
    status.has_checkpoint = run_directory_.find_resume_checkpoint().has_value();
    read_step_log();
    status.step_count = supervised_losses_.size();
    std::vector<EpochMetrics> epoch_metrics;
    std::ifstream epoch_log_file(run_directory_.get_epoch_log_path());
    for (std::string line; std::getline(epoch_log_file, line);)
      epoch_metrics.push_back(EpochMetrics::from_json(Json::parse(line)));
    const std::vector<Chart> epoch_charts = make_progress_charts(epoch_metrics);
    status.charts = {{"Supervised loss", "step", {make_step_series("", supervised_losses_)}},
                     {"Consistency term", "step", {make_step_series("", consistency_losses_)}},
                     epoch_charts[1],
                     epoch_charts[2]};
    if (status.settings && status.state == State::Running)
      status.remaining_seconds = estimate_remaining_seconds(*status.settings, epoch_metrics);
    status.log_text = read_file_tail(find_newest_log());
    return status;
  }

 private:
  State determine_state(const RunRecord& record, std::optional<qint64>& pid) const {
    const bool is_local_host = record.host_name == QSysInfo::machineHostName().toStdString();
    if (is_local_host && has_file_open(record.pid, run_directory_.get_lock_path())) {
      pid = record.pid;
      return State::Running;
    }
    if (launched_pid_ != 0 && has_file_open(launched_pid_, get_console_log_path(run_directory_))) {
      pid = launched_pid_;
      return State::Preparing;
    }
    if (exists(run_directory_.get_checkpoint_path("final"))) return State::Finished;
    const bool is_recently_updated =
        exists(run_directory_.get_step_log_path()) &&
        std::filesystem::file_time_type::clock::now() - last_write_time(run_directory_.get_step_log_path()) <
            std::chrono::minutes(2);
    return !is_local_host && is_recently_updated ? State::Running : State::Stopped;
  }

  void read_step_log() {
    std::ifstream step_log_file(run_directory_.get_step_log_path());
    // Resuming truncates steps.jsonl to the checkpoint. If `last_line_` is no longer at its offset, reread the file.
    std::string line;
    if (!last_line_.empty() && (!std::getline(step_log_file.seekg(last_line_offset_), line) || line != last_line_)) {
      *this = {run_directory_, launched_pid_};
      step_log_file = std::ifstream(run_directory_.get_step_log_path());
    }
    for (std::streamoff line_offset = step_log_file.tellg(); std::getline(step_log_file, line) && !step_log_file.eof();
         line_offset = step_log_file.tellg()) {
      const Json step_record = Json::parse(line);
      supervised_losses_.push_back(step_record["supervised"].is_number() ? step_record["supervised"].get<double>()
                                                                         : NAN);
      consistency_losses_.push_back(step_record["consistency"].is_number() ? step_record["consistency"].get<double>()
                                                                           : NAN);
      last_line_ = line;
      last_line_offset_ = line_offset;
    }
  }

  /// Estimates the remaining training time from the duration of the last epoch or, during the first epoch, from the
  /// step rate since monitoring began.
  std::optional<double> estimate_remaining_seconds(const RunSettings& settings,
                                                   const std::vector<EpochMetrics>& epoch_metrics) {
    const auto completed_step_count = static_cast<double>(supervised_losses_.size());
    const double remaining_step_count = static_cast<double>(settings.get_total_step_count()) - completed_step_count;
    if (!epoch_metrics.empty())
      return remaining_step_count * epoch_metrics.back().duration_seconds / settings.steps_per_epoch;
    if (!progress_baseline_ && completed_step_count > 0) progress_baseline_ = {completed_step_count, {}};
    if (!progress_baseline_ || completed_step_count <= progress_baseline_->first) return std::nullopt;
    return remaining_step_count * progress_baseline_->second.get_elapsed_seconds() /
           (completed_step_count - progress_baseline_->first);
  }

  /// Returns the path of the most recently modified log. Prefers console.txt unless a training log is more than 2
  /// seconds newer, because console.txt also contains the output from before the training log was opened.
  [[nodiscard]] Path find_newest_log() const {
    Path newest_path = get_console_log_path(run_directory_);
    for (const std::string& file_name : list_directory(run_directory_.path)) {
      if (file_name.starts_with("training_log") &&
          (!exists(newest_path) ||
           last_write_time(run_directory_.path / file_name) >
               last_write_time(newest_path) +
                   std::chrono::seconds(newest_path == get_console_log_path(run_directory_) ? 2 : 0)))
        newest_path = run_directory_.path / file_name;
    }
    return newest_path;
  }

  RunDirectory run_directory_;
  qint64 launched_pid_;
  std::vector<double> supervised_losses_;
  std::vector<double> consistency_losses_;
  std::string last_line_;
  std::streamoff last_line_offset_ = 0;
  std::optional<std::pair<double, Stopwatch>> progress_baseline_;
};

RunMonitor::RunMonitor(JobTracker& job_tracker, QObject* parent) : QObject(parent), job_tracker_(job_tracker) {
  connect(&poll_timer_, &QTimer::timeout, this, [this] {
    if (!poll_job_tracker_.is_busy()) poll_status();
  });
  connect(&poll_job_tracker_, &JobTracker::job_failed, this, [this](const QString& message) {
    poll_timer_.stop();
    Q_EMIT job_tracker_.job_failed(tr("Cannot monitor %1: %2").arg(to_qstring(run_directory_->path), message));
  });
}

RunMonitor::~RunMonitor() = default;

void RunMonitor::open_run(const Path& directory) {
  std::error_code ignored_error;
  std::vector<Path> run_directories;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored_error)) {
    if (RunDirectory{entry.path()}.has_run_record()) run_directories.push_back(entry);
  }
  if (RunDirectory{directory}.has_run_record()) run_directories = {directory};
  if (run_directories.size() == 1) {
    start_monitoring({canonical(run_directories[0])}, 0);
  } else {
    Q_EMIT job_tracker_.job_failed(tr("Expected 1 training run in %1, found %2: select a fold directory such as fold_0")
                                       .arg(to_qstring(directory), QString::number(run_directories.size())));
  }
}

void RunMonitor::start_training(const TrainingRequest& request) {
  try {
    const RunDirectory run_directory = resolve_run_directory(request.options);
    request.write_plans_copy();
    start_monitoring(run_directory, launch_training(request.options, run_directory));
  } catch (const std::exception& error) {
    Q_EMIT job_tracker_.job_failed(to_qstring(error.what()));
  }
}

void RunMonitor::resume_training() {
  try {
    if (!run_directory_ || status_.is_active()) return;
    start_training({TrainOptions::from_run(*run_directory_)});
  } catch (const std::exception& error) {
    Q_EMIT job_tracker_.job_failed(to_qstring(error.what()));
  }
}

void RunMonitor::stop_training() {
  if (!status_.pid || !(has_file_open(*status_.pid, run_directory_->get_lock_path()) ||
                        has_file_open(*status_.pid, get_console_log_path(*run_directory_))))
    return;
  kill(static_cast<pid_t>(*status_.pid), SIGTERM);
  is_stopping_ = true;
  poll_status();
}

void RunMonitor::start_monitoring(const RunDirectory& run_directory, qint64 pid) {
  run_directory_ = run_directory;
  status_ = {};
  is_stopping_ = false;
  status_reader_ = std::make_shared<StatusReader>(run_directory, pid);
  Q_EMIT run_opened();
  Q_EMIT status_changed();
  poll_timer_.start(500);
  poll_status();
}

void RunMonitor::poll_status() {
  worker_.replace_jobs([this, status_reader = status_reader_](const Worker::JobContext& job_context) {
    job_context.post_result([this, status = status_reader->read_status()] {
      status_ = status;
      is_stopping_ = is_stopping_ && status_.is_active();
      if (is_stopping_) status_.state = State::Stopping;
      poll_timer_.setInterval(status_.is_active() ? 500 : 3000);
      Q_EMIT status_changed();
    });
  });
}

}  // namespace augscope
