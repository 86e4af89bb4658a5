// RunLog writes the messages of a training run to standard error and, after open_log_file(), to a log file.
#pragma once

#include <optional>

#include "base/file_handle.h"

namespace augscope {

class RunLog {
 public:
  /// If `is_enabled` is false, all messages are discarded. In distributed training only one rank logs.
  explicit RunLog(bool is_enabled) : is_enabled_(is_enabled) {}

  void log_info(const std::string& message);
  void log_warnings(const std::vector<std::string>& warnings);
  /// Writes `message` to the log file only. Use this function if the caller also prints `message` to standard error.
  void log_to_file(const std::string& message);
  /// Creates training_log_<time>.txt in `directory` and writes the buffered messages to it.
  void open_log_file(const Path& directory);

 private:
  bool is_enabled_;
  std::string pending_text_;
  std::optional<AppendOnlyFile> file_;
};

}  // namespace augscope
