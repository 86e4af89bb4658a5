#include "formats/json_document.h"

#include <map>
#include <ranges>
#include <set>

#include "base/limits.h"
#include "base/text.h"

namespace augscope {
namespace {

constexpr const char* kMissingCommaMessage = "missing comma before this string";
constexpr std::string_view kJsonWhitespace = " \t\r\n";

std::size_t find_string_end(std::string_view text, std::size_t quote_offset) {
  std::size_t offset = quote_offset + 1;
  while (offset < text.size() && text[offset] != '"') offset += text[offset] == '\\' ? 2 : 1;
  return std::min(offset + 1, text.size());
}

/// Replaces NaN and Infinity with zero literals of equal length, so that a strict parser accepts the text and offsets
/// are preserved.
std::string mask_non_finite_literals(std::string_view text) {
  std::string strict_json(text);
  for (std::size_t offset = 0; offset < text.size();) {
    for (const std::string_view literal : {"NaN", "Infinity"}) {
      const bool is_token_start =
          offset == 0 || std::string_view(" \t\r\n:,[-").find(text[offset - 1]) != std::string_view::npos;
      if (is_token_start && text.substr(offset).starts_with(literal) &&
          text.substr(offset + literal.size(), 1).find_first_of("0123456789eE") == std::string_view::npos)
        strict_json.replace(offset, literal.size(), "0." + std::string(literal.size() - 2, '0'));
    }
    offset = text[offset] == '"' ? find_string_end(text, offset) : offset + 1;
  }
  return strict_json;
}

/// Builds a JsonNode tree from SAX events. The events contain no offsets, so the builder consumes one token of the text
/// per event to compute the spans.
class JsonNodeBuilder final : public nlohmann::json_sax<Json> {
 public:
  JsonNodeBuilder(std::string_view text, DiagnosticList& diagnostics)
      : text_(text),
        diagnostics_(diagnostics),
        offset_(text.starts_with("\xEF\xBB\xBF") ? 3 : 0),
        open_containers_(1) {}

  JsonNode take_root() { return std::move(open_containers_.front().children.front()); }

