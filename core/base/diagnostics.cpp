#include "base/diagnostics.h"

#include <algorithm>

#include "base/text.h"

namespace augscope {

std::string Diagnostic::format_with_location(std::string_view source_name) const {
  return fmt::format("{}:{}:{}: {}: {}", source_name, line, column, severity == Severity::Error ? "error" : "warning",
                     message);
}

void DiagnosticList::add_error(TextSpan span, std::string message, std::vector<TextEdit> fixes) {
  diagnostics_.push_back({Diagnostic::Severity::Error, span, std::move(message), std::move(fixes)});
  ++error_count_;
}

void DiagnosticList::add_error_with_suggestions(TextSpan span, std::string message,
                                                const std::vector<std::string>& suggestions) {
  add_error(span, std::move(message));
  for (const std::string& suggestion : suggestions) diagnostics_.back().fixes.push_back({span, quote_text(suggestion)});
}

void DiagnosticList::add_warning(TextSpan span, std::string message) {
  diagnostics_.push_back({Diagnostic::Severity::Warning, span, std::move(message)});
}

std::vector<Diagnostic> DiagnosticList::resolve_locations(std::string_view text) const {
  std::vector<Diagnostic> sorted_diagnostics = diagnostics_;
  std::ranges::stable_sort(sorted_diagnostics, {}, [](const Diagnostic& diagnostic) { return diagnostic.span.begin; });
  std::size_t offset = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  int line = 1;
  int column = 1;
  for (Diagnostic& diagnostic : sorted_diagnostics) {
    for (; offset < std::min(diagnostic.span.begin, text.size()); ++offset) {
      if (text[offset] == '\n' || (text[offset] == '\r' && text.substr(offset + 1, 1) != "\n")) {
        ++line;
        column = 1;
      } else if ((static_cast<unsigned char>(text[offset]) & 0xC0U) != 0x80U) {
        ++column;
      }
    }
    diagnostic.line = line;
    diagnostic.column = column;
  }
  return sorted_diagnostics;
}

}  // namespace augscope
