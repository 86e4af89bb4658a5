#include "pipeline/presets.h"

#include <ranges>

namespace augscope {

const std::map<std::string, std::string_view>& get_presets() {
  static const std::map<std::string, std::string_view> presets{
#include "presets.inc"
  };
  return presets;
}

std::vector<std::string> list_preset_names() {
  const auto names = std::views::keys(get_presets());
  return {names.begin(), names.end()};
}

}  // namespace augscope
