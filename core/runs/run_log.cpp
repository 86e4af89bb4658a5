#include "runs/run_log.h"

#include <iomanip>
#include <iostream>

#include "base/text.h"

namespace augscope {
namespace {

std::string format_local_time(const char* format) {
  const std::time_t time = std::time(nullptr);
  std::tm local_time{};
  return (std::ostringstream() << std::put_time(localtime_r(&time, &local_time), format)).str();
}

}  // namespace

void RunLog::log_info(const std::string& message) {
  if (is_enabled_) std::cerr << message + "\n";
  log_to_file(message);
}

void RunLog::log_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    if (!warning.empty()) log_info("warning: " + warning);
  }
}

void RunLog::log_to_file(const std::string& message) {
  if (is_enabled_) pending_text_ += fmt::format("{}: {}\n", format_local_time("%F %T"), message);
  if (file_) file_->write(std::exchange(pending_text_, ""));
}

void RunLog::open_log_file(const Path& directory) {
  file_.emplace(directory / format_local_time("training_log_%Y_%m_%d_%H_%M_%S.txt"));
  file_->write(std::exchange(pending_text_, ""));
}

}  // namespace augscope
