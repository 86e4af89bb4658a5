// Collective communication for distributed training with PyTorch's c10d: NCCL for GPUs and Gloo for CPUs.
#pragma once

#include "nn/tensors.h"
#include "training/distributed/rendezvous.h"

namespace augscope {

class ProcessGroup {
 public:
  /// Creates a single-process group.
  ProcessGroup() = default;
  /// Connects the ranks. Call it during Rendezvous::run_startup(). Throws InputError if two ranks use the same GPU.
  ProcessGroup(Rendezvous& rendezvous, const Device& device);

  [[nodiscard]] const DistributedEnvironment& get_environment() const { return environment_; }
  [[nodiscard]] bool is_rank_zero() const { return environment_.rank == 0; }

  /// Sums `values` over all ranks in place; asynchronous on a GPU. Throws EnvironmentError if the connection to a rank
  /// is lost.
  void all_reduce_sum(const Tensor& values) const;
  [[nodiscard]] std::vector<double> all_reduce_sum(const std::vector<double>& values) const;
  /// Starts copying the contiguous float32 tensor `values` to the host. The returned function waits for the copy and
  /// for all earlier all-reduces, and throws EnvironmentError if the connection to a rank is lost.
  [[nodiscard]] std::function<std::vector<float>()> start_download(const Device& device, const Tensor& values) const;

 private:
  struct BackendState;

  DistributedEnvironment environment_;
  std::shared_ptr<BackendState> backend_state_;
};

}  // namespace augscope
