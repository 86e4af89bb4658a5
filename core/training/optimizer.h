// nnU-Net's SGD with Nesterov momentum, weight decay and gradient clipping, and dynamic loss scaling for float16.
#pragma once

#include "nn/parameters.h"
#include "training/distributed/process_group.h"

namespace augscope {

class Optimizer {
 public:
  /// Enables gradients for the trainable `parameters`, which must outlive this object.
  Optimizer(ParameterStore& parameters, Device device, bool use_loss_scaling);

  /// Computes the gradients of `loss`, summed over all ranks. Does not synchronize with the device.
  void backward(const Tensor& loss, const ProcessGroup& process_group);
  /// Applies one SGD step without synchronizing with the device; see kernels::SgdStep. Returns a float scalar that is 1
  /// if the step failed because of a non-finite value.
  [[nodiscard]] Tensor update_parameters(const Tensor& loss, double learning_rate);

  /// Adds optimizer_state and grad_scaler_state to `checkpoint` in PyTorch's format.
  void save_state(CheckpointWriter& writer, double learning_rate, Json& checkpoint) const;
  void load_state(const TorchFile& file);

 private:
  ParameterStore& parameters_;
  Device device_;
  bool use_loss_scaling_;
  Tensor gradients_;
  Tensor momentum_buffer_;
  Tensor loss_scale_;
  Tensor steps_since_overflow_;
};

}  // namespace augscope
