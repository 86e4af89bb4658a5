#include "pipeline/migrate.h"

#include <iostream>

#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"

namespace augscope {
namespace {

struct MigrateOptions {
  std::string input_path;
  TextOutput output;
};

int run_migrate_command(const MigrateOptions& options) {
  const ConfigText legacy_text = ConfigText::find(options.input_path);
  const Json legacy_config = parse_config(legacy_text).to_json();
  std::error_code ignored_error;
  if (std::filesystem::equivalent(options.input_path, options.output.path, ignored_error))
    throw InputError(fmt::format("--output {} is the input file: choose another path", options.output.path));
  const MigrationResult migration =
      with_error_context(options.input_path, [&] { return migrate_config(legacy_config); });
  for (const std::string& note : migration.notes) std::cerr << options.input_path << ": note: " << note << '\n';
  const ConfigText converted_text{options.output.path.empty() ? "(converted)" : options.output.path,
                                  migration.config.dump(4) + "\n", legacy_text.base_directory};
  const int exit_status = options.output.write_or_check_file(converted_text.text);
  // Migration copies values without validating them, so validate the result and report its diagnostics now.
  const ConfigCheckResult validation_result = check_config(converted_text);
  for (const Diagnostic& diagnostic : validation_result.diagnostics)
    std::cerr << diagnostic.format_with_location(converted_text.source) << '\n';
  return validation_result.config ? exit_status : kExitInputError;
}

}  // namespace

void add_migrate_command(const Command& program) {
  const auto options = std::make_shared<MigrateOptions>();
  const Command command =
      program.add_subcommand("migrate", "Convert an AugLab config (June 2026) to the current format");
  command.add_string_option("OLD", options->input_path, "The AugLab config", Command::Requirement::Required);
  options->output.add_options(command);
  command.set_action([options] { return run_migrate_command(*options); });
}

}  // namespace augscope
