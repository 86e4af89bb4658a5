#include "config/schema.h"

namespace augscope {
namespace {

Json make_number_schema(const ValueType& type) {
  const bool is_integer = type.kind == ValueType::Kind::Integer;
  const auto convert_bound_to_json = [is_integer](double value) {
    return is_integer ? Json(static_cast<int>(value)) : Json(value);
  };
  Json schema{{"type", is_integer ? "integer" : "number"}};
  if (type.min > -types::kMaxNumber)
    schema[type.is_min_exclusive ? "exclusiveMinimum" : "minimum"] = convert_bound_to_json(type.min);
  if (type.max < (is_integer ? types::kMaxInteger : types::kMaxNumber))
    schema["maximum"] = convert_bound_to_json(type.max);
  if (type.must_be_odd) schema["not"] = {{"multipleOf", 2}};
  return schema;
}

Json make_list_schema(const ValueType& type) {
  Json schema{{"type", "array"}, {"items", make_json_schema(type.subtypes[0])}};
  if (type.min > 0) schema["minItems"] = static_cast<int>(type.min);
  if (type.max < types::kMaxListLength) schema["maxItems"] = static_cast<int>(type.max);
  if (type.order >= ValueType::Order::StrictlyAscending) schema["uniqueItems"] = true;
  return schema;
}

Json make_object_schema(const ValueType& type) {
  Json schema{{"type", "object"}, {"additionalProperties", false}, {"properties", Json::object()}};
  if (type.allow_comments) schema["patternProperties"] = {{"^_", Json::object()}};
  for (const Parameter& field : type.fields) {
    Json property{{"description", field.description}};
    if (field.is_required()) {
      schema["required"].push_back(field.name);
    } else if (!field.default_value.is_null()) {
      property["default"] = field.default_value;
    }
    property.update(make_json_schema(field.type));
    schema["properties"][field.name] = std::move(property);
  }
  return schema;
}

}  // namespace

Json make_json_schema(const ValueType& type) {
  using Kind = ValueType::Kind;
  switch (type.kind) {
    case Kind::Null:
      return {{"type", "null"}};
    case Kind::Boolean:
      return {{"type", "boolean"}};
    case Kind::String:
      return {{"type", "string"}};
    case Kind::Integer:
    case Kind::Number:
      return make_number_schema(type);
    case Kind::Choice:
      return {{"enum", type.choices}};
    case Kind::List:
      return make_list_schema(type);
    case Kind::Object:
      return make_object_schema(type);
    default:
      break;
  }
  // Editors report clearer errors for a nullable "type" than for an "anyOf" of two schemas.
  if (Json first_schema = make_json_schema(type.subtypes[0]);
      type.subtypes.size() == 2 && type.subtypes[1].kind == Kind::Null && first_schema.contains("type")) {
    first_schema["type"] = Json::array({first_schema["type"], "null"});
    return first_schema;
  }
  Json alternatives = Json::array();
  for (const ValueType& subtype : type.subtypes) alternatives.push_back(make_json_schema(subtype));
  return {{"anyOf", alternatives}};
}

}  // namespace augscope
