#include "base/parallel_jobs.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "base/interrupt.h"
#include "base/progress.h"
#include "base/system_resources.h"

namespace augscope {

void run_jobs(const std::string& progress_title, std::size_t job_count, int thread_count, double bytes_per_job,
              const std::function<void(std::size_t, int)>& run_job) {
  const double max_jobs_in_memory = 0.6 * get_available_memory_bytes() / std::max(bytes_per_job, 1.0);
  const int worker_count =
      std::max(1, static_cast<int>(std::min({max_jobs_in_memory, 1.0 * thread_count, static_cast<double>(job_count)})));
  ProgressBar progress(progress_title, job_count);
  std::atomic<std::size_t> next_job_index = 0;
  const auto run_worker = [&] {
    try {
      for (std::size_t job_index = next_job_index++; job_index < job_count; job_index = next_job_index++) {
        throw_if_interrupted();
        run_job(job_index, thread_count / worker_count);
        progress.advance();
      }
    } catch (...) {
      next_job_index = job_count;
      throw;
    }
  };
  std::vector<std::future<void>> futures(worker_count - 1);
  for (std::future<void>& future : futures) future = std::async(std::launch::async, run_worker);
  run_worker();
  for (std::future<void>& future : futures) future.get();
}

}  // namespace augscope
