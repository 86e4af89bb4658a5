// Serializes structs under explicit keys, so that renaming a member does not change a stored format.
#pragma once

#include <tuple>
#include <utility>

#include "base/json.h"

namespace augscope {

/// Writes the members of `object` to `json`. `fields` is a tuple of (key, pointer to member) pairs.
template <class Object, class Fields>
void write_json_fields(Json& json, const Object& object, const Fields& fields) {
  std::apply([&](const auto&... field) { ((json[field.first] = object.*field.second), ...); }, fields);
}

/// Reads the members in `fields` from `json` into `object`. Throws Json::exception for a missing key or a value of the
/// wrong type.
template <class Object, class Fields>
void read_json_fields(const Json& json, Object& object, const Fields& fields) {
  std::apply([&](const auto&... field) { (json.at(field.first).get_to(object.*field.second), ...); }, fields);
}

}  // namespace augscope
