#include "compute/gpu_inventory.h"

#include "base/text.h"

namespace augscope {
namespace {

std::string format_capability(int capability) { return fmt::format("{}.{}", capability / 10, capability % 10); }

std::string describe_incompatibility(int gpu_index, const GpuProperties& gpu_properties,
                                     const CompiledArchitectures& architectures) {
  std::vector<std::string> supported_capabilities;
  for (const int capability : architectures.cubin_capabilities)
    supported_capabilities.push_back(format_capability(capability));
  for (const int capability : architectures.ptx_capabilities)
    supported_capabilities.push_back(format_capability(capability) + " or later");
  return fmt::format(
      "cuda:{} ({}) has compute capability {}, but {} was compiled for {}. Rebuild with packaging/run --cuda={} build",
      gpu_index, gpu_properties.name, format_capability(gpu_properties.compute_capability), architectures.binary_name,
      join(supported_capabilities), gpu_properties.compute_capability);
}

std::vector<VisibleGpu> query_gpus() {
  std::vector<VisibleGpu> gpus;
  if (!get_cuda_runtime()) return gpus;
  for (GpuProperties& properties : get_cuda_runtime()->list_gpus()) gpus.push_back({std::move(properties)});
  if (gpus.empty()) return gpus;
  for (const CompiledArchitectures& architectures : get_cuda_runtime()->list_architectures()) {
    const bool has_architectures = !architectures.cubin_capabilities.empty() || !architectures.ptx_capabilities.empty();
    for (int gpu_index = 0; VisibleGpu& gpu : gpus) {
      if (has_architectures && !architectures.supports_capability(gpu.properties.compute_capability))
        gpu.incompatibility_reason = describe_incompatibility(gpu_index, gpu.properties, architectures);
      ++gpu_index;
    }
  }
  return gpus;
}

}  // namespace

const std::vector<VisibleGpu>& list_visible_gpus() {
  static const std::vector<VisibleGpu> gpus = query_gpus();
  return gpus;
}

}  // namespace augscope
