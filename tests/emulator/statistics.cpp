#include <cxxabi.h>

#include <fstream>
#include <memory>

#include "base/json.h"
#include "emulator/emulator.h"

namespace augscope::emulator {
namespace {

/// Extracts the kernel name from `signature`. A functor is a lambda in Kernel<T>::run(Cuda), or in a function template
/// whose first parameter is Cuda.
std::string find_kernel_name(std::string_view signature) {
  const std::size_t parameters_offset = signature.find("(augscope::kernels::Cuda");
  if (parameters_offset == std::string_view::npos) return "reduce_moments";
  std::string_view name = signature.substr(0, parameters_offset);
  if (name.ends_with("::run")) name.remove_suffix(5);
  for (int nesting_depth = 0; nesting_depth > 0 || name.ends_with('>'); name.remove_suffix(1))
    nesting_depth += name.ends_with('>') ? 1 : name.ends_with('<') ? -1 : 0;
  return std::string(name.substr(name.rfind(':') + 1));
}

void write_report() {
  const char* report_path = std::getenv("AUGSCOPE_EMULATOR_REPORT");
  if (report_path == nullptr) return;
  const Statistics statistics = get_statistics();
  Json report{{"launch_count", statistics.launch_count},
              {"upload_count", statistics.upload_count},
              {"concurrent_upload_count", statistics.concurrent_upload_count},
              {"allocation_count", statistics.allocation_count},
              {"synchronization_count", statistics.synchronization_count},
              {"total_path_length", statistics.total_path_length}};
  for (const auto& [signature, kernel_statistics] : statistics.kernels) {
    report["kernels"][signature] = {{"name", kernel_statistics.name},
                                    {"launch_count", kernel_statistics.launch_count},
                                    {"max_path_length", kernel_statistics.max_path_length},
                                    {"max_atomics_per_sector", kernel_statistics.max_atomics_per_sector}};
  }
  std::ofstream(report_path) << report.dump(1) << '\n';
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_device() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

Statistics& get_mutable_statistics() {
  static Statistics statistics;
  [[maybe_unused]] static const int atexit_status = std::atexit(write_report);
  return statistics;
}

KernelStatistics* register_kernel(const std::type_info& signature) {
  const char* mangled_name = signature.name();
  const std::unique_ptr<char, decltype(&std::free)> demangled_name(
      abi::__cxa_demangle(mangled_name, nullptr, nullptr, nullptr), std::free);
  const std::string signature_text = demangled_name ? demangled_name.get() : mangled_name;
  KernelStatistics& kernel_statistics = get_mutable_statistics().kernels[signature_text];
  kernel_statistics.name = find_kernel_name(signature_text);
  return &kernel_statistics;
}

Statistics get_statistics() {
  const auto lock = lock_device();
  return get_mutable_statistics();
}

void reset_statistics() {
  const auto lock = lock_device();
  Statistics& statistics = get_mutable_statistics();
  // Moving the map preserves the addresses of its entries.
  statistics = {.kernels = std::move(statistics.kernels)};
  for (auto& [signature, kernel_statistics] : statistics.kernels) kernel_statistics = {kernel_statistics.name};
}

}  // namespace augscope::emulator
