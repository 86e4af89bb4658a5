#include "config/completion.h"

#include "base/text.h"

namespace augscope {
namespace {

constexpr std::string_view kTokenDelimiters = " \t\r\n,:[]{}";

/// Returns the end offset of the token at `begin`. An unterminated string ends at the end of its line.
std::size_t find_token_end(std::string_view text, std::size_t begin) {
  if (text[begin] != '"') return std::min(text.find_first_of(kTokenDelimiters, begin), text.size());
  std::size_t position = begin + 1;
  while (position < text.size() && text[position] != '"' && text[position] != '\n')
    position += text[position] == '\\' ? 2 : 1;
  return position < text.size() && text[position] == '"' ? position + 1 : std::min(position, text.size());
}

std::string strip_quotes(std::string_view token) {
  std::string result(token);
  std::erase(result, '"');
  return result;
}

void collect_fields(const ValueType& type, std::vector<const Parameter*>& fields) {
  for (const Parameter& field : type.fields) fields.push_back(&field);
  for (const ValueType& subtype : type.subtypes) collect_fields(subtype, fields);
}

/// Returns the fields of the object at `path`. For a list, returns the fields of its item type.
std::vector<const Parameter*> list_fields_at_path(const ValueType& root, const KeyPath& path) {
  std::vector<const Parameter*> fields;
  collect_fields(root, fields);
  for (const std::string& key : path) {
    for (const Parameter* field : std::exchange(fields, {})) {
      if (field->name == key) collect_fields(field->type, fields);
    }
  }
  return fields;
}

void collect_literal_values(const ValueType& type, std::vector<Json>& values) {
  if (type.kind == ValueType::Kind::Boolean) values.insert(values.end(), {true, false});
  if (type.kind == ValueType::Kind::Null) values.emplace_back(nullptr);
  values.insert(values.end(), type.choices.begin(), type.choices.end());
  for (const ValueType& subtype : type.subtypes) collect_literal_values(subtype, values);
}

}  // namespace

CursorContext CursorContext::from_offset(std::string_view text, std::size_t offset) {
  struct Scope {
    bool is_object;
    bool expects_key;
    std::string current_key;
    std::vector<std::string> keys;
  };
  std::vector<Scope> open_scopes;
  CursorContext cursor{.token_span = {offset, offset}};
  std::size_t cursor_nesting_depth = 0;
  bool is_cursor_reached = false;
  const auto record_cursor_context = [&] {
    is_cursor_reached = true;
    cursor_nesting_depth = open_scopes.size();
    cursor.is_key = !open_scopes.empty() && open_scopes.back().expects_key;
    for (const Scope& scope : open_scopes) {
      if (scope.is_object && !(cursor.is_key && &scope == &open_scopes.back()))
        cursor.key_path.push_back(scope.current_key);
    }
  };
  // Scan past the cursor to the end of the enclosing object, to collect the following sibling keys.
  for (std::size_t position = 0; position < text.size();) {
    const char character = text[position];
    const bool is_token = kTokenDelimiters.find(character) == std::string_view::npos;
    const std::size_t token_end = is_token ? find_token_end(text, position) : position + 1;
    const bool is_at_cursor = !is_cursor_reached && is_token && position <= offset && offset <= token_end;
    if (is_at_cursor) cursor.token_span = {position, token_end};
    if (is_at_cursor || (!is_cursor_reached && position >= offset)) record_cursor_context();
    if (character == '{' || character == '[') {
      open_scopes.push_back({character == '{', character == '{', {}, {}});
    } else if (open_scopes.empty()) {
      if (is_cursor_reached) break;
    } else if (character == '}' || character == ']') {
      if (is_cursor_reached && open_scopes.size() == cursor_nesting_depth) break;
      open_scopes.pop_back();
    } else if (character == ',' || character == ':') {
      open_scopes.back().expects_key = open_scopes.back().is_object && character == ',';
    } else if (is_token && open_scopes.back().expects_key && !is_at_cursor) {
      open_scopes.back().keys.push_back(open_scopes.back().current_key =
                                            strip_quotes(text.substr(position, token_end - position)));
    }
    position = token_end;
  }
  if (!is_cursor_reached) record_cursor_context();
  if (cursor_nesting_depth > 0 && cursor_nesting_depth <= open_scopes.size())
    cursor.sibling_keys = open_scopes[cursor_nesting_depth - 1].keys;
  return cursor;
}

const Parameter* find_declaration(const ValueType& root_type, const KeyPath& key_path) {
  if (key_path.empty()) return nullptr;
  const std::vector<const Parameter*> fields = list_fields_at_path(root_type, {key_path.begin(), key_path.end() - 1});
  const auto match = std::ranges::find(fields, key_path.back(), &Parameter::name);
  return match != fields.end() ? *match : nullptr;
}

std::vector<const ValueType*> list_alternatives(const ValueType& type) {
  if (type.kind != ValueType::Kind::Union) return {&type};
  std::vector<const ValueType*> alternatives;
  for (const ValueType& subtype : type.subtypes)
    std::ranges::copy(list_alternatives(subtype), std::back_inserter(alternatives));
  return alternatives;
}

Json make_initial_value(const Parameter& parameter) {
  const ValueType& first_alternative = *list_alternatives(parameter.type)[0];
  if (first_alternative.kind != ValueType::Kind::Object)
    return parameter.is_required() ? first_alternative.make_example() : parameter.default_value;
  Json object = Json::object();
  for (const Parameter& field : first_alternative.fields) {
    if (field.is_required()) object[field.name] = make_initial_value(field);
  }
  return object;
}

std::string format_parameter_help(const Parameter& parameter) {
  if (list_alternatives(parameter.type)[0]->kind == ValueType::Kind::Object) return parameter.description;
  return fmt::format(
      "{}\nType: {}{}", parameter.description, parameter.type.describe(),
      parameter.is_required() ? "\nRequired" : "\nDefault: " + format_inline_json(parameter.default_value));
}

std::vector<Completion> list_completions(const ValueType& root_type, std::string_view text, std::size_t offset) {
  const CursorContext cursor = CursorContext::from_offset(text, offset);
  // For an unterminated string, the replaced span must exclude the remainder of the line and the opening quote of the
  // next key.
  const std::string_view token_suffix = text.substr(offset, cursor.token_span.end - offset);
  const TextSpan span{cursor.token_span.begin, token_suffix.find_first_of(kTokenDelimiters) == std::string_view::npos
                                                   ? cursor.token_span.end
                                                   : offset};
  const std::string typed_prefix = to_lower_case(strip_quotes(text.substr(span.begin, offset - span.begin)));
  const std::string_view following_text =
      text.substr(std::min(text.find_first_not_of(" \t\r\n", span.end), text.size()));
  std::vector<Completion> completions;
  const auto add_completion = [&](const std::string& label, const std::string& help_text,
                                  const std::string& replacement) {
    if (to_lower_case(label).find(typed_prefix) != std::string::npos &&
        std::ranges::count(completions, label, &Completion::label) == 0)
      completions.push_back({label, help_text, {span, replacement}});
  };
  if (cursor.is_key) {
    for (const Parameter* field : list_fields_at_path(root_type, cursor.key_path)) {
      if (std::ranges::count(cursor.sibling_keys, field->name) > 0) continue;
      const std::string value_suffix = following_text.starts_with(':')
                                           ? ""
                                           : fmt::format(": {}{}", format_inline_json(make_initial_value(*field)),
                                                         following_text.starts_with('"') ? "," : "");
      add_completion(field->name, format_parameter_help(*field), dump_json(field->name) + value_suffix);
    }
  } else if (!cursor.key_path.empty()) {
    for (const Parameter* field :
         list_fields_at_path(root_type, {cursor.key_path.begin(), cursor.key_path.end() - 1})) {
      if (field->name != cursor.key_path.back()) continue;
      std::vector<Json> values;
      collect_literal_values(field->type, values);
      if (values.empty() && !field->is_required() && !field->default_value.is_array())
        values.push_back(make_initial_value(*field));
      for (const Json& value : values)
        add_completion(strip_quotes(format_inline_json(value)), format_parameter_help(*field),
                       format_inline_json(value));
    }
  }
  std::ranges::stable_partition(completions, [&](const Completion& completion) {
    return to_lower_case(completion.label).starts_with(typed_prefix);
  });
  return completions;
}

std::string get_hover_help(const ValueType& root_type, std::string_view text, std::size_t offset) {
  CursorContext cursor = CursorContext::from_offset(text, offset);
  if (cursor.token_span.begin == cursor.token_span.end) return "";
  if (cursor.is_key)
    cursor.key_path.push_back(
        strip_quotes(text.substr(cursor.token_span.begin, cursor.token_span.end - cursor.token_span.begin)));
  const Parameter* parameter = find_declaration(root_type, cursor.key_path);
  return parameter != nullptr ? fmt::format("{}\n{}", parameter->name, format_parameter_help(*parameter)) : "";
}

}  // namespace augscope
