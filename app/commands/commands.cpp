#include "commands/commands.h"

#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "datasets/planning/planner.h"
#include "datasets/preprocessed/dataset.h"

namespace augscope {

void add_plans_options(const Command& command, PlansSelection& plans_selection) {
  command.add_string_option(
      "--plans", plans_selection.plans_name,
      fmt::format("Name of existing plans, or of plans to generate: {}", join(list_planner_names())));
  command.add_string_option("--configuration", plans_selection.configuration_name,
                            "Name of a 3D configuration in the plans (default: 3d_fullres)");
}

void add_precision_option(const Command& command, std::string& precision) {
  command.add_choice_option("--precision", precision, {"auto", "float32", "float16", "bfloat16"},
                            "Convolution precision; auto is float16 on a GPU and float32 on the CPU");
}

void add_match_by_value_option(const Command& command, bool& match_by_value) {
  command.add_flag("--match-by-value", match_by_value,
                   "Match predicted and reference classes by label value instead of by name");
}

std::string parse_fold_argument(const std::string& argument) {
  if (argument == "all") return argument;
  if (argument.empty() || argument.size() > 6 || argument.find_first_not_of("0123456789") != std::string::npos)
    throw UsageError(
        fmt::format("--fold: expected an integer from 0 to 999999 or `all`, got {}", quote_text(argument)));
  return std::to_string(std::stoi(argument));
}

std::shared_ptr<const Config> load_config_and_print_warnings(const std::string& path_or_preset) {
  std::shared_ptr<const Config> config = load_config(ConfigText::find(path_or_preset));
  for (const Diagnostic& warning : config->warnings)
    std::cerr << warning.format_with_location(config->source_name) << '\n';
  return config;
}

void print_json(const Json& json, int indent) { std::cout << dump_json(json, indent) << '\n'; }

std::string format_aligned_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> column_widths;
  for (const auto& row : rows) {
    column_widths.resize(std::max(column_widths.size(), row.size()));
    for (std::size_t column_index = 0; column_index < row.size(); ++column_index)
      column_widths[column_index] = std::max(column_widths[column_index], row[column_index].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column_index = 0; column_index + 1 < row.size(); ++column_index)
      text += row[column_index] + std::string(column_widths[column_index] + 2 - row[column_index].size(), ' ');
    text += row.back() + "\n";
  }
  return text;
}

void ModelCliOptions::add_options(const Command& command) {
  command.add_string_list_option(
      "--fold", selection.folds,
      "Use this fold; may be repeated (default: all completed folds, if they are one ensemble)");
  command.add_choice_option("--checkpoint", selection.checkpoint_name, {"final", "best", "latest"},
                            "Checkpoint to load");
  command.add_flag("--no-mirroring", disable_mirroring,
                   "Do not average over flips, even if the model was trained with them");
  add_precision_option(command, selection.precision_name);
  command.add_string_option("--training-orientation", selection.training_orientation,
                            "Axis codes of the training scans, such as LPS, for a model whose reader does not reorient "
                            "(default: as recorded)");
  command.add_flag("--allow-degenerate", selection.allow_degenerate,
                   "Accept scans that preprocessing makes degenerate in size or intensity");
}

ModelOptions ModelCliOptions::get_validated_selection() const {
  ModelOptions validated_selection = selection;
  validated_selection.use_mirroring = !disable_mirroring;
  for (std::string& fold : validated_selection.folds) fold = parse_fold_argument(fold);
  try {
    if (!selection.training_orientation.empty()) std::ignore = parse_orientation_code(selection.training_orientation);
  } catch (const InputError& error) {
    throw UsageError(fmt::format("--training-orientation: {}", error.what()));
  }
  return validated_selection;
}

void TextOutput::add_options(const Command& command) {
  command.add_string_option("-o,--output", path, "Write to this file instead of standard output");
  command.add_flag("--overwrite,--write", overwrite, "Replace the output file if it exists");
  command.add_flag("--check", check_only, "Do not write; fail if the output file is out of date");
}

int TextOutput::write_or_check_file(const std::string& text) const {
  if (path.empty()) {
    if (check_only || overwrite) throw UsageError("--check and --overwrite require -o FILE");
    std::cout << text;
    return kExitSuccess;
  }
  const bool file_exists = is_regular_file(Path(path));
  if (file_content_equals(path, text)) return kExitSuccess;
  if (check_only) throw InputError(path + " is stale: run this command with --overwrite instead of --check");
  if (file_exists && !overwrite) throw InputError(path + " exists: add --overwrite to replace it");
  write_file(path, {text});
  return kExitSuccess;
}

}  // namespace augscope
