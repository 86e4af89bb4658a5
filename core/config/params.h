// Params declares and reads each config parameter in a single call. With a config block, the call returns the validated
// value. Without a block, it returns the default value and only records the declaration, from which the schema,
// reference and editor support are generated.
#pragma once

#include <functional>

#include "base/files.h"
#include "base/range.h"
#include "config/value_type.h"

namespace augscope {

void from_json(const Json& json, Range& range);

/// State shared by all blocks while one config is parsed.
struct ParseContext {
  DiagnosticList diagnostics;
  Path base_directory;              ///< The directory of the config file.
  bool uses_later_dialect = false;  ///< True if the config uses seg_unit and related keys instead of mix_in_out.
  std::string bank_digest;          ///< The digest of the domain transfer bank, once a block has loaded one.
};

class Params {
 public:
  /// A callback that reads the members of a nested object.
  using Reader = std::function<void(Params&)>;
  struct Variant {
    std::string type_name;
    Reader reader;
  };

  /// `block` is a JSON object, or null to read the default values. `key_prefix` precedes each key in diagnostics.
  Params(const JsonNode* block, std::string key_prefix, ParseContext& context, bool allow_comments = false);

  /// Returns the sentinel `default_value` that declares a key as required and non-null.
  [[nodiscard]] static Json make_required_marker() { return Json::value_t::discarded; }

  /// Declares `key` and returns its value, or `default_value` if it is absent. For an invalid value, reports an error
  /// and returns `default_value`.
  Json read_value(const std::string& key, ValueType type, Json default_value, std::string description);

  template <class T>
  T read_as(const std::string& key, ValueType type, Json default_value, std::string description) {
    return read_value(key, std::move(type), std::move(default_value), std::move(description)).template get<T>();
  }
  bool read_bool(const std::string& key, Json default_value, std::string description);
  float read_float(const std::string& key, ValueType type, Json default_value, std::string description);
  float read_probability(const std::string& key, Json default_value, std::string description);
  int read_int(const std::string& key, ValueType type, Json default_value, std::string description);
  Range read_range(const std::string& key, ValueType type, Json default_value, std::string description);
  /// Reads a list of integers. Null yields an empty list, and a single number yields one element.
  std::vector<int> read_int_list(const std::string& key, ValueType type, Json default_value, std::string description);
  /// Returns the index of the configured value in `choices`, cast to Enum. The default is `choices[0]`.
  template <class Enum>
  Enum read_choice(const std::string& key, const std::vector<Json>& choices, std::string description) {
    return static_cast<Enum>(
        std::ranges::find(choices, read_value(key, types::make_choice(choices), choices[0], std::move(description))) -
        choices.begin());
  }

  /// Reads the nested object `key` with `reader`, using default values if the object is absent or null. Returns whether
  /// the object is present.
  bool read_object(const std::string& key, std::string description, const Reader& reader, bool allow_comments = false);
  /// Reads an object, or a list of objects if `is_list`, whose "type" selects a reader from `variants`. An absent or
  /// null value selects `variants[0]` with its default values. `misplaced_types` maps each type that is invalid under
  /// `key` to the key under which it is valid, for the error message.
  void read_variants(const std::string& key, std::string description, const std::vector<Variant>& variants,
                     bool is_list, const std::vector<std::pair<std::string, std::string>>& misplaced_types);

  /// Sets Parameter::is_extension for the declared `key`.
  void mark_as_extension(const std::string& key);
  /// Makes subsequent reads treat null as the default value.
  void treat_null_as_default() { null_is_default_ = true; }
  /// Disables report_unknown_keys() for this block.
  void ignore_unknown_keys() { ignore_unknown_keys_ = true; }
  /// If `key` is present, reports an error with `reason` instead of the generic unknown-key error.
  void reject_key(const std::string& key, const std::string& reason);

  /// Returns whether a config block is present. If false, the caller only declares parameters and must not access
  /// files.
  [[nodiscard]] bool has_block() const { return block_ != nullptr; }
  [[nodiscard]] bool has_value(std::string_view key) const;
  [[nodiscard]] ParseContext& get_context() const { return context_; }
  /// report_error() and report_warning() add a diagnostic at the value of `key`, or at the block's key if `key` is
  /// absent.
  void report_error(std::string_view key, const std::string& message);
  void report_warning(std::string_view key, const std::string& message);

  /// Reports an error for each key of the block that was neither read nor rejected.
  void report_unknown_keys();
  [[nodiscard]] ValueType get_declared_type() const { return types::make_object(declarations_, allow_comments_); }
  /// Returns the values of all declared parameters, including defaults.
  [[nodiscard]] const Json& get_resolved_values() const { return resolved_values_; }

 private:
  [[nodiscard]] const JsonNode* find_member(std::string_view key) const;
  [[nodiscard]] TextSpan get_span(std::string_view key) const;
  [[nodiscard]] std::string format_key_path(std::string_view key) const;
  Json read_variant(const JsonNode* node, const std::string& key_prefix, const std::vector<Variant>& variants,
                    const std::vector<std::pair<std::string, std::string>>& misplaced_types);

  const JsonNode* block_;
  std::string key_prefix_;
  ParseContext& context_;
  bool allow_comments_;
  bool null_is_default_ = false;
  bool ignore_unknown_keys_ = false;
  std::vector<Parameter> declarations_;
  std::vector<std::string> rejected_keys_;
  Json resolved_values_ = Json::object();
};

}  // namespace augscope
