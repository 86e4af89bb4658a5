#include "config/text_edits.h"

#include "base/text.h"

namespace augscope {
namespace {

const JsonNode* find_child_node(const JsonNode& node, const std::string& key) {
  for (std::size_t index = 0; node.value.is_array() && index < node.children.size(); ++index) {
    if (key == std::to_string(index)) return &node.children[index];
  }
  return node.find(key);
}

/// Returns the line break and indentation before `offset`, or an empty view if other text precedes it on its line.
std::string_view get_leading_line_break(std::string_view text, std::size_t offset) {
  std::size_t line_break_offset = text.find_last_not_of(" \t", offset - 1);
  if (line_break_offset == std::string_view::npos || text[line_break_offset] != '\n') return {};
  if (line_break_offset > 0 && text[line_break_offset - 1] == '\r') --line_break_offset;
  return text.substr(line_break_offset, offset - line_break_offset);
}

}  // namespace

const JsonNode* find_node(const JsonNode& root, const KeyPath& path) {
  const JsonNode* node = &root;
  for (const std::string& key : path) node = node != nullptr ? find_child_node(*node, key) : nullptr;
  return node;
}

TextEdit make_set_value_edit(std::string_view text, const JsonNode& root, const KeyPath& path,
                             const std::string& value_json) {
  const JsonNode* node = &root;
  auto key_iterator = path.begin();
  for (; key_iterator != path.end() && find_child_node(*node, *key_iterator) != nullptr; ++key_iterator)
    node = find_child_node(*node, *key_iterator);
  if (key_iterator == path.end()) return {node->span, value_json};
  std::string member_text = value_json;
  for (auto nested_key_iterator = path.end(); nested_key_iterator-- != key_iterator;)
    member_text =
        fmt::format("{}{}: {}{}", nested_key_iterator != key_iterator ? "{" : "", dump_json(*nested_key_iterator),
                    member_text, nested_key_iterator != key_iterator ? "}" : "");
  if (!node->value.is_object() || node->children.empty()) return {node->span, "{" + member_text + "}"};
  const JsonNode& last_member = node->children.back();
  const std::string_view line_break = get_leading_line_break(text, last_member.key_span.begin);
  return {{last_member.span.end, last_member.span.end},
          fmt::format(",{}{}", line_break.empty() ? " " : line_break, member_text)};
}

TextEdit make_remove_member_edit(const JsonNode& root, const KeyPath& path) {
  const JsonNode* member = find_node(root, path);
  if (member == nullptr || path.empty()) return {};
  const JsonNode& parent = *find_node(root, {path.begin(), path.end() - 1});
  const std::vector<JsonNode>& siblings = parent.children;
  const auto member_index = static_cast<std::size_t>(member - siblings.data());
  if (siblings.size() == 1) return {{parent.span.begin + 1, parent.span.end - 1}, ""};
  if (member_index + 1 == siblings.size()) return {{siblings[member_index - 1].span.end, member->span.end}, ""};
  return {{member->key_span.begin, siblings[member_index + 1].key_span.begin}, ""};
}

std::string format_inline_json(const Json& value) {
  if (!value.is_structured()) return dump_json(value);
  std::vector<std::string> serialized_items;
  for (const auto& [key, item] : value.items())
    serialized_items.push_back((value.is_object() ? dump_json(key) + ": " : "") + format_inline_json(item));
  return fmt::format("{}{}{}", value.is_object() ? "{" : "[", join(serialized_items), value.is_object() ? "}" : "]");
}

}  // namespace augscope
