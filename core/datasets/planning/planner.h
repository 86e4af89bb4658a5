// nnU-Net's planning rules for spacing, patch size, network topology and batch size in the 3d_fullres configuration.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace augscope {

/// Returns the supported plans names: the plain U-Net and three sizes of the residual encoder U-Net.
[[nodiscard]] std::vector<std::string> list_planner_names();

/// Returns the content of a plans file. Throws InputError if `plans_name` is unknown or the median scan shape is too
/// small for a U-Net with at least 2 stages.
[[nodiscard]] Json make_plans(const std::string& plans_name, const std::string& dataset_name, const Json& dataset_json,
                              const Json& fingerprint, const std::string& reader_name);

}  // namespace augscope
