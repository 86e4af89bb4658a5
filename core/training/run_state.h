// Saves and loads checkpoints: nnU-Net's keys, plus the additional state for an exact resume under the key `augscope`.
#pragma once

#include "training/run_identity.h"
#include "training/train_step.h"

namespace augscope {

struct RunState {
  static constexpr int kVersion = 1;

  const Dataset& dataset;
  TrainStep& train_step;
  RunSettings settings;
  const RunIdentity& run_identity;
  TrainingHistory history;

  void save(const Path& path) const;
  /// Loads the checkpoint at `path`. Throws InputError, listing each difference, if the stored identity differs from
  /// `run_identity`.
  void load(const Path& path);
};

}  // namespace augscope
