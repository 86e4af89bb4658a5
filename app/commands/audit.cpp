#include "analysis/audit/audit.h"

#include <iostream>

#include "analysis/audit/report_formatting.h"
#include "base/error.h"
#include "base/file_handle.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "commands/commands.h"
#include "datasets/raw/raw_dataset.h"
#include "inference/result_journal.h"

namespace augscope {
namespace {

struct AuditCommandOptions {
  AuditOptions audit_options;
  ModelCliOptions model_options;
  std::string output_directory = "audit";
  std::string device_name = "auto";
  int thread_count = 0;
  bool overwrite = false;
};

int run_audit_command(AuditCommandOptions& options) {
  AuditOptions& audit_options = options.audit_options;
  if (audit_options.model_directories.size() < 2)
    throw UsageError("expected at least one model directory, followed by the dataset");
  audit_options.dataset_path = audit_options.model_directories.back();
  audit_options.model_directories.pop_back();
  if (audit_options.model_names.size() > audit_options.model_directories.size()) {
    throw UsageError(fmt::format("the number of --name options ({}) exceeds the number of models ({})",
                                 audit_options.model_names.size(), audit_options.model_directories.size()));
  }
  audit_options.model_options = options.model_options.get_validated_selection();
  const Path output_directory = options.output_directory;
  audit_options.journal_path = output_directory / ".augscope_audit.jsonl";
  const std::array output_paths{output_directory / "audit.csv", output_directory / "audit.svg",
                                output_directory / AuditReport::kFileName};
  const auto check_output_paths = [&] {
    for (const Path& output_path : output_paths) {
      if (!options.overwrite && exists(output_path))
        throw InputError(output_path.string() + " exists: add --overwrite, or choose another -o");
      check_replaceable(output_path);
    }
  };
  check_output_paths();
  check_writable(output_directory);
  install_interrupt_handlers();
  std::optional<FileLock> lock;
  const auto log_line = [](const std::string& message) { std::cerr << message << '\n'; };
  const auto handle_start = [&](const std::string& message) {
    create_directory_tree(output_directory);
    lock.emplace(output_directory / ".lock",
                 [&] { throw InputError(options.output_directory + " is in use by another job: choose another -o"); });
    check_output_paths();
    log_line(message);
  };
  const Device device(options.device_name, options.thread_count);
  const AuditReport report = device.with_memory_context(
      [&] { return audit_options.run_audit(device, handle_start, log_line); },
      [] { return "while applying a shift to a full volume. Free the GPU of other processes, or use --device cpu"; });

  std::vector<Chart> charts;
  for (const AuditReport::ShiftResult& shift : report.shifts) {
    if (shift.kind != Shift::Kind::Clean || report.shifts.size() == 1)
      charts.push_back(make_shift_chart(report, shift));
  }
  write_file(output_paths[0], {to_csv(report)});
  write_file(output_paths[1], {to_svg(charts, charts.size() > 4 ? 4 : 2)});
  write_file(output_paths[2], {dump_json(report.to_json(), 1), "\n"});
  // After a failed case the journal stays, so that the next audit scores only that case.
  if (report.errors.empty()) ResultJournal(audit_options.journal_path).remove_files();
  std::cout << format_aligned_table(make_summary_table(report));
  std::cerr << "Wrote audit.json, audit.csv and audit.svg to " << options.output_directory
            << ". `augscope explore` can open this directory.\n";
  throw_if_errors(audit_options.dataset_path, report.errors);
  return kExitSuccess;
}

}  // namespace

void add_audit_command(const Command& program) {
  const auto options = std::make_shared<AuditCommandOptions>();
  AuditOptions& audit_options = options->audit_options;
  const Command command =
      program.add_subcommand("audit", "Evaluate models on held-out cases, unmodified and under appearance shifts");
  command.add_string_list_option("MODELS_AND_DATASET", audit_options.model_directories,
                                 "One or more model or fold directories, followed by a raw dataset with labels");
  command.add_string_option("-o,--out", options->output_directory,
                            "Output directory for audit.json, audit.csv and audit.svg");
  command.add_string_list_option("--name", audit_options.model_names,
                                 "Display name of a model; repeat in the order of the models");
  command.add_string_list_option("--shift", audit_options.shift_names,
                                 "Evaluate only this shift (`clean` is the unmodified image); may be repeated");
  command.add_integer_option("--levels", audit_options.level_count, 1, 20,
                             "Number of severity levels per shift (default: 3)");
  command.add_integer_option("--cases", audit_options.max_case_count, 1, 1'000'000,
                             "Maximum number of cases, selected at even intervals");
  command.add_integer_option("--seed", audit_options.seed,
                             "Random seed of the shifts, shared by all models (default: 0)");
  command.add_string_option("--splits", audit_options.splits_path,
                            "The splits_final.json of models whose directories do not list their training cases");
  command.add_flag("--all-cases", audit_options.use_all_cases,
                   "Also evaluate training images and other scans of training subjects");
  command.add_flag("--new-subjects", audit_options.assume_new_subjects,
                   "Exclude only training images, because equal case or subject names are coincidental");
  add_match_by_value_option(command, audit_options.match_by_value);
  options->model_options.add_options(command);
  command.add_flag("--overwrite", options->overwrite, "Replace an existing report");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] { return run_audit_command(*options); });
}

}  // namespace augscope
