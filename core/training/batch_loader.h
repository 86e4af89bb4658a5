// Prefetches the batches of consecutive steps on worker threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "datasets/sampling/batch_source.h"

namespace augscope {

class BatchLoader {
 public:
  /// Loads `local_batch_size` samples for each of `step_count` steps, starting at `first_key`. If `worker_count` is 0,
  /// get_next_batch() loads them on the calling thread.
  BatchLoader(const BatchSource& batch_source, Device device, SampleKey first_key, int local_batch_size,
              std::uint64_t step_count, int worker_count);
  ~BatchLoader();

  /// Returns the next batch on the device; the upload overlaps previously queued device operations. Rethrows any
  /// exception thrown while loading a sample of the batch.
  [[nodiscard]] Batch get_next_batch();

 private:
  struct SampleMetadata {
    std::vector<int> label_values;
    Anatomy anatomy;
  };
  /// A batch in staging memory. Each future yields the metadata of one sample after that sample is stored in `batch`.
  struct PendingBatch {
    Batch batch;
    std::vector<std::future<SampleMetadata>> sample_futures;
  };

  void schedule_prefetch();
  void run_worker();

  const BatchSource& batch_source_;
  Device device_;
  SampleKey first_key_;
  int local_batch_size_;
  std::uint64_t step_count_;
  std::uint64_t scheduled_step_count_ = 0;
  bool has_workers_;
  std::size_t max_pending_batch_count_;  ///< Maximum number of pending batches.
  std::deque<PendingBatch> pending_batches_;
  std::mutex mutex_;
  std::condition_variable queue_condition_;
  std::deque<std::packaged_task<SampleMetadata()>> task_queue_;
  bool is_stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace augscope
