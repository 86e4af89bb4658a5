// The entry point of `augscope train`: preprocessing, training and final validation. This header must not include
// LibTorch.
#pragma once

#include "runs/train_options.h"

namespace augscope {

/// Trains a model and returns the run directory. On a signal, saves a checkpoint and throws InterruptedError. Throws
/// Error if the run cannot start or continue.
[[nodiscard]] Path run_training(const TrainOptions& options);

/// Reruns the non-finite step saved in `directory`, and returns a description of where the first non-finite value
/// occurs.
[[nodiscard]] std::string diagnose_non_finite_step(const Path& directory, const Device& device);

}  // namespace augscope
