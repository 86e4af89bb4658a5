// Subcommand registration functions, and helpers shared by the subcommands.
#pragma once

#include "cli/command.h"
#include "inference/model.h"
#include "pipeline/config.h"

namespace augscope {

void add_audit_command(const Command& program);
void add_augment_command(const Command& program);
void add_bank_command(const Command& program);
void add_bench_command(const Command& program);
void add_diagnose_command(const Command& program);
void add_document_commands(const Command& program);
void add_evaluate_command(const Command& program);
void add_explorer_commands(const Command& program);
void add_hash_command(const Command& program);
void add_info_command(const Command& program);
void add_layout_command(const Command& program);
void add_list_command(const Command& program);
void add_migrate_command(const Command& program);
void add_predict_command(const Command& program);
void add_preprocess_command(const Command& program);
void add_selftest_command(const Command& program);
void add_show_command(const Command& program);
void add_train_command(const Command& program);
void add_validate_command(const Command& program);

struct PlansSelection;
void add_plans_options(const Command& command, PlansSelection& plans_selection);

void add_precision_option(const Command& command, std::string& precision);
void add_match_by_value_option(const Command& command, bool& match_by_value);
/// Returns the fold in `argument` without leading zeros, as in a fold directory name. Throws UsageError unless
/// `argument` is a non-negative integer or "all".
[[nodiscard]] std::string parse_fold_argument(const std::string& argument);

/// Loads a config file or preset, and prints its warnings to standard error.
[[nodiscard]] std::shared_ptr<const Config> load_config_and_print_warnings(const std::string& path_or_preset);

/// Prints `json` to standard output. Invalid UTF-8, for example in a path, does not throw.
void print_json(const Json& json, int indent = 2);

/// Formats `rows` as a table with left-aligned columns.
[[nodiscard]] std::string format_aligned_table(const std::vector<std::vector<std::string>>& rows);

/// Command-line options that select a model's folds, checkpoint, mirroring, precision and preprocessing.
struct ModelCliOptions {
  ModelOptions selection;
  bool disable_mirroring = false;

  void add_options(const Command& command);
  /// Returns the ModelOptions for these options, with `directory` unset. Throws UsageError for an invalid --fold or
  /// --training-orientation.
  [[nodiscard]] ModelOptions get_validated_selection() const;
};

/// Writes text to standard output or to `path`. An existing file is replaced only if `overwrite` is set.
struct TextOutput {
  std::string path;
  bool overwrite = false;
  bool check_only = false;

  void add_options(const Command& command);
  [[nodiscard]] int write_or_check_file(const std::string& text) const;
};

}  // namespace augscope
