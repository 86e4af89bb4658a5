#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace augscope {

/// The byte range [begin, end) of a config's text.
struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// An edit that replaces the byte range `span` with `replacement_text`.
struct TextEdit {
  TextSpan span;
  std::string replacement_text;

  [[nodiscard]] std::string apply_to(std::string document) const {
    return document.replace(span.begin, span.end - span.begin, replacement_text);
  }
};

struct Diagnostic {
  enum class Severity : std::uint8_t { Warning, Error };
  Severity severity = Severity::Error;
  TextSpan span;
  std::string message;
  std::vector<TextEdit> fixes;  ///< Alternative fixes, most likely first.
  int line = 0;                 ///< The 1-based line number.
  int column = 0;               ///< The 1-based column number, in code points.

  /// Returns `source_name:line:column: severity: message`, where severity is "error" or "warning".
  [[nodiscard]] std::string format_with_location(std::string_view source_name) const;
};

/// Collects the errors and warnings for one source text.
class DiagnosticList {
 public:
  void add_error(TextSpan span, std::string message, std::vector<TextEdit> fixes = {});
  /// Adds an error with one fix per suggestion, which replaces `span` with the quoted suggestion.
  void add_error_with_suggestions(TextSpan span, std::string message, const std::vector<std::string>& suggestions);
  void add_warning(TextSpan span, std::string message);
  [[nodiscard]] int get_error_count() const { return error_count_; }
  /// Returns the diagnostics sorted by offset, with `line` and `column` computed from `text`.
  [[nodiscard]] std::vector<Diagnostic> resolve_locations(std::string_view text) const;

 private:
  std::vector<Diagnostic> diagnostics_;
  int error_count_ = 0;
};

}  // namespace augscope
