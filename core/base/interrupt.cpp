#include "base/interrupt.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <string_view>
#include <tuple>

namespace augscope {
namespace {

constexpr std::array kStopSignals{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
constexpr std::array kFatalSignals{SIGPIPE, SIGQUIT, SIGALRM};
constexpr std::string_view kInterruptMessage = "Stopped by a signal. Completed results are preserved.";

std::atomic<bool> is_interrupt_requested = false;
/// If true, the program polls is_interrupted(), and the stop signals and SIGPIPE do not terminate it.
std::atomic<bool> is_cooperative = false;
/// The signal that terminates the process when `termination_guard_count` is 0, or 0 if none was received.
std::atomic<int> pending_signal_number = 0;
std::atomic<int> termination_guard_count = 0;

bool is_stop_signal(int signal_number) { return std::ranges::count(kStopSignals, signal_number) > 0; }

/// Async-signal-safe.
void terminate_if_pending() {
  const int signal_number = pending_signal_number;
  if (signal_number == 0 || termination_guard_count > 0) return;
  if (is_stop_signal(signal_number)) {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    for (const std::string_view text : {kInterruptMessage, std::string_view("\n")})
      std::ignore = write(STDERR_FILENO, text.data(), text.size());
    _exit(kInterruptedExitStatus);
  }
  std::ignore = std::signal(signal_number, SIG_DFL);
  std::ignore = std::raise(signal_number);
}

void release_termination_guard() {
  --termination_guard_count;
  terminate_if_pending();
}

void handle_signal(int signal_number) {
  is_interrupt_requested = true;
  if (is_cooperative && (is_stop_signal(signal_number) || signal_number == SIGPIPE)) return;
  int no_signal_number = 0;
  pending_signal_number.compare_exchange_strong(no_signal_number, signal_number);
  terminate_if_pending();
}

void install_unless_ignored(int signal_number, void (*handler)(int)) {
  struct sigaction action{};
  sigaction(signal_number, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal_number, &action, nullptr);
}

}  // namespace

void install_termination_handlers() {
  for (const int signal_number : kStopSignals) install_unless_ignored(signal_number, handle_signal);
  for (const int signal_number : kFatalSignals) install_unless_ignored(signal_number, handle_signal);
  // With a handler, a write beyond the file size limit fails with EFBIG instead of terminating the process.
  install_unless_ignored(SIGXFSZ, [](int /*signal_number*/) {});
}

void install_interrupt_handlers() {
  is_cooperative = true;
  install_termination_handlers();
}

void request_interrupt() { handle_signal(SIGTERM); }

bool is_interrupted() { return is_interrupt_requested; }

void throw_if_interrupted() {
  if (is_interrupt_requested) throw InterruptedError(std::string(kInterruptMessage));
}

TerminationGuard::TerminationGuard() {
  // Increment first: a concurrent handler then either sees this guard, or has already set `pending_signal_number`.
  ++termination_guard_count;
  if (pending_signal_number == 0) return;
  release_termination_guard();
  throw InterruptedError(std::string(kInterruptMessage));
}

TerminationGuard::~TerminationGuard() { release_termination_guard(); }

ImmediateTerminationScope::ImmediateTerminationScope() : was_cooperative_(is_cooperative.exchange(false)) {
  if (!is_interrupt_requested) return;
  is_cooperative = was_cooperative_;
  throw InterruptedError(std::string(kInterruptMessage));
}

ImmediateTerminationScope::~ImmediateTerminationScope() { is_cooperative = was_cooperative_; }

}  // namespace augscope
