// Logs the anatomical directions of a config's flips, and its anatomy warnings, before training starts.
#pragma once

#include "datasets/preprocessed/dataset.h"
#include "pipeline/pipeline.h"
#include "runs/run_log.h"

namespace augscope {

/// Logs the anatomical direction of each array axis and flip, and the anatomy warnings for `pipeline`, based on the
/// label file of `case_id`.
void log_augmentation_summary(const Dataset& dataset, const std::string& case_id, const Pipeline& pipeline,
                              RunLog& log);

}  // namespace augscope
