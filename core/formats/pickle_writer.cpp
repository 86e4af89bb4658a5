#include <bit>

#include "base/bytes.h"
#include "formats/pickle.h"

namespace augscope::python {
namespace {

/// Returns a JSON array of the raw opcodes `prefix`, the `operands` and the raw opcodes `suffix`.
Json wrap_in_opcodes(std::string_view prefix, const Json& operands, std::string_view suffix) {
  const auto to_binary = [](std::string_view opcodes) { return Json::binary({opcodes.begin(), opcodes.end()}); };
  Json sequence = Json::array({to_binary(prefix)});
  for (const Json& operand : operands) sequence.push_back(operand);
  sequence.push_back(to_binary(suffix));
  return sequence;
}

void write_pickle_string(const std::string& text, std::string& output) {
  // Python rejects invalid UTF-8, which a file name can contain, so invalid bytes are replaced.
  const auto valid_utf8 = Json::parse(dump_json(text)).get<std::string>();
  append_value(output, 'X', static_cast<std::uint32_t>(valid_utf8.size()));
  output += valid_utf8;
}

void write_pickle_value(const Json& value, std::string& output) {
  if (value.is_binary()) {
    output.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_null()) {
    output += 'N';
  } else if (value.is_boolean()) {
    output += value.get<bool>() ? '\x88' : '\x89';
  } else if (value.is_number_float()) {
    append_value(output, 'G', __builtin_bswap64(std::bit_cast<std::uint64_t>(value.get<double>())));
  } else if (value.is_number()) {
    append_value(output, '\x8A', '\x08', value.get<std::int64_t>());
  } else if (value.is_string()) {
    write_pickle_string(value.get<std::string>(), output);
  } else if (value.is_object()) {
    output += "}(";
    for (const auto& [key, item] : value.items()) {
      write_pickle_string(key, output);
      write_pickle_value(item, output);
    }
    output += 'u';
  } else {
    const bool is_list = value.empty() || !value[0].is_binary();
    output += is_list ? "](" : "";
    for (const Json& item : value) write_pickle_value(item, output);
    output += is_list ? "e" : "";
  }
}

}  // namespace

Json encode_tuple(const Json& items) { return wrap_in_opcodes("(", items, "t"); }

Json encode_dict(const Json& keys_and_values) { return wrap_in_opcodes("}(", keys_and_values, "u"); }

Json encode_bytes(std::string_view data) {
  std::string prefix;
  append_value(prefix, 'B', static_cast<std::uint32_t>(data.size()));
  return wrap_in_opcodes(prefix, {}, data);
}

Json encode_array(const PickleNode::Array& array) {
  return encode_call("numpy", "ndarray",
                     Json::array({encode_tuple(array.shape), array.dtype, encode_bytes(array.data)}));
}

Json encode_global(const std::string& module_name, const std::string& name) {
  return wrap_in_opcodes("c" + module_name + "\n" + name + "\n", {}, "");
}

Json encode_call(const std::string& module_name, const std::string& name, const Json& arguments) {
  return wrap_in_opcodes("", Json::array({encode_global(module_name, name), encode_tuple(arguments)}), "R");
}

Json encode_persistent_id(const Json& id) { return wrap_in_opcodes("", Json::array({id}), "Q"); }

std::string serialize_pickle(const Json& value, int protocol) {
  std::string output{'\x80', static_cast<char>(protocol)};
  write_pickle_value(value, output);
  return output + '.';
}

}  // namespace augscope::python
