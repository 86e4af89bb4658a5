#include "selftest/selftest.h"

#include <torch/version.h>

#include "base/text.h"
#include "compute/cuda_runtime.h"

namespace augscope {

Json CheckResult::to_json() const {
  return {{"group", group_name},    {"name", name},     {"passed", has_passed()}, {"error", measured_error},
          {"tolerance", tolerance}, {"cpu_ms", cpu_ms}, {"device_ms", device_ms}, {"failure", failure_message}};
}

CheckResult Check::run() const {
  CheckResult result{group_name, name};
  try {
    run_measurement(result);
  } catch (const std::exception& error) {
    const std::string message = error.what();
    result.failure_message = message.substr(0, message.find('\n'));
  }
  return result;
}

Json describe_environment(const Device& device) {
  Json environment{{"device", device.get_description()}};
  if (device.is_cuda()) {
    const GpuProperties& gpu_properties = device.get_gpu_properties();
    environment["compute_capability"] =
        fmt::format("{}.{}", gpu_properties.compute_capability / 10, gpu_properties.compute_capability % 10);
    environment["memory"] = fmt::format("{} MiB", gpu_properties.memory_bytes >> 20U);
    for (const auto& [component_name, version] : get_cuda_runtime()->list_versions())
      environment[component_name] = version;
  }
  environment["libtorch"] = TORCH_VERSION;
  return environment;
}

}  // namespace augscope
