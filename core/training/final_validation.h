#pragma once

#include "runs/run_directory.h"
#include "runs/run_log.h"
#include "training/distributed/process_group.h"

namespace augscope {

/// Predicts the full volumes of `case_ids` with the final checkpoint, writes them to validation/, and evaluates them.
/// Cases are distributed over the ranks, and a prediction from the same weights and voxels is skipped. Throws
/// InterruptedError if any rank receives a signal.
void validate_cases(const Dataset& dataset, const std::vector<std::string>& case_ids, const RunDirectory& run_directory,
                    const Device& device, const std::string& precision_name, const ProcessGroup& process_group,
                    RunLog& log);

}  // namespace augscope
