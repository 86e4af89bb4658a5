#include "nn/parameters.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <regex>

#include "base/text.h"
#include "kernels/pointwise.h"

namespace augscope {

int ParameterStore::declare_parameter(ParameterEntry entry) {
  entries_.push_back(std::move(entry));
  return static_cast<int>(entries_.size()) - 1;
}

void ParameterStore::allocate(at::Device device) {
  constexpr std::int64_t kAlignment = 64;
  std::int64_t element_count = 0;
  for (const bool is_trainable : {true, false}) {
    trainable_size_ = element_count;
    for (ParameterEntry& entry : entries_) {
      if (entry.is_trainable == is_trainable)
        entry.offset =
            std::exchange(element_count, element_count + (c10::multiply_integers(entry.shape) + kAlignment - 1) /
                                                             kAlignment * kAlignment);
    }
  }
  // Kernel launchers advance an int index past the last element, so reserve a margin below INT_MAX.
  if (element_count > std::numeric_limits<int>::max() - (1 << 21))
    throw InputError(
        fmt::format("the plans describe a network with {} parameters, which exceeds the limit of 2^31", element_count));
  flat_tensor_ = at::zeros({element_count}, at::dtype<float>().device(device));
  for (ParameterEntry& entry : entries_) entry.value = view_entry(flat_tensor_, entry).detach();
}

Tensor ParameterStore::view_entry(const Tensor& flat_tensor, const ParameterEntry& entry) {
  const std::vector<std::int64_t>& shape = entry.shape;
  const Tensor segment = flat_tensor.narrow(0, entry.offset, c10::multiply_integers(shape));
  // Convolutions are fastest in the channels-last memory format.
  if (shape.size() == 5)
    return segment.view({shape[0], shape[2], shape[3], shape[4], shape[1]}).permute({0, 4, 1, 2, 3});
  return segment.view(shape);
}

void ParameterStore::initialize(std::uint64_t seed, std::string_view fold_name) {
  const Random weights_rng = Random(seed).derive_stream("weights");
  const Random fold_rng = fold_name == "0" ? weights_rng : weights_rng.derive_stream(fold_name);
  const Device host_device;
  for (const ParameterEntry& entry : entries_) {
    const Tensor values = at::zeros(entry.shape, at::kFloat).fill_(entry.initializer == Initializer::One ? 1 : 0);
    if (entry.initializer == Initializer::Random) {
      const auto element_count = static_cast<int>(values.numel());
      const auto standard_deviation =
          static_cast<float>(std::sqrt(2 / (1.0001 * element_count / static_cast<double>(entry.shape[0]))));
      host_device.run(kernels::AddGaussianNoise{{values.data_ptr<float>(), nullptr, {1, 1, element_count}},
                                                {values.data_ptr<float>()},
                                                fold_rng.derive_stream(entry.state_dict_keys[0]).sample_key(),
                                                0,
                                                standard_deviation});
    }
    view_entry(flat_tensor_, entry).copy_(values);
  }
}

void ParameterStore::copy_stored_tensor(const StoredTensor& stored_tensor, const Tensor& target) {
  if (target.sizes() != stored_tensor.shape)
    throw InputError(fmt::format("shape mismatch: the checkpoint has {}, but the plans require {}",
                                 join(stored_tensor.shape, " x "), join(target.sizes(), " x ")));
  const Tensor aligned_storage = at::empty({std::ssize(stored_tensor.bytes) / 4}, at::kFloat);
  std::ranges::copy(stored_tensor.bytes, static_cast<char*>(aligned_storage.data_ptr()));
  target.copy_(aligned_storage.as_strided(stored_tensor.shape, stored_tensor.strides));
}

void ParameterStore::load(const TorchFile& file) {
  const PickleNode* weights_node = file.get_root().find("network_weights");
  if (weights_node == nullptr) throw InputError("not an nnU-Net checkpoint: key network_weights is missing");
  const std::regex wrapper_prefix_regex(R"(^(module\.|_orig_mod\.)+)");
  std::map<std::string, const PickleNode*> state_dict;
  for (std::size_t i = 0; i < weights_node->items.size(); i += 2)
    state_dict[std::regex_replace(std::string(weights_node->at(i).text.substr(0, 256)), wrapper_prefix_regex, "")] =
        &weights_node->at(i + 1);
  for (const ParameterEntry& entry : entries_) {
    if (!state_dict.contains(entry.state_dict_keys[0]))
      throw InputError(fmt::format("missing key {} in network_weights: the checkpoint does not match the plans",
                                   entry.state_dict_keys[0]));
    with_error_context(entry.state_dict_keys[0], [&] {
      copy_stored_tensor(file.read_tensor(*state_dict[entry.state_dict_keys[0]]), view_entry(flat_tensor_, entry));
    });
    for (const std::string& state_dict_key : entry.state_dict_keys) state_dict.erase(state_dict_key);
  }
  if (!state_dict.empty())
    throw InputError(fmt::format("unexpected key {} in network_weights: the checkpoint does not match the plans",
                                 quote_text(state_dict.begin()->first)));
}

Json CheckpointWriter::add_host_copy(const Tensor& values) {
  const Tensor& host_tensor = host_tensors_.emplace_back(values.detach().to(at::kCPU).contiguous());
  return add_tensor(host_tensor.sizes().vec(), host_tensor.data_ptr<float>());
}

Json CheckpointWriter::add_state_dict(const ParameterStore& parameters) {
  Json state_dict_items = Json::array();
  for (const ParameterStore::ParameterEntry& entry : parameters.get_entries()) {
    const Json tensor_node = add_host_copy(entry.value);
    for (const std::string& state_dict_key : entry.state_dict_keys) {
      state_dict_items.push_back(state_dict_key);
      state_dict_items.push_back(tensor_node);
    }
  }
  return python::encode_dict(state_dict_items);
}

}  // namespace augscope
