#pragma once

#include <QWidget>

namespace augscope {

/// Runs `augscope selftest` on `device_name` and streams its output to a dialog. The self-test runs in a child process,
/// so a driver crash cannot terminate the explorer. Closing the dialog kills the process.
void show_selftest_dialog(QWidget& parent, const std::string& device_name);

}  // namespace augscope
