#include "training/distributed/process_group.h"

#include <ATen/ops/tensor.h>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "compute/cuda_runtime.h"

namespace augscope {
namespace {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using Timeout = std::chrono::seconds;

constexpr const char* kConnectionLostMessage = "lost the connection to another rank";

BackendPointer create_backend(const Rendezvous::StorePointer& store, const DistributedEnvironment& environment,
                              const Device& device, Timeout timeout) {
  if (get_tensor_device(device).is_cuda()) {
#ifdef USE_C10D_NCCL
    // By default NCCL's watchdog aborts the process on an error. In mode 2, c10d::Work::wait reports the error instead.
    setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", /*replace=*/0);
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, environment.rank, environment.world_size, options);
#else
    throw EnvironmentError("multi-GPU training requires NCCL, which this build does not include");
#endif
  }
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(timeout);
  const char* interface_name = std::getenv("GLOO_SOCKET_IFNAME");
  options->devices.push_back(interface_name != nullptr ? Gloo::createDeviceForInterface(interface_name)
                             : environment.is_single_host()
                                 ? Gloo::createDeviceForHostname(DistributedEnvironment::kLoopbackAddress)
                                 : Gloo::createDefaultDevice());
  return c10::make_intrusive<Gloo>(store, environment.rank, environment.world_size, options);
}

void check_distinct_gpus(const std::vector<Json>& uuids) {
  for (auto uuid_iterator = uuids.begin(); uuid_iterator != uuids.end(); ++uuid_iterator) {
    if (const auto first_match = std::find(uuids.begin(), uuid_iterator, *uuid_iterator);
        first_match != uuid_iterator) {
      throw InputError(fmt::format(
          "ranks {} and {} of {} use the same GPU. Start at most one process per GPU, with --device auto or cuda",
          first_match - uuids.begin(), uuid_iterator - uuids.begin(), uuids.size()));
    }
  }
}

}  // namespace

struct ProcessGroup::BackendState {
  Device device;
  BackendPointer backend;
  Timeout timeout;
  c10::intrusive_ptr<c10d::Work> last_work;
};

ProcessGroup::ProcessGroup(Rendezvous& rendezvous, const Device& device) : environment_(rendezvous.get_environment()) {
  if (environment_.world_size == 1) return;
  if (device.is_cuda())
    check_distinct_gpus(rendezvous.exchange_values(device.get_gpu_properties().uuid, "open its GPU"));
  const Timeout timeout(rendezvous.get_timeout_seconds());
  const ImmediateTerminationScope termination_scope;
  with_communication_error_context(environment_, "cannot connect to the other ranks", [&] {
    backend_state_ = std::make_shared<BackendState>(
        BackendState{device, create_backend(rendezvous.get_store(), environment_, device, timeout), timeout});
  });
}

void ProcessGroup::all_reduce_sum(const Tensor& values) const {
  if (!backend_state_) return;
  std::vector<Tensor> tensors{values};
  with_communication_error_context(environment_, kConnectionLostMessage, [&] {
    backend_state_->last_work = backend_state_->backend->allreduce(tensors);
    backend_state_->last_work->wait();
  });
}

std::vector<double> ProcessGroup::all_reduce_sum(const std::vector<double>& values) const {
  if (!backend_state_) return values;
  const Tensor tensor = at::tensor(values, at::kDouble).to(get_tensor_device(backend_state_->device));
  all_reduce_sum(tensor);
  with_communication_error_context(environment_, kConnectionLostMessage,
                                   [&] { backend_state_->last_work->wait(backend_state_->timeout); });
  return to_host_vector(tensor);
}

std::function<std::vector<float>()> ProcessGroup::start_download(const Device& device, const Tensor& values) const {
  auto wait_for_download = device.start_download(values.data_ptr<float>(), static_cast<int>(values.numel()));
  if (!backend_state_ || !backend_state_->last_work) return wait_for_download;
  // Without a timeout, NCCL's wait() only synchronizes two CUDA streams. Pass the timeout, so that wait() blocks the
  // host and reports errors.
  return [wait_for_download, environment = environment_, work = backend_state_->last_work,
          timeout = backend_state_->timeout] {
    with_communication_error_context(environment, kConnectionLostMessage, [&] { work->wait(timeout); });
    return wait_for_download();
  };
}

}  // namespace augscope
