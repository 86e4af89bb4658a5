#include "training/distributed/distributed_environment.h"

#include <charconv>

#include "base/error.h"
#include "base/system_resources.h"
#include "base/text.h"

namespace augscope {
namespace {

std::string read_environment_string(const char* variable_name) {
  const char* value = std::getenv(variable_name);
  return value != nullptr ? value : "";
}

int read_environment_integer(const char* variable_name, int default_value) {
  const std::string text = read_environment_string(variable_name);
  if (!text.empty() &&
      std::from_chars(text.data(), text.data() + text.size(), default_value).ptr != text.data() + text.size())
    throw InputError(
        fmt::format("environment variable {} must be an integer, got {}", variable_name, quote_text(text)));
  return default_value;
}

void reject_cpu_in_gpu_allocation() {
  for (const char* variable_name :
       {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES"}) {
    const std::string value = read_environment_string(variable_name);
    if (value.empty() || value == "-1" || value == "NoDevFiles" ||
        (value == "0" && std::string_view(variable_name).ends_with("NODE")))
      continue;
    with_error_context(fmt::format("this job was allocated a GPU ({}={}), so training on the CPU requires --device cpu",
                                   variable_name, value),
                       [] { return Device("cuda"); });
  }
}

}  // namespace

DistributedEnvironment DistributedEnvironment::from_environment() {
  DistributedEnvironment environment{.master_address = read_environment_string("MASTER_ADDR"),
                                     .master_port = read_environment_integer("MASTER_PORT", 29500)};
  if (!read_environment_string("WORLD_SIZE").empty()) {
    environment.world_size = read_environment_integer("WORLD_SIZE", 1);
    environment.rank = read_environment_integer(
        "RANK", environment.world_size == 1 ? 0 : read_environment_integer("SLURM_PROCID", -1));
    environment.local_rank = read_environment_integer("LOCAL_RANK", read_environment_integer("SLURM_LOCALID", 0));
    environment.local_world_size = std::max(1, read_environment_integer("LOCAL_WORLD_SIZE", 1));
    environment.uses_agent_store = read_environment_string("TORCHELASTIC_USE_AGENT_STORE") == "True";
    environment.attempt_id = read_environment_string("TORCHELASTIC_RESTART_COUNT");
    if (environment.world_size > 1 && environment.master_address.empty())
      throw InputError(fmt::format("WORLD_SIZE is {}, but MASTER_ADDR is not set", environment.world_size));
  } else {
    // SLURM_NTASKS is also set in a batch script, which is a single process.
    environment.world_size = read_environment_integer(
        "SLURM_STEP_NUM_TASKS", environment.master_address.empty() ? 1 : read_environment_integer("SLURM_NTASKS", 1));
    environment.rank = environment.world_size > 1 ? read_environment_integer("SLURM_PROCID", -1) : 0;
    environment.local_rank = read_environment_integer("SLURM_LOCALID", 0);
    environment.node_count = read_environment_integer("SLURM_STEP_NUM_NODES", 0);
    environment.attempt_id =
        fmt::format("{}-{}-{}", read_environment_integer("SLURM_JOB_ID", 0),
                    read_environment_integer("SLURM_STEP_ID", 0), read_environment_integer("SLURM_RESTART_COUNT", 0));
  }
  if (environment.rank < 0 || environment.rank >= environment.world_size)
    throw InputError(fmt::format("RANK or SLURM_PROCID must be set to a value from 0 to {} for world size {}, got {}",
                                 environment.world_size - 1, environment.world_size, environment.rank));
  if (environment.local_rank < 0)
    throw InputError(fmt::format("LOCAL_RANK or SLURM_LOCALID must not be negative, got {}", environment.local_rank));
  return environment;
}

Device DistributedEnvironment::select_device(const std::string& device_name, int thread_count) const {
  const std::vector<std::string> device_names =
      device_name == "cpu" ? std::vector{device_name} : Device::list_available();
  const auto gpu_count = static_cast<int>(device_names.size()) - 1;
  if (device_name == "auto" && gpu_count == 0) reject_cpu_in_gpu_allocation();
  const bool use_local_gpu = gpu_count > 0 && (device_name == "auto" || device_name == "cuda");
  return Device(use_local_gpu ? device_names[1 + local_rank % gpu_count] : device_name,
                thread_count > 0 ? thread_count : std::max(1, get_available_thread_count() / local_world_size));
}

}  // namespace augscope
