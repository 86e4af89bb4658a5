// Functions that load and validate a complete config.
#pragma once

#include <memory>

#include "pipeline/layout.h"

namespace augscope {

struct Config {
  std::string source_name;  ///< The file path or preset name.
  std::string hash;
  std::string bank_digest;  ///< Identifies the content of the domain transfer bank; empty without a bank.
  /// The CPU-section transforms, then the GPU-section transforms, each in registry or config order (pipeline.order).
  std::vector<ConfiguredTransform> transforms;
  PipelineSettings pipeline;
  ConsistencySettings consistency;
  PipelineLayout layout;
  Json resolved_values;  ///< All parameter values, including defaults.
  /// True for SmaugLab's later config dialect, which changes the semantics of keys that both dialects share.
  bool uses_later_dialect = false;
  std::vector<Diagnostic> warnings;

  /// Returns the index of `transform_name` in `transforms`. Throws InputError, with suggested names, if the config does
  /// not contain the transform.
  [[nodiscard]] int get_transform_index(std::string_view transform_name) const;
  /// Returns the probability that the transform is applied, including its bucket probability or p_batch.
  [[nodiscard]] double compute_apply_probability(int transform_index) const;
  /// Returns whether the transform's parameters are sampled once per batch, taking pipeline.same_on_batch into account.
  [[nodiscard]] bool has_batch_shared_parameters(int transform_index) const;
};

struct ConfigText {
  std::string source;
  std::string text;
  Path base_directory;  ///< The directory against which relative paths in the config are resolved.

  /// Loads the file `path_or_preset` if it exists, and otherwise the preset of that name. Throws InputError if neither
  /// exists.
  [[nodiscard]] static ConfigText find(const std::string& path_or_preset);
};

struct ConfigCheckResult {
  std::shared_ptr<const Config> config;  ///< The parsed config, or null if any diagnostic is an error.
  std::vector<Diagnostic> diagnostics;
};

[[nodiscard]] ConfigCheckResult check_config(const ConfigText& input);

/// Parses and validates `input`. Throws ConfigError with one message line per error.
[[nodiscard]] std::shared_ptr<const Config> load_config(const ConfigText& input);

/// Parses `input` without validating it as a config. Throws ConfigError on a JSON syntax error.
[[nodiscard]] JsonNode parse_config(const ConfigText& input);

/// Returns the type of a complete config, built from the declarations of every transform and section.
[[nodiscard]] ValueType make_config_type();

}  // namespace augscope
