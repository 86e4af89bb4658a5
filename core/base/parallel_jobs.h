#pragma once

#include <functional>
#include <string>

namespace augscope {

/// Calls run_job(job_index, threads_per_job) for each job_index in [0, job_count) and shows a progress bar. Concurrency
/// is limited by `thread_count` and by the available memory divided by `bytes_per_job`; the threads are divided evenly
/// among the concurrent jobs. The first exception or signal cancels the jobs that have not started.
void run_jobs(const std::string& progress_title, std::size_t job_count, int thread_count, double bytes_per_job,
              const std::function<void(std::size_t, int)>& run_job);

}  // namespace augscope
