// Command-line parsing, wrapping CLI11. Only command.cpp includes CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace augscope {

enum ExitStatus : std::uint8_t { kExitSuccess = 0, kExitInputError = 1, kExitUsageError = 2, kExitInterrupted = 75 };

/// An invalid option value or combination of options. The exit status is kExitUsageError.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command or subcommand. An option name without leading dashes declares a positional argument. Variables bound to
/// options must outlive run().
class Command {
 public:
  enum class Requirement : std::uint8_t { Optional, Required };

  Command(const std::string& program_name, const std::string& description);

  [[nodiscard]] Command add_subcommand(const std::string& name, const std::string& description) const;

  void add_flag(const std::string& option_name, bool& value, const std::string& help_text) const;
  void add_string_option(const std::string& option_name, std::string& value, const std::string& help_text,
                         Requirement requirement = Requirement::Optional) const;
  /// Adds a repeatable option that takes `arguments_per_use` arguments per occurrence, or a required positional list.
  void add_string_list_option(const std::string& option_name, std::vector<std::string>& values,
                              const std::string& help_text, int arguments_per_use = 1) const;
  /// Adds an option restricted to `choices`. Matching is case-insensitive; `value` receives the spelling in `choices`.
  void add_choice_option(const std::string& option_name, std::string& value, const std::vector<std::string>& choices,
                         const std::string& help_text) const;
  void add_integer_option(const std::string& option_name, int& value, int min_value, int max_value,
                          const std::string& help_text) const;
  void add_integer_option(const std::string& option_name, std::uint64_t& value, const std::string& help_text) const;
  /// Adds an option that takes `expected_count` comma-separated integers. An `expected_count` of 0 accepts any count.
  void add_integer_list_option(const std::string& option_name, std::vector<int>& values, int expected_count,
                               int min_value, const std::string& help_text) const;
  /// Adds the options --device and --threads, bound to `device_name` and `thread_count`.
  void add_device_options(std::string& device_name, int& thread_count) const;
  void add_version_flag(const std::function<std::string()>& get_version_text) const;

  /// Returns the arguments after the program name. Empty until run() is called.
  [[nodiscard]] const std::vector<std::string>& get_arguments() const;

  /// Sets the function that runs when this command is selected. `action` returns the exit status or throws.
  void set_action(std::function<int()> action) const;
  /// Parses `argv`, runs the selected action and returns its exit status. Errors are printed to standard error.
  [[nodiscard]] int run(int argc, char** argv) const;

 private:
  struct ProgramState;

  std::shared_ptr<ProgramState> program_state_;
  CLI::App* cli_app_;
};

void print_warnings(const std::string& source_name, const std::vector<std::string>& warnings);

}  // namespace augscope
