#include "ui/editor/models/parameter_field.h"

#include <QRegularExpression>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "ui/common/models/qstring_conversion.h"
#include "ui/editor/models/config_document.h"

namespace augscope {
namespace {

bool is_numeric_type(const ValueType& type) {
  return type.kind == ValueType::Kind::Number || type.kind == ValueType::Kind::Integer;
}

}  // namespace

ParameterField::ParameterField(KeyPath key_path)
    : key_path_(std::move(key_path)), parameter_(find_declaration(get_cached_config_type(), key_path_)) {}

const ValueType* ParameterField::find_alternative(ValueType::Kind kind) const {
  const std::vector<const ValueType*> alternatives = list_alternatives(parameter_->type);
  const auto match = std::ranges::find(alternatives, kind, &ValueType::kind);
  return match != alternatives.end() ? *match : nullptr;
}

const ValueType* ParameterField::find_numeric_type() const {
  for (const ValueType* type : list_alternatives(parameter_->type)) {
    if (is_numeric_type(*type)) return type;
    if (type->kind == ValueType::Kind::List && type->min == 2 && type->max == 2 && is_numeric_type(type->subtypes[0]))
      return type->subtypes.data();
  }
  return nullptr;
}

bool ParameterField::accepts_flip_axis_list() const {
  const ValueType* list_type = find_alternative(ValueType::Kind::List);
  return list_type != nullptr &&
         std::ranges::any_of(list_alternatives(list_type->subtypes[0]), [](const ValueType* item_type) {
           return std::ranges::count(item_type->choices, Json(kAnatomicalAxisNames[0])) > 0;
         });
}

std::vector<Json> ParameterField::list_choices() const {
  std::vector<Json> choices;
  for (const ValueType* type : list_alternatives(parameter_->type)) {
    if (type->kind == ValueType::Kind::Boolean) choices.insert(choices.end(), {true, false});
    choices.insert(choices.end(), type->choices.begin(), type->choices.end());
    // Beside named choices, a short integer range is enumerated: an array axis beside "LR", "AP" and "SI".
    if (type->kind == ValueType::Kind::Integer && type->max - type->min < 3 &&
        find_alternative(ValueType::Kind::Choice) != nullptr) {
      for (auto value = static_cast<int>(type->min); value <= type->max; ++value) choices.emplace_back(value);
      continue;
    }
    if (type->kind != ValueType::Kind::Boolean && type->kind != ValueType::Kind::Choice &&
        type->kind != ValueType::Kind::Null)
      return {};
  }
  if (parameter_->default_value.is_null()) choices.emplace_back(nullptr);
  return choices;
}

std::pair<double, double> ParameterField::compute_slider_range(const Json& value) const {
  const ValueType& type = *find_numeric_type();
  double max_magnitude = 0;
  for (const Json& reference_value : {value, parameter_->is_required() ? Json() : parameter_->default_value}) {
    for (const Json& item : reference_value)
      max_magnitude = std::max(
          max_magnitude, item.is_number() && std::isfinite(item.get<double>()) ? 2 * std::abs(item.get<double>()) : 0);
  }
  max_magnitude = std::max(max_magnitude, max_magnitude > 0 && type.kind == ValueType::Kind::Number ? 0.0
                                          : type.kind == ValueType::Kind::Number                    ? 1.0
                                                                                                    : 10.0);
  const double upper_bound = type.max - type.min <= 10 ? type.max : std::min(type.max, max_magnitude);
  const double lower_bound = type.max - type.min <= 10 ? type.min : std::max(type.min, -max_magnitude);
  return {type.is_min_exclusive ? lower_bound + (upper_bound - lower_bound) / 20 : lower_bound, upper_bound};
}

std::string ParameterField::format_value(double number) const {
  const ValueType& type = *this->find_numeric_type();
  if (type.kind == ValueType::Kind::Number) return format_number(std::abs(number) < 1e-12 ? 0 : number, 3);
  return fmt::format("{}", type.must_be_odd ? 2 * std::llround((number - 1) / 2) + 1 : std::llround(number));
}

std::string convert_input_to_json(const std::string& input_text, const ParameterField& field, bool is_scalar) {
  QString text = to_qstring(input_text).trimmed();
  static const QRegularExpression leading_decimal_point_pattern(QStringLiteral(R"((?<![\d\w"/.])\.(?=\d))"));
  const auto is_json = [](const QString& candidate_text) { return Json::accept(candidate_text.toStdString()); };
  if (is_json(text)) return text.toStdString();
  if (field.find_alternative(ValueType::Kind::String) != nullptr ||
      (field.find_alternative(ValueType::Kind::Choice) != nullptr && !text.isEmpty() && text[0].isLetter()))
    return dump_json(text.toStdString());
  text.replace(leading_decimal_point_pattern, QStringLiteral("0."));
  if (is_json(text)) return text.toStdString();
  if (QRegularExpression(QStringLiteral(R"(^-?\d+,\d+$)")).match(text).hasMatch() &&
      (is_scalar || field.accepts_scalar()))
    throw InputError(fmt::format("{}: {} is ambiguous; use a decimal point for a number, or brackets for a list",
                                 field.get_parameter().name, quote_text(input_text)));
  if (const QString list_text = u'[' + text + u']';
      !is_scalar && field.find_alternative(ValueType::Kind::List) != nullptr && is_json(list_text))
    return list_text.toStdString();
  throw InputError(fmt::format("{} must be {}, not {}", field.get_parameter().name,
                               field.get_parameter().type.describe(), quote_text(input_text)));
}

}  // namespace augscope
