#pragma once

#include "config/value_type.h"

namespace augscope {

/// Converts `type` to JSON Schema draft 7. The schema cannot express ascending order; ValueType::validate() checks it.
[[nodiscard]] Json make_json_schema(const ValueType& type);

}  // namespace augscope
