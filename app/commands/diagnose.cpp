#include <iostream>

#include "commands/commands.h"
#include "training/run_training.h"

namespace augscope {

void add_diagnose_command(const Command& program) {
  struct Options {
    std::string run_directory;
    std::string device_name = "auto";
    int thread_count = 0;
  };
  const auto options = std::make_shared<Options>();
  const Command command = program.add_subcommand(
      "diagnose", "Rerun a saved non-finite step and report the first transform or layer with non-finite output");
  command.add_string_option("FOLD", options->run_directory, "The run directory, such as fold_0",
                            Command::Requirement::Required);
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] {
    std::cout << diagnose_non_finite_step(options->run_directory, Device(options->device_name, options->thread_count))
              << '\n';
    return kExitSuccess;
  });
}

}  // namespace augscope
