// Generates the JSON Schema, the config template and the Markdown reference from the transforms' parameter
// declarations.
#pragma once

#include "transforms/transform.h"

namespace augscope {

/// Returns the JSON Schema for config files.
[[nodiscard]] Json generate_config_schema();
/// Returns a config with every transform of `section` at its default values. Required parameters are null.
[[nodiscard]] Json generate_config_template(Section section);
/// Returns the transform reference in Markdown.
[[nodiscard]] std::string generate_reference_page();

}  // namespace augscope
