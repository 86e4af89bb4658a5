// The preset configs from configs/, embedded in the binary.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace augscope {

/// Returns the JSON text of each preset, keyed by name.
[[nodiscard]] const std::map<std::string, std::string_view>& get_presets();
[[nodiscard]] std::vector<std::string> list_preset_names();

}  // namespace augscope
