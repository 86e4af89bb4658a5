// libFuzzer entry point for augscope's parsers. AUGSCOPE_PARSER selects the parser. InputError is an expected result.
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "formats/json_document.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/pickle.h"
#include "io/nifti/nifti_header.h"

namespace {

using namespace augscope;

void check_source_spans(const JsonNode& node, std::string_view text) {
  if (node.span.begin > node.span.end || node.span.end > text.size()) std::abort();
  for (const JsonNode& child : node.children) check_source_spans(child, text);
}

void parse_config(std::string_view text) {
  DiagnosticList diagnostics;
  if (const std::optional<JsonNode> root = parse_json_document(text, diagnostics)) {
    check_source_spans(*root, text);
    report_duplicate_keys(*root, diagnostics);
    std::ignore = dump_json(root->to_json());
  }
  std::ignore = diagnostics.resolve_locations(text);
}

void parse_nifti_header(std::string_view bytes) {
  const NiftiHeader header = NiftiHeader::from_bytes(bytes);
  std::ignore = header.grid.get_orientation_code();
  std::ignore = NiftiHeader::serialize_header({header.grid, header.channel_count, header.encoding.scalar_type, {}});
}

void parse_numpy_arrays(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    std::ignore = read_npz(bytes, [](std::string_view /*name*/) { return true; }, 1 << 24);
  } else if (const NpyView array = NpyView::from_bytes(bytes); !array.data.empty()) {
    std::ignore = decode_numpy_scalar(array.dtype, array.data.substr(array.data.size() - array.item_size_bytes));
  }
}

void parse_pickle(std::string_view bytes) {
  const Pickle pickle(bytes);
  for (const PickleNode* item : pickle.get_root().items) std::ignore = item->to_array();
  std::ignore = pickle.get_root().find("class_locations");
  std::ignore = pickle.get_root().to_json();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const char* const parser_name = std::getenv("AUGSCOPE_PARSER");
  static const auto parse_input = std::map<std::string, void (*)(std::string_view)>{
      {"config", parse_config},
      {"nifti", parse_nifti_header},
      {"numpy", parse_numpy_arrays},
      {"pickle", parse_pickle}}.at(parser_name != nullptr ? parser_name : "config");
  try {
    parse_input({data, size});
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
