#pragma once

#include <chrono>
#include <mutex>
#include <string>

namespace augscope {

class Stopwatch {
 public:
  [[nodiscard]] double get_elapsed_seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_time_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_time_ = Clock::now();
};

/// Formats `seconds` as, for example, "4.2 s", "3 min 10 s" or "5 h 20 min".
[[nodiscard]] std::string format_duration(double seconds);

/// Reports progress on standard error: as a bar on a terminal, and otherwise as one line at most every 30 seconds.
/// advance() is thread-safe.
class ProgressBar {
 public:
  /// An empty `title` disables the output.
  ProgressBar(std::string title, std::size_t total_count) : title_(std::move(title)), total_count_(total_count) {}
  ~ProgressBar();

  void advance();

 private:
  std::string title_;
  std::size_t total_count_;
  std::size_t completed_count_ = 0;
  Stopwatch stopwatch_;
  double last_print_seconds_ = 0;
  std::mutex mutex_;
};

}  // namespace augscope
