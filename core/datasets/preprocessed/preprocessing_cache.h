// Maintains the preprocessed directory of one raw dataset.
#pragma once

#include "datasets/preprocessed/dataset_preparation.h"

namespace augscope {

/// Validates, plans and preprocesses the missing or stale cases of `raw_dataset`, and returns the updated dataset.
[[nodiscard]] Dataset update_preprocessed_dataset(const PreprocessOptions& options, RawDataset raw_dataset);

}  // namespace augscope
