// Editor completion and hover help at a byte offset in config text, which may be invalid JSON during editing.
#pragma once

#include "config/text_edits.h"
#include "config/value_type.h"

namespace augscope {

struct CursorContext {
  KeyPath key_path;  ///< The key path of the enclosing object if `is_key`, else of the value.
  bool is_key = false;
  TextSpan token_span;                    ///< The span of the token at the cursor; empty between tokens.
  std::vector<std::string> sibling_keys;  ///< The other keys of the enclosing object.

  [[nodiscard]] static CursorContext from_offset(std::string_view text, std::size_t offset);
};

/// Returns the parameter declared at `key_path`, or null if there is none.
[[nodiscard]] const Parameter* find_declaration(const ValueType& root_type, const KeyPath& key_path);
/// Returns the flattened alternatives of a Union, or only `type` for any other kind.
[[nodiscard]] std::vector<const ValueType*> list_alternatives(const ValueType& type);
/// Returns a valid initial value for `parameter`: its default, an example if it is required, or an object of its
/// required keys.
[[nodiscard]] Json make_initial_value(const Parameter& parameter);
/// Returns the description, type and default value of `parameter`, one per line.
[[nodiscard]] std::string format_parameter_help(const Parameter& parameter);

struct Completion {
  std::string label;
  std::string help_text;
  TextEdit edit;
};

/// Returns the keys or values that are valid at `offset` and contain the text typed before the cursor.
[[nodiscard]] std::vector<Completion> list_completions(const ValueType& root_type, std::string_view text,
                                                       std::size_t offset);
/// Returns the help text for the parameter at `offset`, or an empty string if there is no declared parameter.
[[nodiscard]] std::string get_hover_help(const ValueType& root_type, std::string_view text, std::size_t offset);

}  // namespace augscope
