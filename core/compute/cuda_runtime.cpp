#include "compute/cuda_runtime.h"

#include <algorithm>
#include <regex>

#include "compute/torch_cuda_runtime.h"

namespace augscope {

CompiledArchitectures CompiledArchitectures::parse(std::string binary_name, const std::string& nvcc_flags) {
  CompiledArchitectures result{std::move(binary_name)};
  const std::regex pattern("code=(sm|compute)_([0-9]+)");
  for (std::sregex_iterator match(nvcc_flags.begin(), nvcc_flags.end(), pattern), end; match != end; ++match)
    ((*match)[1] == "sm" ? result.cubin_capabilities : result.ptx_capabilities).push_back(std::stoi((*match)[2]));
  return result;
}

bool CompiledArchitectures::supports_capability(int compute_capability) const {
  const auto is_ptx_compatible = [=](int compiled_capability) { return compiled_capability <= compute_capability; };
  const auto is_binary_compatible = [=](int compiled_capability) {
    return is_ptx_compatible(compiled_capability) && compiled_capability / 10 == compute_capability / 10;
  };
  return std::ranges::any_of(ptx_capabilities, is_ptx_compatible) ||
         std::ranges::any_of(cubin_capabilities, is_binary_compatible);
}

std::unique_ptr<CudaRuntime>& get_cuda_runtime() {
  static std::unique_ptr<CudaRuntime> runtime = create_torch_cuda_runtime();
  return runtime;
}

}  // namespace augscope
