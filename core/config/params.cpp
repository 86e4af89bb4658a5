#include "config/params.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "config/suggestions.h"

namespace augscope {
namespace {

/// Returns the current name if `key` is from an earlier SmaugLab version, and otherwise the most similar accepted keys.
std::vector<std::string> suggest_similar_keys(std::string_view key, const std::vector<std::string>& accepted_keys) {
  static const std::map<std::string_view, std::string> renamed_keys{{"probability", "p"}, {"shear", "shears"}};
  const auto match = renamed_keys.find(key);
  return match != renamed_keys.end() && std::ranges::count(accepted_keys, match->second) > 0
             ? std::vector{match->second}
             : find_closest_names(key, accepted_keys);
}

/// Returns a specific explanation for the unknown key of `member`, or an empty string if the key may be a typo.
std::string explain_unknown_key(const JsonNode& member) {
  if (member.key == "kernel_type" || member.key == "func" || member.key == "invert_image" || member.key == "one_dim")
    return "; each value of this key is now a separate transform: see `augscope list`.";
  return member.is_comment() ? "; comment keys are not allowed in this block." : "";
}

}  // namespace

void from_json(const Json& json, Range& range) {
  range =
      json.is_array() ? Range{json[0].get<float>(), json[1].get<float>()} : Range{json.get<float>(), json.get<float>()};
}

Params::Params(const JsonNode* block, std::string key_prefix, ParseContext& context, bool allow_comments)
    : block_(block), key_prefix_(std::move(key_prefix)), context_(context), allow_comments_(allow_comments) {}

Json Params::read_value(const std::string& key, ValueType type, Json default_value, std::string description) {
  if (null_is_default_) type = type | types::make_null();
  const Parameter& parameter =
      declarations_.emplace_back(Parameter{key, std::move(type), std::move(default_value), std::move(description)});
  Json result = parameter.is_required() ? parameter.type.make_example() : parameter.default_value;
  const JsonNode* node = find_member(key);
  if (parameter.is_required() && (node == nullptr || node->value.is_null())) {
    report_error(key, fmt::format("{}: expected {}", node == nullptr ? "is required" : "is required and cannot be null",
                                  parameter.type.describe()));
  } else if (node != nullptr && !(null_is_default_ && node->value.is_null())) {
    const int previous_error_count = context_.diagnostics.get_error_count();
    parameter.type.validate(*node, format_key_path(key), context_.diagnostics);
    if (context_.diagnostics.get_error_count() == previous_error_count) result = node->to_json();
  }
  resolved_values_[key] = result;
  return result;
}

bool Params::read_bool(const std::string& key, Json default_value, std::string description) {
  return read_as<bool>(key, types::make_boolean(), std::move(default_value), std::move(description));
}

float Params::read_float(const std::string& key, ValueType type, Json default_value, std::string description) {
  return read_as<float>(key, std::move(type), std::move(default_value), std::move(description));
}

float Params::read_probability(const std::string& key, Json default_value, std::string description) {
  return read_float(key, types::make_fraction(), std::move(default_value), std::move(description));
}

int Params::read_int(const std::string& key, ValueType type, Json default_value, std::string description) {
  return read_as<int>(key, std::move(type), std::move(default_value), std::move(description));
}

Range Params::read_range(const std::string& key, ValueType type, Json default_value, std::string description) {
  return read_as<Range>(key, std::move(type), std::move(default_value), std::move(description));
}

std::vector<int> Params::read_int_list(const std::string& key, ValueType type, Json default_value,
                                       std::string description) {
  // Iterating over a Json visits a scalar once and null zero times.
  std::vector<int> integers;
  for (const Json& item : read_value(key, std::move(type), std::move(default_value), std::move(description)))
    integers.push_back(item.get<int>());
  return integers;
}

bool Params::read_object(const std::string& key, std::string description, const Reader& reader, bool allow_comments) {
  const JsonNode* node = find_member(key);
  const bool is_present = node != nullptr && node->value.is_object();
  Params nested_params(is_present ? node : nullptr, format_key_path(key), context_, allow_comments);
  reader(nested_params);
  nested_params.report_unknown_keys();
  declarations_.push_back(
      {key, nested_params.get_declared_type() | types::make_null(), nullptr, std::move(description)});
  if (node != nullptr) declarations_.back().type.validate(*node, format_key_path(key), context_.diagnostics);
  resolved_values_[key] = is_present ? nested_params.get_resolved_values() : Json();
  return is_present;
}

Json Params::read_variant(const JsonNode* node, const std::string& key_prefix, const std::vector<Variant>& variants,
                          const std::vector<std::pair<std::string, std::string>>& misplaced_types) {
  std::vector<Json> type_names(variants.size());
  std::ranges::transform(variants, type_names.begin(), &Variant::type_name);
  Params nested_params(node, key_prefix, context_);
  const JsonNode* type_node = nested_params.find_member("type");
  for (const auto& [type, expected_key] : misplaced_types) {
    if (type_node == nullptr || type_node->value != type) continue;
    nested_params.report_error("type", fmt::format("{} is valid only in {}", quote_text(type), expected_key));
    return {};
  }
  const int previous_error_count = context_.diagnostics.get_error_count();
  const Json type = nested_params.read_value("type", types::make_choice(type_names), make_required_marker(), "");
  if (context_.diagnostics.get_error_count() > previous_error_count) return {};
  variants[std::ranges::find(type_names, type) - type_names.begin()].reader(nested_params);
  nested_params.report_unknown_keys();
  return nested_params.get_resolved_values();
}

void Params::read_variants(const std::string& key, std::string description, const std::vector<Variant>& variants,
                           bool is_list, const std::vector<std::pair<std::string, std::string>>& misplaced_types) {
  ValueType variant_type{.kind = ValueType::Kind::Union};
  for (const Variant& variant : variants) {
    Params variant_params(nullptr, "", context_);
    variant_params.read_value("type", types::make_choice({variant.type_name}), make_required_marker(),
                              "Selects the block type.");
    variant.reader(variant_params);
    variant_type.subtypes.push_back(variant_params.get_declared_type());
  }
  declarations_.push_back({key, (is_list ? types::make_list(variant_type, 0, 8) : variant_type) | types::make_null(),
                           nullptr, std::move(description)});
  const JsonNode* node = find_member(key);
  const int previous_error_count = context_.diagnostics.get_error_count();
  if (node != nullptr) declarations_.back().type.validate(*node, format_key_path(key), context_.diagnostics);
  if (node == nullptr || node->value.is_null() || context_.diagnostics.get_error_count() > previous_error_count) {
    const JsonNode default_node{.value = Json::object(),
                                .children = {JsonNode{.value = variants[0].type_name, .key = "type"}}};
    const Json default_variant = read_variant(&default_node, format_key_path(key), variants, misplaced_types);
    resolved_values_[key] = is_list ? Json::array({default_variant}) : default_variant;
  } else if (is_list) {
    resolved_values_[key] = Json::array();
    for (std::size_t i = 0; i < node->children.size(); ++i) {
      resolved_values_[key].push_back(
          read_variant(&node->children[i], fmt::format("{}[{}]", format_key_path(key), i), variants, misplaced_types));
    }
  } else {
    resolved_values_[key] = read_variant(node, format_key_path(key), variants, misplaced_types);
  }
}

void Params::mark_as_extension(const std::string& key) {
  std::ranges::find(declarations_, key, &Parameter::name)->is_extension = true;
}

void Params::reject_key(const std::string& key, const std::string& reason) {
  rejected_keys_.push_back(key);
  if (const JsonNode* node = find_member(key))
    context_.diagnostics.add_error(node->key_span, fmt::format("{} is not accepted: {}", format_key_path(key), reason));
}

bool Params::has_value(std::string_view key) const {
  return find_member(key) != nullptr && !find_member(key)->value.is_null();
}

void Params::report_error(std::string_view key, const std::string& message) {
  if (has_block()) context_.diagnostics.add_error(get_span(key), fmt::format("{} {}", format_key_path(key), message));
}

void Params::report_warning(std::string_view key, const std::string& message) {
  if (has_block()) context_.diagnostics.add_warning(get_span(key), fmt::format("{} {}", format_key_path(key), message));
}

void Params::report_unknown_keys() {
  if (!has_block() || ignore_unknown_keys_) return;
  std::vector<std::string> accepted_keys(declarations_.size());
  std::ranges::transform(declarations_, accepted_keys.begin(), &Parameter::name);
  for (const JsonNode& member : block_->children) {
    const bool is_known =
        std::ranges::count(accepted_keys, member.key) + std::ranges::count(rejected_keys_, member.key) > 0;
    if (is_known || (allow_comments_ && member.is_comment())) continue;
    const std::vector<std::string> suggestions = explain_unknown_key(member).empty()
                                                     ? suggest_similar_keys(member.key, accepted_keys)
                                                     : std::vector<std::string>{};
    const std::string hint = explain_unknown_key(member) + format_suggestions(suggestions);
    context_.diagnostics.add_error_with_suggestions(
        member.key_span,
        fmt::format("unknown key {}{}{}{} Accepted: {}", quote_text(member.key), key_prefix_.empty() ? "" : " in ",
                    key_prefix_, hint.empty() ? "." : hint, join(accepted_keys)),
        suggestions);
  }
}

const JsonNode* Params::find_member(std::string_view key) const { return has_block() ? block_->find(key) : nullptr; }

TextSpan Params::get_span(std::string_view key) const {
  if (const JsonNode* node = find_member(key)) return node->span;
  return block_->key.empty() ? block_->span : block_->key_span;
}

std::string Params::format_key_path(std::string_view key) const {
  return fmt::format("{}{}{}", key_prefix_, key_prefix_.empty() || key.empty() ? "" : ".", key);
}

}  // namespace augscope
