#include "training/batch_loader.h"

namespace augscope {

BatchLoader::BatchLoader(const BatchSource& batch_source, Device device, SampleKey first_key, int local_batch_size,
                         std::uint64_t step_count, int worker_count)
    : batch_source_(batch_source),
      device_(std::move(device)),
      first_key_(first_key),
      local_batch_size_(local_batch_size),
      step_count_(step_count),
      has_workers_(worker_count > 0),
      max_pending_batch_count_(std::max(2, (2 * worker_count + local_batch_size - 1) / local_batch_size)) {
  schedule_prefetch();  // May throw, so it must precede the creation of the worker threads.
  for (int worker_index = 0; worker_index < worker_count; ++worker_index)
    workers_.emplace_back(&BatchLoader::run_worker, this);
}

BatchLoader::~BatchLoader() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  queue_condition_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void BatchLoader::schedule_prefetch() {
  for (; scheduled_step_count_ < step_count_ && pending_batches_.size() < max_pending_batch_count_;
       ++scheduled_step_count_) {
    PendingBatch& pending_batch =
        pending_batches_.emplace_back(PendingBatch{batch_source_.allocate_staging(device_, local_batch_size_)});
    const std::scoped_lock lock(mutex_);
    for (int sample_index = 0; sample_index < local_batch_size_; ++sample_index) {
      const SampleKey sample_key{first_key_.seed, first_key_.step + scheduled_step_count_,
                                 first_key_.sample_index + sample_index};
      const auto load_sample = [this, batch = pending_batch.batch, sample_key, sample_index] {
        const Sample sample = batch_source_.load_sample(sample_key);
        batch.store_sample(Device(), sample_index, sample);
        return SampleMetadata{sample.labels.values, sample.anatomy};
      };
      pending_batch.sample_futures.push_back(has_workers_ ? task_queue_.emplace_back(load_sample).get_future()
                                                          : std::async(std::launch::deferred, load_sample));
    }
    queue_condition_.notify_all();
  }
}

void BatchLoader::run_worker() {
  for (;;) {
    std::unique_lock lock(mutex_);
    queue_condition_.wait(lock, [this] { return is_stopping_ || !task_queue_.empty(); });
    if (is_stopping_) return;
    std::packaged_task<SampleMetadata()> task = std::move(task_queue_.front());
    task_queue_.pop_front();
    lock.unlock();
    task();
  }
}

Batch BatchLoader::get_next_batch() {
  PendingBatch pending_batch = std::move(pending_batches_.front());
  pending_batches_.pop_front();
  for (auto& sample_future : pending_batch.sample_futures) {
    SampleMetadata metadata = sample_future.get();
    for (const int label : metadata.label_values) pending_batch.batch.labels.add_value(label);
    pending_batch.batch.anatomies.push_back(std::move(metadata.anatomy));
  }
  schedule_prefetch();
  return pending_batch.batch.upload_staging(device_);
}

}  // namespace augscope
