// Converts configs from the AugLab format of June 2026 to the current format.
#pragma once

#include "transforms/transform.h"

namespace augscope {

struct MigrationResult {
  Json config;
  std::vector<std::string> notes;  ///< Messages about dropped keys and conversion decisions.
};

/// Returns whether more than half of the blocks of `root` use the AugLab format. The caller then reports one format
/// error instead of one error per key.
[[nodiscard]] bool is_auglab_config(const JsonNode& root);

/// Returns the current transform names that replace `old_name`, or an empty list if `old_name` is not an AugLab name.
[[nodiscard]] std::vector<std::string> find_successor_names(std::string_view old_name, Section section);

/// Converts `old_config` to SmaugLab's earlier config dialect, which has the mix_in_out key. Throws InputError if
/// `old_config` has an unknown block or is already in the current format.
[[nodiscard]] MigrationResult migrate_config(const Json& old_config);

}  // namespace augscope
