// Runs jobs on worker threads, off the UI thread.
#pragma once

#include <QObject>
#include <QThreadPool>
#include <atomic>
#include <functional>

namespace augscope {

/// Tracks the jobs of all workers of one explorer: busy state, progress, errors and cancellation.
class JobTracker : public QObject {
  Q_OBJECT

 public:
  [[nodiscard]] bool is_busy() const { return job_count_ > 0; }
  /// Cancels all queued and running jobs, except those of workers that are not cancellable.
  void cancel_jobs() {
    ++cancellation_count_;
    Q_EMIT jobs_cancelled();
  }

 Q_SIGNALS:
  void busy_changed(bool is_busy);
  void progress_changed(const QString& description, int completed_count, int total_count);
  void job_failed(const QString& message);
  void jobs_cancelled();

 private:
  friend class Worker;

  int job_count_ = 0;
  std::atomic<std::uint64_t> cancellation_count_ = 0;
};

/// Runs jobs sequentially on one thread. An exception thrown by a job is reported through JobTracker::job_failed.
class Worker : public QObject {
 public:
  /// A job's cancellation token, which also posts results to the UI thread.
  class JobContext {
   public:
    [[nodiscard]] bool is_cancelled() const;
    /// Throws InterruptedError if the job is cancelled. The worker catches it without reporting an error.
    void throw_if_cancelled() const;
    /// Runs `callback` on the UI thread, unless the job has been cancelled by then.
    void post_result(std::function<void()> callback) const;
    void report_progress(const QString& description, int completed_count, int total_count) const;

   private:
    friend class Worker;
    JobContext(Worker& worker, std::uint64_t generation) : worker_(&worker), generation_(generation) {}

    Worker* worker_;
    std::uint64_t generation_;
  };
  using Job = std::function<void(const JobContext&)>;

  /// `job_tracker` must outlive the worker. Declare a Worker after all members that its jobs use, so that it is
  /// destroyed first.
  explicit Worker(JobTracker& job_tracker, bool is_cancellable = true);
  ~Worker() override;

  /// Runs `job` after all previously queued jobs.
  void enqueue_job(Job job);
  /// Cancels all queued and running jobs of this worker, then enqueues `job`.
  void replace_jobs(Job job);
  void cancel_jobs() { ++replacement_count_; }
  /// Blocks until all queued jobs have run.
  void wait_for_jobs() { thread_pool_.waitForDone(); }

 private:
  [[nodiscard]] std::uint64_t get_generation() const {
    return replacement_count_ + (is_cancellable_ ? job_tracker_.cancellation_count_.load() : 0);
  }

  JobTracker& job_tracker_;
  bool is_cancellable_;
  std::atomic<std::uint64_t> replacement_count_ = 0;
  int job_count_ = 0;
  QThreadPool thread_pool_;
};

}  // namespace augscope
