#include "training/distributed/launcher_watch.h"

#include <unistd.h>

#include <fstream>
#include <optional>
#include <thread>

#include "base/interrupt.h"
#include "base/text.h"

namespace augscope {
namespace {

/// Returns the rest of the first record of /proc/`pid`/`file_name` that starts with `prefix`, or nullopt if there is no
/// such record or the file is unreadable.
std::optional<std::string> find_process_record(pid_t pid, const char* file_name, char separator,
                                               std::string_view prefix) {
  std::ifstream stream(fmt::format("/proc/{}/{}", pid, file_name));
  for (std::string record; std::getline(stream, record, separator);) {
    if (record.starts_with(prefix)) return record.substr(prefix.size());
  }
  return std::nullopt;
}

/// Returns 0 if the process `pid` does not exist.
pid_t read_parent_pid(pid_t pid) { return std::stoi(find_process_record(pid, "status", '\n', "PPid:").value_or("0")); }

bool is_torchrun_descendant(pid_t pid) {
  return find_process_record(pid, "environ", '\0', "TORCHELASTIC_RUN_ID=").has_value();
}

}  // namespace

void interrupt_on_launcher_exit() {
  pid_t worker_pid = getpid();
  if (!is_torchrun_descendant(worker_pid)) return;
  // PR_SET_PDEATHSIG would observe only the direct parent, which may be a script that outlives torchrun.
  while (is_torchrun_descendant(read_parent_pid(worker_pid))) worker_pid = read_parent_pid(worker_pid);
  std::thread([worker_pid, launcher_pid = read_parent_pid(worker_pid)] {
    while (read_parent_pid(worker_pid) == launcher_pid) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    request_interrupt();
  }).detach();
}

}  // namespace augscope
