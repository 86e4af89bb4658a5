#pragma once

#include "base/files.h"

namespace augscope {

/// Writes a small nnU-Net raw dataset of spine phantoms with random pose and intensity to `directory`. Does nothing if
/// the dataset already exists.
void write_phantom_dataset(const Path& directory, int thread_count);

}  // namespace augscope
