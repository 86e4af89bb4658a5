#include "cli/command.h"

#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>
#include <regex>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "config/suggestions.h"

namespace augscope {
namespace {

/// Parses `argument` as a decimal integer. CLI11 would parse 010 as octal, and wrap -1 to a large unsigned seed.
template <class T>
T parse_decimal_argument(const std::string& option_name, const std::string& argument, T min_value, T max_value) {
  T value{};
  const auto [parse_end, error_code] = std::from_chars(argument.data(), argument.data() + argument.size(), value);
  if (error_code == std::errc{} && parse_end == argument.data() + argument.size() && value >= min_value &&
      value <= max_value)
    return value;
  throw CLI::ValidationError(
      option_name, fmt::format("{} is not an integer from {} to {}", quote_text(argument), min_value, max_value));
}

template <class T>
void add_bounded_integer_option(CLI::App& cli_app, const std::string& option_name, T& value, T min_value, T max_value,
                                const std::string& help_text) {
  cli_app
      .add_option_function<std::string>(
          option_name,
          [=, &value](const std::string& argument) {
            value = parse_decimal_argument(option_name, argument, min_value, max_value);
          },
          help_text)
      ->type_name("N");
}

/// Appends a NUL, which no argument can contain, if `argument` ends with ']'. Otherwise CLI11 would parse an argument
/// in square brackets as a list.
std::string escape_closing_bracket(const std::string& argument) {
  return argument.ends_with(']') ? argument + '\0' : argument;
}
std::string unescape_closing_bracket(const std::string& argument) { return argument.substr(0, argument.find('\0')); }

int report_cli_error(int exit_status, const std::string& message) {
  std::cerr << "error: " << message << '\n';
  return exit_status;
}

/// Opens /dev/null read-only for each closed standard stream. Otherwise the next opened file would get the stream's
/// descriptor, and messages would be written into that file.
void reserve_standard_descriptors() {
  for (const int file_descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(file_descriptor, F_GETFD) < 0) std::ignore = open("/dev/null", O_RDONLY);
  }
}

static_assert(kExitInterrupted == kInterruptedExitStatus);

}  // namespace

struct Command::ProgramState {
  CLI::App root_app;
  std::function<int()> selected_action;
  std::vector<std::string> arguments;
};

Command::Command(const std::string& program_name, const std::string& description)
    : program_state_(std::make_shared<ProgramState>()), cli_app_(&program_state_->root_app) {
  cli_app_->name(program_name)->description(description)->require_subcommand(0, 1);
}

Command Command::add_subcommand(const std::string& name, const std::string& description) const {
  Command subcommand = *this;
  subcommand.cli_app_ = cli_app_->add_subcommand(name, description);
  return subcommand;
}

void Command::add_flag(const std::string& option_name, bool& value, const std::string& help_text) const {
  cli_app_->add_flag(option_name, value, help_text);
}

void Command::add_string_option(const std::string& option_name, std::string& value, const std::string& help_text,
                                Requirement requirement) const {
  cli_app_->add_option(option_name, value, help_text)
      ->transform(unescape_closing_bracket)
      ->required(requirement == Requirement::Required)
      ->capture_default_str();
}

void Command::add_string_list_option(const std::string& option_name, std::vector<std::string>& values,
                                     const std::string& help_text, int arguments_per_use) const {
  CLI::Option* option = cli_app_->add_option_function<std::vector<std::string>>(
      option_name, [&values](const auto& arguments) { values = arguments; }, help_text);
  option->transform(unescape_closing_bracket);
  if (option_name.starts_with('-')) {
    option->type_size(arguments_per_use)->allow_extra_args(false);
  } else {
    option->required();
  }
}

void Command::add_choice_option(const std::string& option_name, std::string& value,
                                const std::vector<std::string>& choices, const std::string& help_text) const {
  cli_app_->add_option(option_name, value, help_text)
      ->transform(CLI::IsMember(choices, CLI::ignore_case))
      ->capture_default_str();
}

void Command::add_integer_option(const std::string& option_name, int& value, int min_value, int max_value,
                                 const std::string& help_text) const {
  add_bounded_integer_option(*cli_app_, option_name, value, min_value, max_value, help_text);
}

