// Signal handling. The stop signals are SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2 and SIGXCPU. A signal that the
// process inherited as ignored, as under nohup, stays ignored.
#pragma once

#include <stdexcept>

namespace augscope {

inline constexpr int kInterruptedExitStatus = 75;

/// A signal interrupted the operation, which can be resumed.
class InterruptedError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Installs the handlers of a program. Once no TerminationGuard exists, a stop signal exits with
/// kInterruptedExitStatus, and SIGPIPE, SIGQUIT and SIGALRM take their default action.
void install_termination_handlers();
/// Installs the handlers of an operation that saves its state before it exits: the stop signals and SIGPIPE only set
/// the flag returned by is_interrupted().
void install_interrupt_handlers();

/// Has the effect of a stop signal, even if the stop signals are ignored. Thread-safe.
void request_interrupt();
[[nodiscard]] bool is_interrupted();
/// Throws InterruptedError if is_interrupted() is true.
void throw_if_interrupted();

/// Defers termination by a signal until the last guard in the process is destroyed, so that temporary files are renamed
/// or removed first.
class TerminationGuard {
 public:
  /// Throws InterruptedError if termination is already pending.
  TerminationGuard();
  TerminationGuard(const TerminationGuard&) = delete;
  TerminationGuard& operator=(const TerminationGuard&) = delete;
  ~TerminationGuard();
};

/// Reverts to the behavior of install_termination_handlers() during a blocking call that cannot poll is_interrupted().
/// Use it only while the process has no unsaved state.
class ImmediateTerminationScope {
 public:
  /// Throws InterruptedError if is_interrupted() is true.
  ImmediateTerminationScope();
  ImmediateTerminationScope(const ImmediateTerminationScope&) = delete;
  ImmediateTerminationScope& operator=(const ImmediateTerminationScope&) = delete;
  ~ImmediateTerminationScope();

 private:
  bool was_cooperative_;
};

}  // namespace augscope
