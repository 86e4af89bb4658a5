#include <iostream>

#include "base/interrupt.h"
#include "commands/commands.h"
#include "datasets/preprocessed/dataset_preparation.h"

namespace augscope {

void add_preprocess_command(const Command& program) {
  struct Options {
    std::string dataset_path;
    std::string output_directory;
    std::string device_name = "cpu";
    std::string array_format = "b2nd";
    PlansSelection plans_selection;
    DatasetOverrides overrides;
    int thread_count = 0;
  };
  const auto options = std::make_shared<Options>();
  const Command command = program.add_subcommand("preprocess", "Validate, plan and preprocess a dataset, on the CPU");
  command.add_string_option("DATASET", options->dataset_path,
                            "An nnU-Net raw dataset directory, a SmaugLab data list, or `phantom`",
                            Command::Requirement::Required);
  command.add_string_option("--out", options->output_directory,
                            "Output directory for preprocessed datasets, such as nnUNet_preprocessed",
                            Command::Requirement::Required);
  command.add_choice_option("--format", options->array_format, {"b2nd", "npz"},
                            "Array format of a new preprocessed dataset; a build without Blosc requires npz");
  add_plans_options(command, options->plans_selection);
  command.add_flag("--allow-degenerate", options->overrides.allow_degenerate,
                   "Accept scans whose size or intensities are degenerate after preprocessing");
  command.add_flag("--keep-plans", options->overrides.keep_plans,
                   "Use the existing plans although they do not fit the data");
  command.add_flag("--allow-outdated-cache", options->overrides.allow_outdated_cache,
                   "Accept a preprocessed directory whose raw dataset has changed");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] {
    install_interrupt_handlers();
    const PreprocessOptions preprocess_options{options->dataset_path,
                                               [&](const std::string& dataset_name) {
                                                 return get_preprocessed_directory(options->output_directory,
                                                                                   dataset_name);
                                               },
                                               options->plans_selection,
                                               Device("cpu", options->thread_count).get_thread_count(),
                                               [](const std::string& line) { std::cerr << line << '\n'; },
                                               options->array_format == "npz",
                                               options->overrides};
    std::cout << preprocess_options.prepare_dataset().directory.string() << '\n';
    return kExitSuccess;
  });
}

}  // namespace augscope