void Command::add_integer_option(const std::string& option_name, std::uint64_t& value,
                                 const std::string& help_text) const {
  add_bounded_integer_option<std::uint64_t>(*cli_app_, option_name, value, 0, std::numeric_limits<std::uint64_t>::max(),
                                            help_text);
}

void Command::add_integer_list_option(const std::string& option_name, std::vector<int>& values, int expected_count,
                                      int min_value, const std::string& help_text) const {
  const auto parse_list = [=, &values](const std::string& list_text) {
    for (std::string& argument : CLI::detail::split(list_text, ','))
      values.push_back(parse_decimal_argument(option_name, CLI::detail::trim(argument), min_value, 1 << 30));
    if (expected_count > 0 && std::ssize(values) != expected_count)
      throw CLI::ValidationError(
          option_name, fmt::format("expected {} comma-separated integers, got {}", expected_count, values.size()));
  };
  cli_app_->add_option_function<std::string>(option_name, parse_list, help_text)->type_name("N,...");
}

void Command::add_device_options(std::string& device_name, int& thread_count) const {
  const auto validate_device_name = [](const std::string& argument) {
    return std::regex_match(argument, std::regex("auto|cpu|cuda(:[0-9]+)?"))
               ? ""
               : quote_text(argument) + " is not auto, cpu, cuda or cuda:N";
  };
  cli_app_->add_option("--device", device_name, "auto, cpu, cuda or cuda:N")
      ->check(validate_device_name)
      ->capture_default_str();
  add_integer_option("--threads", thread_count, 1, 1024, "CPU threads (default: all available)");
}

void Command::add_version_flag(const std::function<std::string()>& get_version_text) const {
  cli_app_->set_version_flag("--version", get_version_text);
}

void Command::set_action(std::function<int()> action) const {
  cli_app_->callback(
      [program_state = program_state_.get(), action = std::move(action)] { program_state->selected_action = action; });
}

const std::vector<std::string>& Command::get_arguments() const { return program_state_->arguments; }

int Command::run(int argc, char** argv) const {
  reserve_standard_descriptors();
  install_termination_handlers();
  program_state_->arguments.assign(argv + 1, argv + argc);
  std::vector<std::string> command_names;
  for (const CLI::App* command : cli_app_->get_subcommands({})) command_names.push_back(command->get_name());
  if (!command_names.empty() && argc > 1 && argv[1][0] != '-' && std::ranges::count(command_names, argv[1]) == 0) {
    return report_cli_error(
        kExitUsageError,
        fmt::format("unknown command {}{}\nAvailable commands: {}", quote_text(argv[1]),
                    format_suggestions(find_closest_names(argv[1], command_names)), join(command_names)));
  }
  try {
    std::vector<std::string> reversed_arguments;
    std::ranges::transform(program_state_->arguments | std::views::reverse, std::back_inserter(reversed_arguments),
                           escape_closing_bracket);
    cli_app_->parse(reversed_arguments);
    if (!program_state_->selected_action) {
      std::cerr << cli_app_->help();
      return kExitUsageError;
    }
    const int exit_status = program_state_->selected_action();
    if (std::cout.flush()) return exit_status;
    throw_if_interrupted();
    return report_cli_error(kExitInputError, "cannot write to standard output");
  } catch (const CLI::Success& early_exit) {
    return cli_app_->exit(early_exit);
  } catch (const CLI::ParseError& error) {
    return report_cli_error(kExitUsageError, fmt::format("{}\nRun with --help for the options.", error.what()));
  } catch (const UsageError& error) {
    return report_cli_error(kExitUsageError, error.what());
  } catch (const InterruptedError& interruption) {
    std::cerr << interruption.what() << '\n';
    return kExitInterrupted;
  } catch (const ConfigError& error) {
    std::cerr << error.what() << '\n';
    return kExitInputError;
  } catch (const std::bad_alloc&) {
    return report_cli_error(kExitInputError, "out of memory");
  } catch (const std::exception& error) {
    return report_cli_error(kExitInputError, error.what());
  }
}

void print_warnings(const std::string& source_name, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) std::cerr << source_name << ": warning: " << warning << '\n';
}

}  // namespace augscope
