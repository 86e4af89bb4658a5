#include "ui/input/models/preview_options.h"

#include "transforms/registry.h"

namespace augscope {

void PreviewOptions::set_override(const std::string& transform_name, Override override_mode) {
  const auto is_normalization_scheme = [](const std::string& candidate_name) {
    return ConfiguredTransform{find_transform_descriptor(candidate_name)}.is_normalization_scheme();
  };
  if (override_mode == Override::Force && is_normalization_scheme(transform_name))
    std::erase_if(overrides, [&](const auto& override_entry) {
      return override_entry.second == Override::Force && is_normalization_scheme(override_entry.first);
    });
  overrides[transform_name] = override_mode;
  if (override_mode == Override::None) overrides.erase(transform_name);
}

}  // namespace augscope
