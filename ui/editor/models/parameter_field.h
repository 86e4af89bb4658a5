// Describes one declared config parameter for form widgets and parameter sweeps.
#pragma once

#include "config/completion.h"

namespace augscope {

class ParameterField {
 public:
  /// `key_path` must name a declared parameter.
  explicit ParameterField(KeyPath key_path);

  [[nodiscard]] const KeyPath& get_key_path() const { return key_path_; }
  [[nodiscard]] const Parameter& get_parameter() const { return *parameter_; }
  /// Returns the first alternative of the parameter's type that has `kind`, or null.
  [[nodiscard]] const ValueType* find_alternative(ValueType::Kind kind) const;
  /// Returns the parameter's scalar numeric type or the element type of its [min, max] range; null if it accepts
  /// neither.
  [[nodiscard]] const ValueType* find_numeric_type() const;
  [[nodiscard]] bool accepts_scalar() const {
    return find_alternative(ValueType::Kind::Number) != nullptr ||
           find_alternative(ValueType::Kind::Integer) != nullptr;
  }
  /// Returns whether the parameter accepts a list of anatomical axes.
  [[nodiscard]] bool accepts_flip_axis_list() const;
  /// Returns the allowed values if the parameter accepts only enumerated values, and an empty list otherwise.
  [[nodiscard]] std::vector<Json> list_choices() const;

  /// Returns the (min, max) of a slider: the declared bounds if they are at most 10 apart, otherwise a range that
  /// contains the default and `value`.
  [[nodiscard]] std::pair<double, double> compute_slider_range(const Json& value) const;
  /// Formats `number` as JSON: three significant digits, or the nearest integer (odd, if the type requires it).
  [[nodiscard]] std::string format_value(double number) const;

 private:
  KeyPath key_path_;
  const Parameter* parameter_;
};

/// Converts `input_text` to JSON, adding a leading zero to ".5", brackets to a list and quotes to a string. Throws
/// InputError if the input is ambiguous or invalid for `field`.
[[nodiscard]] std::string convert_input_to_json(const std::string& input_text, const ParameterField& field,
                                                bool is_scalar);

}  // namespace augscope
