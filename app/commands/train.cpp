#include <iostream>

#include "base/interrupt.h"
#include "base/text.h"
#include "commands/commands.h"
#include "training/distributed/distributed_environment.h"
#include "training/distributed/launcher_watch.h"
#include "training/run_training.h"

namespace augscope {
namespace {

int run_train_command(TrainOptions& train_options) {
  train_options.settings.fold = parse_fold_argument(train_options.settings.fold);
  if (!RunDirectory::is_valid_tag(train_options.tag))
    throw UsageError(
        fmt::format(R"(--tag must not contain "/" or "__", which nnU-Net does not allow in a trainer name; got {})",
                    quote_text(train_options.tag)));
  install_interrupt_handlers();
  interrupt_on_launcher_exit();
  const Path run_directory = run_training(train_options);
  if (DistributedEnvironment::from_environment().rank == 0) std::cout << run_directory.string() << '\n';
  return kExitSuccess;
}

}  // namespace

void add_train_command(const Command& program) {
  const auto options = std::make_shared<TrainOptions>();
  RunSettings& settings = options->settings;
  const Command command = program.add_subcommand("train", "Train an nnU-Net model with a config's pipeline");
  command.add_string_option("DATASET", options->dataset_source,
                            "An nnU-Net raw or preprocessed dataset directory, a SmaugLab data list, or \"phantom\"",
                            Command::Requirement::Required);
  command.add_string_option("--config", options->config_source, "A config file or a preset name",
                            Command::Requirement::Required);
  command.add_string_option("--out", options->output_directory, "The results directory, such as nnUNet_results",
                            Command::Requirement::Required);
  command.add_string_option("--preprocessed", options->preprocessed_directory,
                            "The --out directory of `augscope preprocess` (default: a subdirectory of --out)");
  command.add_string_option("--fold", settings.fold, "Fold index, or \"all\" (default: 0)");
  command.add_integer_option("--epochs", settings.epoch_count, 1, 1'000'000, "Number of epochs (default: 1000)");
  command.add_integer_option("--steps-per-epoch", settings.steps_per_epoch, 1, 1'000'000,
                             "Training steps per epoch (default: 250)");
  command.add_integer_option("--val-steps", settings.validation_step_count, 0, 1'000'000,
                             "Validation batches after each epoch (default: 50)");
  command.add_integer_option("--batch-size", settings.batch_size, 1, 65536,
                             "Global batch size over all processes (default: from the plans)");
  command.add_integer_option("--seed", settings.seed,
                             "Seed for weight initialization, patch sampling and augmentation (default: 0)");
  command.add_string_option("--tag", options->tag,
                            "Text added to the run directory name, to distinguish runs of the same config");
  command.add_flag("--resume", options->resume,
                   "Resume from the last checkpoint if one exists; do nothing if the run is finished");
  add_plans_options(command, options->plans_selection);
  command.add_device_options(options->device_name, options->thread_count);
  add_precision_option(command, options->precision_name);
  command.add_flag("--deterministic", options->deterministic, "On a GPU, use only deterministic algorithms");
  command.add_integer_option("--workers", options->worker_count, 0, 256,
                             "Threads that load patches (default: 1 on the CPU, up to 16 with a GPU)");
  command.add_integer_option("--save-every", options->save_interval_seconds, 0, 600,
                             "Seconds between checkpoints (default: 300)");
  command.add_integer_option("--timeout", options->timeout_seconds, 1, 1'000'000,
                             "Timeout in seconds for communication between processes (default: 1800)");
  command.add_flag("--skip-validation", options->skip_validation,
                   "Skip the final prediction and evaluation of the full validation volumes");
  for (const DatasetOverrideFlag& flag : kDatasetOverrideFlags)
    command.add_flag(fmt::format("--{}", flag.name), options->dataset_overrides.*flag.member, flag.help_text);
  command.set_action([options] { return run_train_command(*options); });
}

}  // namespace augscope
