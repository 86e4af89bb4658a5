// Launches `augscope train` as a detached process that outlives the explorer.
#pragma once

#include <QStringList>

#include "runs/train_options.h"

namespace augscope {

/// Returns the full command line with shell quoting, for the user to copy.
[[nodiscard]] QString format_train_command(const TrainOptions& train_options);

/// Validates `train_options` without reading any scan, and returns the run's output directory. Throws Error if the
/// run could not start.
[[nodiscard]] RunDirectory resolve_run_directory(const TrainOptions& train_options);

/// Returns the path of the file that receives the training process's standard error.
[[nodiscard]] Path get_console_log_path(const RunDirectory& run_directory);
/// Starts the training process as a single rank in its own session, and returns its PID. Throws EnvironmentError if it
/// cannot be started.
[[nodiscard]] qint64 launch_training(const TrainOptions& train_options, const RunDirectory& run_directory);

}  // namespace augscope
