#pragma once

namespace augscope {

/// If torchrun started this process, directly or through a script, starts a thread that calls request_interrupt() when
/// torchrun exits. torchrun runs its workers in their own sessions, so a signal that kills it does not reach them.
void interrupt_on_launcher_exit();

}  // namespace augscope
