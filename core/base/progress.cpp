#include "base/progress.h"

#include <unistd.h>

#include <iostream>

#include "base/text.h"

namespace augscope {
namespace {

constexpr const char* kClearLine = "\r\x1B[K";
constexpr std::size_t kProgressBarWidth = 24;

bool is_stderr_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace

std::string format_duration(double seconds) {
  const auto integer_seconds = static_cast<long long>(seconds);
  if (integer_seconds < 60) return format_number(seconds, 2) + " s";
  return integer_seconds < 3600 ? fmt::format("{} min {} s", integer_seconds / 60, integer_seconds % 60)
                                : fmt::format("{} h {} min", integer_seconds / 3600, integer_seconds / 60 % 60);
}

ProgressBar::~ProgressBar() {
  if (last_print_seconds_ > 0 && is_stderr_terminal()) std::cerr << kClearLine;
}

void ProgressBar::advance() {
  const std::scoped_lock lock(mutex_);
  ++completed_count_;
  const double elapsed_seconds = stopwatch_.get_elapsed_seconds();
  if (title_.empty() || elapsed_seconds - last_print_seconds_ < (is_stderr_terminal() ? 0.1 : 30)) return;
  last_print_seconds_ = elapsed_seconds;
  const std::size_t filled_width = kProgressBarWidth * completed_count_ / total_count_;
  const double remaining_seconds =
      elapsed_seconds * static_cast<double>(total_count_ - completed_count_) / static_cast<double>(completed_count_);
  const std::string line = fmt::format("{} [{}{}] {}/{}, {} remaining", title_, std::string(filled_width, '#'),
                                       std::string(kProgressBarWidth - filled_width, '-'), completed_count_,
                                       total_count_, format_duration(remaining_seconds));
  std::cerr << (is_stderr_terminal() ? kClearLine + line : line + "\n");
}

}  // namespace augscope
