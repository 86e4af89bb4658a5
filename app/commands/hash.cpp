#include "config/hash.h"

#include <iostream>

#include "base/error.h"
#include "commands/commands.h"

namespace augscope {
namespace {

int run_hash_command(const std::vector<std::string>& config_paths) {
  int exit_status = kExitSuccess;
  for (const std::string& config_path : config_paths) {
    try {
      const ConfigText config_text = ConfigText::find(config_path);
      std::cout << compute_config_hash(parse_config(config_text), config_text.text) << "  " << config_path << '\n';
    } catch (const InputError& error) {
      std::cerr << error.what() << '\n';
      exit_status = kExitInputError;
    }
  }
  return exit_status;
}

}  // namespace

void add_hash_command(const Command& program) {
  const auto config_paths = std::make_shared<std::vector<std::string>>();
  const Command command = program.add_subcommand("hash", "Print a config's hash, as SmaugLab computes it");
  command.add_string_list_option("FILE", *config_paths, "Config files or preset names");
  command.set_action([config_paths] { return run_hash_command(*config_paths); });
}

}  // namespace augscope
