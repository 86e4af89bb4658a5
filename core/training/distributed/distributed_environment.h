// The rank, world size and rendezvous address of this process, from the environment variables of torchrun or Slurm.
#pragma once

#include <string>

#include "compute/device.h"

namespace augscope {

struct DistributedEnvironment {
  static constexpr const char* kLoopbackAddress = "127.0.0.1";

  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_world_size = 1;    ///< Number of ranks that share this process's CPUs.
  std::string master_address;  ///< Rendezvous host name; empty if the ranks use a c10d::FileStore.
  int master_port = 29500;
  bool uses_agent_store = false;  ///< True if torchrun's agent, instead of rank 0, hosts the rendezvous store.
  std::string attempt_id;         ///< Identifier that differs between restarts of a job.
  int node_count = 0;             ///< Number of machines of the Slurm step; 0 if unknown.

  /// Throws InputError if the environment variables are inconsistent.
  [[nodiscard]] static DistributedEnvironment from_environment();

  [[nodiscard]] bool is_single_host() const {
    return master_address == kLoopbackAddress || master_address == "localhost" || local_world_size == world_size ||
           node_count == 1;
  }
  /// Returns true if this process is the server of the rendezvous store.
  [[nodiscard]] bool hosts_store() const { return rank == 0 && !master_address.empty() && !uses_agent_store; }

  /// Returns the index of this rank's first sample in the global batch.
  [[nodiscard]] int get_first_sample_index(int global_batch_size) const {
    return rank * (global_batch_size / world_size) + std::min(rank, global_batch_size % world_size);
  }
  [[nodiscard]] int get_local_batch_size(int global_batch_size) const {
    return global_batch_size / world_size + (rank < global_batch_size % world_size ? 1 : 0);
  }

  /// Returns the device for `device_name`. For "auto" or "cuda", selects a visible GPU by `local_rank`. Throws Error if
  /// `device_name` is "auto" and the job was allocated a GPU but no GPU is usable.
  [[nodiscard]] Device select_device(const std::string& device_name, int thread_count) const;
};

}  // namespace augscope
