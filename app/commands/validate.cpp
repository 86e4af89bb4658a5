#include <iostream>

#include "base/error.h"
#include "commands/commands.h"

namespace augscope {
namespace {

struct ValidateOptions {
  std::vector<std::string> config_paths;
  bool quiet = false;
  bool print_as_json = false;
};

ConfigCheckResult validate_config_file(const std::string& config_path) {
  try {
    return check_config(ConfigText::find(config_path));
  } catch (const InputError& error) {
    const std::string message = error.what();
    return {nullptr,
            {{.message = message.starts_with(config_path + ": ") ? message.substr(config_path.size() + 2) : message,
              .line = 1,
              .column = 1}}};
  }
}

int run_validate_command(const ValidateOptions& options) {
  int exit_status = kExitSuccess;
  Json report = Json::array();
  for (const std::string& config_path : options.config_paths) {
    const auto [config, diagnostics] = validate_config_file(config_path);
    if (!config) exit_status = kExitInputError;
    Json& file_report = report.emplace_back(Json{{"file", config_path},
                                                 {"ok", config != nullptr},
                                                 {"hash", config ? Json(config->hash) : Json()},
                                                 {"problems", Json::array()}});
    for (const Diagnostic& diagnostic : diagnostics) {
      const bool is_error = diagnostic.severity == Diagnostic::Severity::Error;
      file_report["problems"].push_back({{"severity", is_error ? "error" : "warning"},
                                         {"line", diagnostic.line},
                                         {"column", diagnostic.column},
                                         {"message", diagnostic.message}});
      if (!options.print_as_json && (is_error || !options.quiet))
        std::cout << diagnostic.format_with_location(config_path) << '\n';
    }
    if (config && !options.print_as_json && !options.quiet) std::cout << config_path << ": ok\n";
  }
  if (options.print_as_json) print_json(report);
  return exit_status;
}

}  // namespace

void add_validate_command(const Command& program) {
  const auto options = std::make_shared<ValidateOptions>();
  const Command command =
      program.add_subcommand("validate", "Report all errors and warnings of a config, with line and column");
  command.add_string_list_option("FILE", options->config_paths, "Config files or preset names");
  command.add_flag("-q,--quiet", options->quiet, "Print errors only");
  command.add_flag("--json", options->print_as_json, "Print JSON");
  command.set_action([options] { return run_validate_command(*options); });
}

}  // namespace augscope
