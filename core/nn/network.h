// nnU-Net's PlainConvUNet and ResidualEncoderUNet architectures.
#pragma once

#include "datasets/planning/plans.h"
#include "nn/parameters.h"

namespace augscope {

class Network {
 public:
  /// A callback that receives the state dict name and the output tensor of each layer.
  using ForwardHook = std::function<void(const std::string&, const Tensor&)>;

  /// The parameters are 0 until they are initialized or loaded. Convolutions run in `precision`.
  Network(const Plans& plans, int output_count, Device device, at::ScalarType precision);

  /// Returns the number of heads used by deep supervision: all except the lowest-resolution head.
  [[nodiscard]] int get_supervised_head_count() const {
    return std::max(1, static_cast<int>(decoder_stages_.size()) - 1);
  }
  /// Returns the logits of `head_count` heads, highest resolution first, in the precision of the convolutions. They are
  /// channels-last and zero-padded to a multiple of kernels::kPackSize channels.
  [[nodiscard]] std::vector<Tensor> forward(const Tensor& image, int head_count, const ForwardHook& hook = {}) const;

  [[nodiscard]] ParameterStore& get_parameters() { return parameters_; }
  [[nodiscard]] const ParameterStore& get_parameters() const { return parameters_; }

 private:
  using Sizes = std::vector<std::int64_t>;

  /// A convolution followed by instance norm. The norm cancels the convolution's bias, so the bias is stored but never
  /// added.
  struct ConvNormLayer {
    std::string name;
    Sizes stride;

    int weight_index;
    int scale_index;
    int shift_index;
  };
  /// An encoder block: one ConvNormLayer, or two ConvNormLayers with a residual connection.
  struct EncoderBlock {
    ConvNormLayer first_layer;
    std::optional<ConvNormLayer> second_layer;
    std::optional<ConvNormLayer> skip_projection;
  };
  /// A transposed convolution or a segmentation head.
  struct AffineLayer {
    std::string name;
    int weight_index = 0;
    int bias_index = 0;
  };
  struct DecoderStage {
    std::vector<ConvNormLayer> layers;
    Sizes stride;
    AffineLayer upsampling_layer;
    AffineLayer segmentation_head;
  };

  ConvNormLayer add_conv_norm_layer(const std::string& name, int input_channel_count, int output_channel_count,
                                    const Index3& kernel_size, const Index3& stride, bool has_bias = true,
                                    ParameterStore::Initializer scale_initializer = ParameterStore::Initializer::One);
  AffineLayer add_affine_layer(const std::string& name, const Sizes& shape, std::int64_t output_channel_count,
                               bool is_trainable);
  void add_encoder(const Architecture& architecture, int channel_count);
  void add_decoder(const Architecture& architecture, int output_count);

  [[nodiscard]] Tensor cast_parameter(int parameter_index) const { return parameters_[parameter_index].to(precision_); }
  [[nodiscard]] Tensor apply_layer(const ConvNormLayer& layer, const Tensor& input, double negative_slope,
                                   const ForwardHook& hook) const;
  [[nodiscard]] Tensor apply_block(const EncoderBlock& block, const Tensor& input, const ForwardHook& hook) const;

  Device device_;
  at::ScalarType precision_;
  ParameterStore parameters_;
  std::vector<std::vector<EncoderBlock>> encoder_stages_;
  std::vector<DecoderStage> decoder_stages_;  ///< The decoder stages, ordered from lowest to highest resolution.
};

}  // namespace augscope
