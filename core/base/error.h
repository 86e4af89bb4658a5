#pragma once

#include <stdexcept>
#include <string>
#include <typeinfo>

namespace augscope {

/// The base class of user-facing errors. The message is displayed verbatim.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An invalid or missing file, config key or argument. The message names the input, its actual value and the expected
/// value.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A system or installation failure despite valid input: a full disk, a lost connection, exhausted GPU memory, or a
/// library that is missing from this build.
class EnvironmentError : public Error {
 public:
  using Error::Error;
};

/// A violated invariant, which indicates a bug in augscope.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message) : std::logic_error("internal error: " + message) {}
};

/// An InputError in which each message line starts with `file:line:column: error:`.
class ConfigError : public InputError {
 public:
  using InputError::InputError;
};

/// Returns function(). If it throws an InputError or EnvironmentError, rethrows that type with the message prefix
/// "`context`: ", unless the message already has that prefix. Their subclasses, ConfigError and GpuMemoryError, are
/// rethrown unchanged.
template <class Function>
auto with_error_context(const std::string& context, const Function& function) {
  const auto add_context = [&context](const std::string& message) {
    return message.starts_with(context + ": ") ? message : context + ": " + message;
  };
  try {
    return function();
  } catch (const ConfigError&) {
    throw;
  } catch (const InputError& error) {
    throw InputError(add_context(error.what()));
  } catch (const EnvironmentError& error) {
    if (typeid(error) != typeid(EnvironmentError)) throw;
    throw EnvironmentError(add_context(error.what()));
  }
}

}  // namespace augscope
