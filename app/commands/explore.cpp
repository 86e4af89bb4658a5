// The explorer is a separate executable, so that `augscope` depends on neither Qt nor a display.
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "explore_options.h"

namespace augscope {
namespace {

/// Replaces this process with augscope-explorer, passing `arguments`. Throws EnvironmentError if execv fails.
int exec_explorer(std::vector<std::string> arguments) {
  const Path explorer_path = read_symlink(Path("/proc/self/exe")).replace_filename("augscope-explorer");
  arguments.insert(arguments.begin(), explorer_path);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& argument) { return argument.data(); });
  execv(explorer_path.c_str(), argv.data());
  throw EnvironmentError(
      fmt::format("cannot start {}: {}", explorer_path.string(), std::generic_category().message(errno)));
}

}  // namespace

void add_explorer_commands(const Command& program) {
  const auto options = std::make_shared<ExploreOptions>();
  const Command explore_command = program.add_subcommand("explore", ExploreOptions::kExploreDescription);
  options->add_explore_options(explore_command);
  const Command gallery_command = program.add_subcommand("gallery", ExploreOptions::kGalleryDescription);
  options->add_gallery_options(gallery_command);
  for (const Command& command : {explore_command, gallery_command})
    command.set_action([options, &arguments = program.get_arguments()] { return exec_explorer(arguments); });
}

}  // namespace augscope
