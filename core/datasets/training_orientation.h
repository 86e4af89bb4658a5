// The orientation in which a network saw its training scans, for plans whose reader does not reorient.
#pragma once

#include "datasets/planning/plans.h"

namespace augscope {

/// Sets `plans.training_orientation` to the most frequent orientation that dataset_fingerprint.json in `directory`
/// records. Does nothing if the reader of `plans` reorients, no orientation is recorded, or most scans had none. Throws
/// InputError if the file is invalid.
void load_training_orientation(Plans& plans, const Path& directory);

}  // namespace augscope
