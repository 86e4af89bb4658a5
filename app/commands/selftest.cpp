#include "selftest/selftest.h"

#include <cstdlib>
#include <iomanip>
#include <iostream>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "commands/commands.h"
#include "image/volume.h"

namespace augscope {
namespace {

struct SelftestOptions {
  std::string device_name = "auto";
  std::string check_filter;
  std::vector<int> phantom_shape;
  int thread_count = 0;
  bool print_as_json = false;
};

/// Creates a unique directory in the system's temporary directory. The destructor removes it recursively.
struct TemporaryDirectory {
  TerminationGuard termination_guard;
  std::string path = std::filesystem::temp_directory_path() / "augscope-XXXXXX";

  TemporaryDirectory() {
    if (mkdtemp(path.data()) == nullptr) {
      const std::string cause = std::generic_category().message(errno);
      throw EnvironmentError(fmt::format("{}: cannot create the temporary directory: {}", path, cause));
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored_error;
    std::filesystem::remove_all(path, ignored_error);
  }
};

std::vector<Check> select_selftest_checks(const SelftestOptions& options, const Device& device,
                                          const Path& scratch_directory) {
  const Shape shape = options.phantom_shape.empty()
                          ? Shape{37, 50, 67}
                          : Shape{options.phantom_shape[0], options.phantom_shape[1], options.phantom_shape[2]};
  check_volume_size("--shape", shape.d, shape.h, shape.w, 3);
  std::vector<Check> checks = list_augmentation_checks(device, shape, scratch_directory);
  std::ranges::move(list_network_checks(device), std::back_inserter(checks));
  std::erase_if(checks, [&](const Check& check) {
    return check.group_name != options.check_filter && check.name.find(options.check_filter) == std::string::npos;
  });
  if (checks.empty())
    throw UsageError(fmt::format("--only {} matches no group or check name", quote_text(options.check_filter)));
  return checks;
}

void print_check_row(std::string_view status, const std::string& error_text, const std::string& tolerance_text,
                     const std::string& cpu_ms, const std::string& device_ms, const std::string& check_name) {
  std::cout << std::left << std::setw(6) << status << std::right << std::setw(9) << error_text << std::setw(11)
            << tolerance_text << std::setw(9) << cpu_ms << std::setw(11) << device_ms << "  " << check_name << '\n'
            << std::flush;
}

void print_check_result(const CheckResult& result) {
  print_check_row(result.has_passed() ? "ok" : "FAIL", format_number(result.measured_error, 2),
                  format_number(result.tolerance, 2), format_number(result.cpu_ms), format_number(result.device_ms),
                  fmt::format("{}: {}{}{}", result.group_name, result.name, result.failure_message.empty() ? "" : ": ",
                              result.failure_message));
}

int run_selftest(const SelftestOptions& options) {
  const Device device(options.device_name, options.thread_count);
  const TemporaryDirectory temporary_directory;
  const std::vector<Check> checks = select_selftest_checks(options, device, temporary_directory.path);
  print_warnings("selftest", Device::describe_unsupported_gpus());
  Json report{{"augscope", AUGSCOPE_VERSION}};
  report.update(describe_environment(device));
  if (!options.print_as_json) {
    for (const auto& [name, value] : report.items()) std::cout << name << ": " << value.get<std::string>() << '\n';
    std::cout << '\n';
    print_check_row("", "error", "tolerance", "CPU, ms", "device, ms", "check");
  }
  int failure_count = 0;
  for (const Check& check : checks) {
    throw_if_interrupted();
    const CheckResult result = check.run();
    failure_count += result.has_passed() ? 0 : 1;
    report["checks"].push_back(result.to_json());
    if (!options.print_as_json) print_check_result(result);
  }
  report["passed"] = failure_count == 0;
  if (options.print_as_json) {
    print_json(report);
  } else {
    std::cout << '\n'
              << checks.size() - failure_count << " of " << checks.size() << " checks on " << device.get_description()
              << " match the single-threaded CPU reference.\n";
  }
  return failure_count == 0 ? kExitSuccess : kExitInputError;
}

}  // namespace

void add_selftest_command(const Command& program) {
  const auto options = std::make_shared<SelftestOptions>();
  const Command command =
      program.add_subcommand("selftest", "Compare every transform, a training step and a prediction with the CPU");
  command.add_string_option(
      "--only", options->check_filter,
      "Run one group (transform, batch, training, prediction), or the checks with this text in their name");
  command.add_integer_list_option("--shape", options->phantom_shape, 3, 1,
                                  "D,H,W of the phantom for the transforms (default: 37,50,67)");
  command.add_flag("--json", options->print_as_json, "Print JSON");
  command.add_device_options(options->device_name, options->thread_count);
  command.set_action([options] { return run_selftest(*options); });
}

}  // namespace augscope
