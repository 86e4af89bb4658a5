#include "ui/common/models/worker.h"

#include "base/interrupt.h"

namespace augscope {

bool Worker::JobContext::is_cancelled() const { return worker_->get_generation() != generation_; }

void Worker::JobContext::throw_if_cancelled() const {
  if (is_cancelled()) throw InterruptedError("job cancelled");
}

void Worker::JobContext::post_result(std::function<void()> callback) const {
  const auto invoke_unless_cancelled = [job_context = *this, callback = std::move(callback)] {
    if (!job_context.is_cancelled()) callback();
  };
  QMetaObject::invokeMethod(worker_, invoke_unless_cancelled, Qt::QueuedConnection);
}

void Worker::JobContext::report_progress(const QString& description, int completed_count, int total_count) const {
  post_result([=, &job_tracker = worker_->job_tracker_] {
    Q_EMIT job_tracker.progress_changed(description, completed_count, total_count);
  });
}

Worker::Worker(JobTracker& job_tracker, bool is_cancellable)
    : job_tracker_(job_tracker), is_cancellable_(is_cancellable) {
  thread_pool_.setMaxThreadCount(1);
  thread_pool_.setExpiryTimeout(-1);
}

Worker::~Worker() {
  cancel_jobs();
  thread_pool_.clear();
  thread_pool_.waitForDone();
  job_tracker_.job_count_ -= job_count_;
}

void Worker::enqueue_job(Job job) {
  ++job_count_;
  if (job_tracker_.job_count_++ == 0) Q_EMIT job_tracker_.busy_changed(true);
  thread_pool_.start([this, job_context = JobContext(*this, get_generation()), job = std::move(job)] {
    QString error_message;
    try {
      job_context.throw_if_cancelled();
      job(job_context);
    } catch (const InterruptedError&) {
      error_message.clear();
    } catch (const std::bad_alloc&) {
      error_message = QStringLiteral("out of memory");
    } catch (const std::exception& error) {
      error_message = QString::fromUtf8(error.what());
    }
    if (!error_message.isEmpty())
      job_context.post_result([this, error_message] { Q_EMIT job_tracker_.job_failed(error_message); });
    const auto finish_job = [this] {
      --job_count_;
      if (--job_tracker_.job_count_ == 0) Q_EMIT job_tracker_.busy_changed(false);
    };
    QMetaObject::invokeMethod(this, finish_job, Qt::QueuedConnection);
  });
}

void Worker::replace_jobs(Job job) {
  cancel_jobs();
  enqueue_job(std::move(job));
}

}  // namespace augscope
