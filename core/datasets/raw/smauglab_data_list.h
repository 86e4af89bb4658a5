// Parser for SmaugLab data lists: (image, label) path pairs under the keys TRAINING and VALIDATION.
#pragma once

#include "datasets/raw/raw_dataset.h"

namespace augscope {

/// Sets `cases`, `splits` and `dataset_json` of `dataset` from `data_list`. `dataset.source_path` must be the path of
/// the data list.
void read_data_list(const Json& data_list, RawDataset& dataset);

}  // namespace augscope
