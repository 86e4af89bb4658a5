// Stores a network's parameters as views of one flat tensor, so that all-reduce, gradient clipping and the SGD update
// each iterate over a single buffer.
#pragma once

#include "formats/torch_file.h"
#include "nn/tensors.h"

namespace augscope {

class ParameterStore {
 public:
  enum class Initializer : std::uint8_t { Random, Zero, One };
  struct ParameterEntry {
    std::vector<std::string> state_dict_keys;  ///< The keys of this tensor in nnU-Net's state dict.
    std::vector<std::int64_t> shape;
    Initializer initializer;
    bool is_trainable;  ///< True if the parameter contributes to the loss; only then does weight decay apply.
    std::int64_t offset = 0;
    Tensor value;
  };

  /// Registers `entry` and returns its index, which equals the parameter's index in nnU-Net's optimizer.
  int declare_parameter(ParameterEntry entry);
  /// Allocates all parameters and sets them to 0. Call it once, after the last declare_parameter().
  void allocate(at::Device device);

  [[nodiscard]] const Tensor& operator[](int parameter_index) const { return entries_[parameter_index].value; }
  [[nodiscard]] const std::vector<ParameterEntry>& get_entries() const { return entries_; }
  /// Returns the element count of the trainable parameters, which form a prefix of the flat tensor.
  [[nodiscard]] std::int64_t get_trainable_size() const { return trainable_size_; }
  [[nodiscard]] const Tensor& get_flat_tensor() const { return flat_tensor_; }
  /// Returns the view for `entry` into `flat_tensor`, which must have the layout of get_flat_tensor().
  [[nodiscard]] static Tensor view_entry(const Tensor& flat_tensor, const ParameterEntry& entry);

  /// Sets the initial weights, which are a function of `seed` and `fold_name`, so that the members of an ensemble
  /// differ.
  void initialize(std::uint64_t seed, std::string_view fold_name = "0");
  /// Loads the parameters from the state dict in `file`. Throws InputError if an entry is missing or has a different
  /// shape.
  void load(const TorchFile& file);
  /// Copies `stored_tensor` into `target`. Throws InputError if their shapes differ.
  static void copy_stored_tensor(const StoredTensor& stored_tensor, const Tensor& target);

 private:
  std::vector<ParameterEntry> entries_;
  std::int64_t trainable_size_ = 0;
  Tensor flat_tensor_;
};

/// Writes a torch.save file. Owns host copies of the added tensors, which write() reads.
class CheckpointWriter : public TorchFileWriter {
 public:
  [[nodiscard]] Json add_host_copy(const Tensor& values);
  [[nodiscard]] Json add_state_dict(const ParameterStore& parameters);

 private:
  std::vector<Tensor> host_tensors_;
};

}  // namespace augscope