  bool null() override { return add_scalar(nullptr); }
  bool boolean(bool value) override { return add_scalar(value); }
  bool number_integer(number_integer_t value) override { return add_scalar(value); }
  bool number_unsigned(number_unsigned_t value) override { return add_scalar(value); }
  bool number_float(number_float_t value, const string_t& /*literal*/) override {
    add_scalar(value);
    JsonNode& node = open_containers_.back().children.back();
    const char last_character = text_[node.span.end - 1];
    if (last_character == 'N') node.value = std::numeric_limits<double>::quiet_NaN();
    if (last_character == 'y') node.value = std::copysign(std::numeric_limits<double>::infinity(), value);
    return true;
  }
  bool string(string_t& value) override { return add_scalar(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(string_t& name) override {
    pending_key_ = std::move(name);
    pending_key_span_ = consume_token();
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return open_container(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open_container(Json::array()); }
  bool end_object() override { return close_container(); }
  bool end_array() override { return close_container(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    const std::size_t next_offset = std::min(text_.find_first_not_of(kJsonWhitespace, offset_), text_.size());
    const bool has_separator = next_offset < text_.size() && (text_[next_offset] == ',' || text_[next_offset] == ':');
    const std::size_t token_offset =
        has_separator ? std::min(text_.find_first_not_of(kJsonWhitespace, next_offset + 1), text_.size()) : next_offset;
    const std::string_view remaining_text = text_.substr(token_offset);
    if (has_separator && text_[next_offset] == ',' &&
        (remaining_text.starts_with('}') || remaining_text.starts_with(']'))) {
      diagnostics_.add_error({next_offset, next_offset + 1}, "JSON does not allow a trailing comma",
                             {{{next_offset, next_offset + 1}, ""}});
    } else if (const std::string cause = describe_common_syntax_error(remaining_text, has_separator); !cause.empty()) {
      diagnostics_.add_error({token_offset, token_offset + 1}, cause, suggest_fixes(cause, token_offset));
    } else {
      std::string_view parser_message = error.what();
      parser_message = parser_message.substr(
          parser_message.find(parser_message.find(" - ") != std::string_view::npos ? " - " : "] ") + 2);
      parser_message = parser_message.substr(parser_message.find_first_not_of(' '));
      const std::size_t offset = remaining_text.starts_with('"') ? std::max(token_offset, position - 1) : token_offset;
      diagnostics_.add_error(
          {offset, offset + 1},
          fmt::format("invalid JSON: {}", parser_message.substr(0, parser_message.find("; last read"))));
    }
    return false;
  }

 private:
  [[nodiscard]] std::string describe_common_syntax_error(std::string_view remaining_text, bool has_separator) const {
    if (remaining_text.empty())
      return open_containers_.size() > 1 ? "unexpected end of input: missing closing bracket"
                                         : "the JSON document is empty";
    if (text_.substr(0, 4).find('\0') != std::string_view::npos)
      return "unsupported text encoding: save the file as UTF-8";
    if (remaining_text.starts_with("//") || remaining_text.starts_with("/*") || remaining_text.starts_with('#')) {
      return "JSON does not allow comments: use a key that starts with _ instead";
    }
    if (remaining_text.starts_with('\'') || remaining_text.starts_with("“") || remaining_text.starts_with("”"))
      return "JSON strings require ASCII double quotes";
    if (remaining_text.starts_with("True") || remaining_text.starts_with("False") ||
        remaining_text.starts_with("None")) {
      return "Python literal in JSON: expected true, false or null";
    }
    if (!has_separator && remaining_text.starts_with('"') && pending_key_span_.end != offset_ &&
        !open_containers_.back().children.empty() && open_containers_.size() > 1) {
      return kMissingCommaMessage;
    }
    return {};
  }

  [[nodiscard]] std::vector<TextEdit> suggest_fixes(const std::string& cause, std::size_t token_offset) const {
    if (cause == kMissingCommaMessage) return {{{offset_, offset_}, ","}};
    for (const auto& [python_literal, json_literal] :
         {std::pair<std::string_view, const char*>{"True", "true"}, {"False", "false"}, {"None", "null"}}) {
      if (text_.substr(token_offset).starts_with(python_literal))
        return {{{token_offset, token_offset + python_literal.size()}, json_literal}};
    }
    return {};
  }

  TextSpan consume_token() {
    const std::size_t token_offset = text_.find_first_not_of(" \t\r\n,:", offset_);
    if (text_[token_offset] == '"') {
      offset_ = find_string_end(text_, token_offset);
    } else {
      offset_ =
          std::min(std::max(text_.find_first_of(" \t\r\n,:[]{}\"/#", token_offset), token_offset + 1), text_.size());
    }
    return {token_offset, offset_};
  }

  JsonNode make_node(Json value) {
    return {
        std::move(value), consume_token(), std::exchange(pending_key_, {}), std::exchange(pending_key_span_, {}), {}};
  }

  bool add_scalar(Json value) {
    open_containers_.back().children.push_back(make_node(std::move(value)));
    return true;
  }

  bool open_container(Json empty_container) {
    open_containers_.push_back(make_node(std::move(empty_container)));
    if (open_containers_.size() <= limits::kMaxConfigDepth + 1) return true;
    diagnostics_.add_error(open_containers_.back().span,
                           fmt::format("the nesting depth exceeds the limit of {}", limits::kMaxConfigDepth));
    return false;
  }

  bool close_container() {
    JsonNode node = std::move(open_containers_.back());
    open_containers_.pop_back();
    node.span.end = consume_token().end;
    open_containers_.back().children.push_back(std::move(node));
    return true;
  }

  std::string_view text_;
  DiagnosticList& diagnostics_;
  std::size_t offset_;
  std::vector<JsonNode> open_containers_;
  std::string pending_key_;
  TextSpan pending_key_span_;
};

}  // namespace

const JsonNode* JsonNode::find(std::string_view name) const {
  for (const JsonNode& child : children | std::views::reverse) {
    if (value.is_object() && child.key == name) return &child;
  }
  return nullptr;
}

Json JsonNode::to_json() const {
  Json json = value;
  if (!json.is_object()) {
    for (const JsonNode& child : children) json.push_back(child.to_json());
    return json;
  }
  // Index the keys separately: ordered_json lookup is linear, and a dataset.json may have one key per case.
  Json::object_t::Container& members = json.get_ref<Json::object_t&>();
  members.reserve(children.size());
  std::map<std::string_view, std::size_t> index_by_key;
  for (const JsonNode& child : children) {
    const auto [entry, is_new] = index_by_key.emplace(child.key, members.size());
    if (is_new) members.emplace_back(child.key, nullptr);
    members[entry->second].second = child.to_json();
  }
  return json;
}

std::optional<JsonNode> parse_json_document(std::string_view text, DiagnosticList& diagnostics) {
  JsonNodeBuilder builder(text, diagnostics);
  if (!Json::sax_parse(mask_non_finite_literals(text), &builder)) return std::nullopt;
  return builder.take_root();
}

void report_duplicate_keys(const JsonNode& node, DiagnosticList& diagnostics) {
  std::set<std::string_view> seen_keys;
  for (const JsonNode& child : node.children) {
    if (node.value.is_object() && child.is_comment()) continue;
    if (node.value.is_object() && !seen_keys.insert(child.key).second) {
      diagnostics.add_error(
          child.key_span, fmt::format("duplicate key {}: keys must be unique within an object", quote_text(child.key)));
    }
    report_duplicate_keys(child, diagnostics);
  }
}

}  // namespace augscope
