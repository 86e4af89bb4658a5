#include "training/optimizer.h"

#include "nn/kernels/sgd.h"

namespace augscope {
namespace {

using kernels::SgdStep;

constexpr double kInitialLossScale = 65536;

}  // namespace

Optimizer::Optimizer(ParameterStore& parameters, Device device, bool use_loss_scaling)
    : parameters_(parameters),
      device_(std::move(device)),
      use_loss_scaling_(use_loss_scaling),
      gradients_(parameters.get_flat_tensor().new_zeros({parameters.get_trainable_size()})),
      momentum_buffer_(gradients_.clone()),
      loss_scale_(gradients_.new_full({}, use_loss_scaling ? kInitialLossScale : 1)),
      steps_since_overflow_(gradients_.new_zeros({}, at::kInt)) {
  for (const ParameterStore::ParameterEntry& entry : parameters.get_entries()) {
    if (entry.is_trainable)
      entry.value.requires_grad_().mutable_grad() = ParameterStore::view_entry(gradients_, entry).detach();
  }
}

void Optimizer::backward(const Tensor& loss, const ProcessGroup& process_group) {
  gradients_.zero_();
  loss.backward(loss_scale_);
  process_group.all_reduce_sum(gradients_);
}

Tensor Optimizer::update_parameters(const Tensor& loss, double learning_rate) {
  const Tensor has_failed = gradients_.new_empty({});
  device_.run(SgdStep{.parameter_count = static_cast<int>(gradients_.size(0)),
                      .weights = parameters_.get_flat_tensor().data_ptr<float>(),
                      .momentum_buffer = momentum_buffer_.data_ptr<float>(),
                      .gradients = gradients_.data_ptr<float>(),
                      .loss = loss.data_ptr<float>(),
                      .learning_rate = static_cast<float>(learning_rate),
                      .can_grow_loss_scale = use_loss_scaling_,
                      .loss_scale = loss_scale_.data_ptr<float>(),
                      .steps_since_overflow = steps_since_overflow_.data_ptr<int>(),
                      .has_failed = has_failed.data_ptr<float>(),
                      .state = device_.allocate<SgdStep::StepState>(1).get()});
  return has_failed;
}

void Optimizer::save_state(CheckpointWriter& writer, double learning_rate, Json& checkpoint) const {
  Json state_items = Json::array();
  Json parameter_indices = Json::array();
  for (const ParameterStore::ParameterEntry& entry : parameters_.get_entries()) {
    if (entry.is_trainable)
      state_items.insert(
          state_items.end(),
          {parameter_indices.size(),
           {{"momentum_buffer", writer.add_host_copy(ParameterStore::view_entry(momentum_buffer_, entry))}}});
    parameter_indices.push_back(parameter_indices.size());
  }
  const Json parameter_group{{"lr", learning_rate}, {"momentum", SgdStep::kMomentum},
                             {"dampening", 0},      {"weight_decay", SgdStep::kWeightDecay},
                             {"nesterov", true},    {"maximize", false},
                             {"foreach", nullptr},  {"differentiable", false},
                             {"fused", nullptr},    {"params", parameter_indices}};
  checkpoint["optimizer_state"] = {{"state", python::encode_dict(state_items)},
                                   {"param_groups", Json::array({parameter_group})}};
  const Json scaler_state{{"scale", loss_scale_.item<double>()},
                          {"growth_factor", 2.0},
                          {"backoff_factor", 0.5},
                          {"growth_interval", SgdStep::kGrowthInterval},
                          {"_growth_tracker", steps_since_overflow_.item<int>()}};
  checkpoint["grad_scaler_state"] = use_loss_scaling_ ? scaler_state : Json();
}

void Optimizer::load_state(const TorchFile& file) {
  const PickleNode* optimizer_node = file.get_root().find("optimizer_state");
  const PickleNode* state_node = optimizer_node != nullptr ? optimizer_node->find("state") : nullptr;
  if (state_node == nullptr) throw InputError("checkpoint key optimizer_state.state is missing");
  for (std::size_t i = 0; i < state_node->items.size(); i += 2) {
    const ParameterStore::ParameterEntry& entry = parameters_.get_entries().at(state_node->at(i).integer_value);
    if (entry.is_trainable)
      ParameterStore::copy_stored_tensor(file.read_tensor(state_node->at(i + 1).at(1)),
                                         ParameterStore::view_entry(momentum_buffer_, entry));
  }
  if (const Json scaler_state = file.get_field("grad_scaler_state"); use_loss_scaling_ && scaler_state.is_object()) {
    loss_scale_.fill_(scaler_state.at("scale").get<double>());
    steps_since_overflow_.fill_(scaler_state.at("_growth_tracker").get<int>());
  }
}

}  // namespace augscope
