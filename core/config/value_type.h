// The types and constraints of config parameters. Validation, the JSON Schema and the reference are derived from them.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "formats/json_document.h"

namespace augscope {

struct Parameter;

struct ValueType {
  enum class Kind : std::uint8_t { Null, Boolean, Integer, Number, String, Choice, List, Object, Union };
  enum class Order : std::uint8_t { Any, Ascending, StrictlyAscending, Distinct };

  Kind kind = Kind::Null;
  double min = 0;  ///< `min` and `max` are the bounds of a number or of a list's length.
  double max = 0;
  bool is_min_exclusive = false;
  bool must_be_odd = false;
  Order order = Order::Any;
  std::vector<Json> choices;
  std::vector<ValueType> subtypes;  ///< The item type of a List, or the alternatives of a Union.
  std::vector<Parameter> fields;    ///< The members of an Object, validated by Params instead of validate().
  bool allow_comments = false;      ///< If true, an Object also accepts keys that start with "_".

  /// Adds an error, prefixed with `key_path`, to `diagnostics` for each constraint of this type that `node` violates.
  void validate(const JsonNode& node, const std::string& key_path, DiagnosticList& diagnostics) const;
  /// Returns a human-readable description, such as "a number from 0 to 1".
  [[nodiscard]] std::string describe() const;
  /// Returns an arbitrary value of this type.
  [[nodiscard]] Json make_example() const;
  [[nodiscard]] ValueType with_order(Order item_order) const;
};

struct Parameter {
  std::string name;
  ValueType type;
  Json default_value;  ///< The default value, or Json::value_t::discarded if the parameter is required.
  std::string description;
  bool is_extension = false;  ///< True for a key of augscope's own, which SmaugLab rejects.

  [[nodiscard]] bool is_required() const { return default_value.is_discarded(); }
};

[[nodiscard]] ValueType operator|(ValueType lhs, const ValueType& rhs);

namespace types {

/// The default maximum magnitude of a numeric parameter. It is below the float32 maximum.
inline constexpr double kMaxNumber = 1e30;
inline constexpr int kMaxInteger = std::numeric_limits<int>::max();
inline constexpr int kMaxListLength = 4096;

[[nodiscard]] ValueType make_null();
[[nodiscard]] ValueType make_boolean();
[[nodiscard]] ValueType make_string();
[[nodiscard]] ValueType make_number(double min = -kMaxNumber, double max = kMaxNumber);
[[nodiscard]] ValueType make_positive_number(double max = kMaxNumber);
[[nodiscard]] ValueType make_fraction();
[[nodiscard]] ValueType make_integer(int min, int max = kMaxInteger);
[[nodiscard]] ValueType make_odd_integer(int max);
[[nodiscard]] ValueType make_choice(std::vector<Json> choices);
[[nodiscard]] ValueType make_list(const ValueType& item_type, int min_length = 0, int max_length = kMaxListLength);
[[nodiscard]] ValueType make_fixed_list(const ValueType& item_type, int list_length);
/// Returns the type of an ascending pair [low, high].
[[nodiscard]] ValueType make_interval(const ValueType& item_type);
[[nodiscard]] ValueType make_number_or_interval(const ValueType& item_type);
[[nodiscard]] ValueType make_object(std::vector<Parameter> fields, bool allow_comments = false);

}  // namespace types
}  // namespace augscope
