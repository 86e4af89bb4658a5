#include "config/value_type.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "config/suggestions.h"

namespace augscope {
namespace {

using Kind = ValueType::Kind;

std::string describe_json_node(const JsonNode& node) {
  if (node.value.is_object()) return "an object";
  if (node.value.is_array()) return fmt::format("a list of length {}", node.children.size());
  if (node.value.is_string()) return "the string " + quote_text(node.value.get<std::string>());
  return node.value.is_number_float() && !std::isfinite(node.value.get<double>())
             ? fmt::format("{:g}", node.value.get<double>())
             : node.value.dump();
}

/// Returns whether `node` has the JSON type and list length of `type`. Used to select the intended alternative of a
/// Union.
bool matches_structure(const ValueType& type, const JsonNode& node) {
  const auto item_count = static_cast<double>(node.children.size());
  switch (type.kind) {
    case Kind::Null:
      return node.value.is_null();
    case Kind::Boolean:
      return node.value.is_boolean();
    case Kind::Integer:
    case Kind::Number:
      return node.value.is_number();
    case Kind::String:
      return node.value.is_string();
    case Kind::Choice:
      return node.value.is_string() || std::ranges::find(type.choices, node.value) != type.choices.end();
    case Kind::Object:
      return node.value.is_object();
    case Kind::List:
      return node.value.is_array() && item_count >= type.min && item_count <= type.max;
    default:
      return std::ranges::any_of(type.subtypes,
                                 [&](const ValueType& subtype) { return matches_structure(subtype, node); });
  }
}

bool satisfies_numeric_constraints(const ValueType& type, double value) {
  const bool is_integrality_satisfied =
      type.kind != Kind::Integer || (value == std::floor(value) && (!type.must_be_odd || std::fmod(value, 2) != 0));
  // Parameters are converted to float, so an exclusive minimum must also reject values that underflow to 0.
  return is_integrality_satisfied &&
         (type.is_min_exclusive ? value >= type.min + std::numeric_limits<float>::min() && value > type.min
                                : value >= type.min) &&
         value <= type.max;
}

void validate_list_items(const ValueType& type, const JsonNode& node, const std::string& key_path,
                         DiagnosticList& diagnostics) {
  const int previous_error_count = diagnostics.get_error_count();
  for (std::size_t i = 0; i < node.children.size(); ++i)
    type.subtypes[0].validate(node.children[i], fmt::format("{}[{}]", key_path, i), diagnostics);
  if (diagnostics.get_error_count() > previous_error_count || type.order == ValueType::Order::Any) return;
  std::set<Json> seen_values;
  for (const JsonNode& item : node.children) {
    const bool is_descending = !seen_values.empty() && item.value < *seen_values.rbegin();
    const bool is_duplicate = !seen_values.insert(item.value).second;
    if (type.order == ValueType::Order::Distinct) {
      if (is_duplicate)
        diagnostics.add_error(item.span,
                              fmt::format("{} contains the duplicate value {}", key_path, item.value.dump()));
    } else if (is_descending || (is_duplicate && type.order == ValueType::Order::StrictlyAscending)) {
      diagnostics.add_error(node.span, fmt::format("{} must be in {}ascending order, not {}", key_path,
                                                   type.order == ValueType::Order::StrictlyAscending ? "strictly " : "",
                                                   node.to_json().dump()));
    }
  }
}

std::string describe_bounds(const ValueType& type) {
  const bool has_max = type.max < (type.kind == Kind::Integer ? types::kMaxInteger : types::kMaxNumber);
  if (type.min <= -types::kMaxNumber) return "";
  if (type.is_min_exclusive)
    return fmt::format(" greater than {:g}{}", type.min, has_max ? fmt::format(" and at most {:g}", type.max) : "");
  return has_max ? fmt::format(" from {:g} to {:g}", type.min, type.max) : fmt::format(" of at least {:g}", type.min);
}

std::string describe_list(const ValueType& type) {
  const std::string item_description = type.subtypes[0].describe();
  if (type.order == ValueType::Order::Ascending || type.order == ValueType::Order::StrictlyAscending)
    return "[low, high], each " + item_description;
  if (type.min == type.max) return fmt::format("a list of {:g} items, each {}", type.min, item_description);
  const std::string length_description = type.min > 1   ? fmt::format("a list of at least {:g} items", type.min)
                                         : type.min > 0 ? "a non-empty list"
                                                        : "a list";
  return fmt::format("{}{}, each {}", length_description,
                     type.max < types::kMaxListLength ? fmt::format(" (at most {:g})", type.max) : "",
                     item_description);
}

}  // namespace

void ValueType::validate(const JsonNode& node, const std::string& key_path, DiagnosticList& diagnostics) const {
  std::string hint;
  std::vector<std::string> suggestions;
  if (matches_structure(*this, node)) {
    if (kind == Kind::Union) {
      // Report the errors of the structurally matching alternative with the fewest errors.
      const auto count_errors = [&](const ValueType& subtype) {
        DiagnosticList trial_diagnostics;
        subtype.validate(node, key_path, trial_diagnostics);
        return matches_structure(subtype, node) ? trial_diagnostics.get_error_count() : types::kMaxInteger;
      };
      std::ranges::min_element(subtypes, {}, count_errors)->validate(node, key_path, diagnostics);
      return;
    }
    if (kind == Kind::List) validate_list_items(*this, node, key_path, diagnostics);
    if (kind == Kind::Choice && std::ranges::find(choices, node.value) == choices.end()) {
      std::vector<std::string> choice_names;
      for (const Json& choice : choices)
        choice_names.push_back(choice.is_string() ? choice.get<std::string>() : choice.dump());
      hint = format_suggestions(suggestions = find_closest_names(node.value.get<std::string>(), choice_names, 2, 0.5));
    } else if ((kind != Kind::Integer && kind != Kind::Number) ||
               satisfies_numeric_constraints(*this, node.value.get<double>())) {
      return;
    } else if (std::abs(node.value.get<double>()) > (kind == Kind::Integer ? types::kMaxInteger : types::kMaxNumber)) {
      hint = fmt::format(", whose magnitude exceeds {:.10g}",
                         kind == Kind::Integer ? types::kMaxInteger : types::kMaxNumber);
    }
  }
  diagnostics.add_error_with_suggestions(
      node.span, fmt::format("{} must be {}, not {}{}", key_path, describe(), describe_json_node(node), hint),
      suggestions);
}

std::string ValueType::describe() const {
  std::vector<std::string> descriptions;
  switch (kind) {
    case Kind::Null:
      return "null";
    case Kind::Boolean:
      return "true or false";
    case Kind::Integer:
      return (must_be_odd ? "an odd integer" : "an integer") + describe_bounds(*this);
    case Kind::Number:
      return "a number" + describe_bounds(*this);
    case Kind::String:
      return "a string";
    case Kind::List:
      return describe_list(*this);
    case Kind::Object:
      return "an object";
    case Kind::Choice:
      for (const Json& choice : choices) descriptions.push_back(choice.dump());
      return join(descriptions, " or ");
    default:
      for (const ValueType& subtype : subtypes) {
        if (descriptions.empty() || descriptions.back() != subtype.describe())
          descriptions.push_back(subtype.describe());
      }
      return join(descriptions, "; or ");
  }
}

Json ValueType::make_example() const {
  switch (kind) {
    case Kind::Null:
      return nullptr;
    case Kind::Boolean:
      return false;
    case Kind::Integer:
    case Kind::Number:
      return std::clamp(1.0, min, max);
    case Kind::String:
      return "";
    case Kind::Choice:
      return choices[0];
    case Kind::List:
      return Json::array_t(static_cast<std::size_t>(min), subtypes[0].make_example());
    case Kind::Object:
      return Json::object();
    default:
      return subtypes[0].make_example();
  }
}

ValueType ValueType::with_order(Order item_order) const {
  ValueType copy = *this;
  copy.order = item_order;
  return copy;
}

ValueType operator|(ValueType lhs, const ValueType& rhs) {
  if (lhs.kind != Kind::Union) lhs = {.kind = Kind::Union, .subtypes = {lhs}};
  lhs.subtypes.push_back(rhs);
  return lhs;
}

namespace types {

ValueType make_null() { return {}; }
ValueType make_boolean() { return {.kind = Kind::Boolean}; }
ValueType make_string() { return {.kind = Kind::String}; }
ValueType make_number(double min, double max) { return {.kind = Kind::Number, .min = min, .max = max}; }
ValueType make_positive_number(double max) { return {.kind = Kind::Number, .max = max, .is_min_exclusive = true}; }
ValueType make_fraction() { return make_number(0, 1); }
ValueType make_integer(int min, int max) { return {.kind = Kind::Integer, .min = 1.0 * min, .max = 1.0 * max}; }
ValueType make_odd_integer(int max) { return {.kind = Kind::Integer, .min = 1, .max = 1.0 * max, .must_be_odd = true}; }
ValueType make_choice(std::vector<Json> choices) { return {.kind = Kind::Choice, .choices = std::move(choices)}; }
ValueType make_list(const ValueType& item_type, int min_length, int max_length) {
  return {.kind = Kind::List, .min = 1.0 * min_length, .max = 1.0 * max_length, .subtypes = {item_type}};
}
ValueType make_fixed_list(const ValueType& item_type, int list_length) {
  return make_list(item_type, list_length, list_length);
}
ValueType make_interval(const ValueType& item_type) {
  return make_fixed_list(item_type, 2).with_order(ValueType::Order::Ascending);
}
ValueType make_number_or_interval(const ValueType& item_type) { return item_type | make_interval(item_type); }
ValueType make_object(std::vector<Parameter> fields, bool allow_comments) {
  return {.kind = Kind::Object, .fields = std::move(fields), .allow_comments = allow_comments};
}

}  // namespace types
}  // namespace augscope
