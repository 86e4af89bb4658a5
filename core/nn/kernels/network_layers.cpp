#include "nn/kernels/network_layers.h"

#include "compute/launch/columns.h"

namespace augscope::kernels {
namespace {

/// Normalization constants of one sample and channel.
struct ChannelNorm {
  float mean;
  float inverse_stddev;
  float weight;
  float bias;
  float negative_slope;

  AUG_DEVICE ChannelNorm(const InstanceNorm& layer, int sample_index, int channel)
      : mean((layer.means + std::ptrdiff_t{sample_index} * layer.shape.column_count)[channel]),
        inverse_stddev((layer.inverse_stddevs + std::ptrdiff_t{sample_index} * layer.shape.column_count)[channel]),
        weight(layer.weight[channel]),
        bias(layer.bias[channel]),
        negative_slope(layer.negative_slope) {}
  [[nodiscard]] AUG_DEVICE float compute_z_score(float x) const { return (x - mean) * inverse_stddev; }
  /// Returns the derivative of the leaky ReLU for the standardized input `z_score`.
  [[nodiscard]] AUG_DEVICE float get_activation_slope(float z_score) const {
    return z_score * weight + bias > 0 ? 1 : negative_slope;
  }
};

/// Returns the value of an interior voxel. Moments about this pivot avoid cancellation in the variance of a nearly
/// constant channel.
template <class T>
AUG_DEVICE float load_pivot(const InstanceNorm& layer, int sample_index, int channel) {
  const std::ptrdiff_t row_count = layer.shape.row_count;
  return to_float(layer.input.get_row<T>(sample_index * row_count + row_count * 19 / 41)[channel]);
}

template <class T>
void run_instance_norm_forward(LaunchTarget launch_target, const InstanceNorm& layer, Matrix output) {
  sum_columns<T, 2>(
      launch_target, layer.shape, InputMatrices<1>{{layer.input}},
      [layer] AUG_DEVICE(int sample_index, int channel) {
        return [pivot = load_pivot<T>(layer, sample_index, channel)](std::ptrdiff_t /*row*/, float x, float /*b*/) {
          return SumTerms<2>{{x - pivot, (x - pivot) * (x - pivot)}};
        };
      },
      [layer] AUG_DEVICE(int sample_index, int channel, const double* sums) {
        const double mean_shift = sums[0] / layer.shape.row_count;
        const double variance = sums[1] / layer.shape.row_count - mean_shift * mean_shift;
        const int index = sample_index * layer.shape.column_count + channel;
        layer.means[index] = static_cast<float>(load_pivot<T>(layer, sample_index, channel) + mean_shift);
        layer.inverse_stddevs[index] =
            fabs(variance) < HUGE_VAL ? static_cast<float>(1 / sqrt(maximum(variance, 0.0) + 1e-5)) : kNaN;
      });
  map_columns<T>(launch_target, layer.shape, InputMatrices<1>{{layer.input}}, output,
                 [layer] AUG_DEVICE(int sample_index, int channel) {
                   return [channel_norm = ChannelNorm(layer, sample_index, channel)](std::ptrdiff_t /*row*/, float x,
                                                                                     float /*b*/) {
                     const float value = channel_norm.compute_z_score(x) * channel_norm.weight + channel_norm.bias;
                     return value > 0 ? value : channel_norm.negative_slope * value;
                   };
                 });
}

template <class T>
void run_instance_norm_backward(LaunchTarget launch_target, const InstanceNormBackward& kernel) {
  const InstanceNorm layer = kernel.layer;
  const InputMatrices<2> inputs{{layer.input, kernel.output_gradient}};
  const int channel_count = layer.shape.column_count;
  float* mean_gradients = kernel.gradient_means;  // The mean gradient per sample and channel.
  // The mean of gradient * z_score per sample and channel.
  float* mean_gradient_products = mean_gradients + layer.shape.sample_count * channel_count;
  sum_columns<T, 2>(
      launch_target, layer.shape, inputs,
      [layer] AUG_DEVICE(int sample_index, int channel) {
        return [channel_norm = ChannelNorm(layer, sample_index, channel)](std::ptrdiff_t /*row*/, float x,
                                                                          float output_gradient) {
          const float z_score = channel_norm.compute_z_score(x);
          const float gradient = output_gradient * channel_norm.get_activation_slope(z_score);
          return SumTerms<2>{{gradient, gradient * z_score}};
        };
      },
      [=] AUG_DEVICE(int sample_index, int channel, const double* sums) {
        mean_gradients[sample_index * channel_count + channel] = static_cast<float>(sums[0] / layer.shape.row_count);
        mean_gradient_products[sample_index * channel_count + channel] =
            static_cast<float>(sums[1] / layer.shape.row_count);
      });
  map_columns<T>(launch_target, layer.shape, inputs, kernel.input_gradient,
                 [=] AUG_DEVICE(int sample_index, int channel) {
                   const std::ptrdiff_t sample_offset = std::ptrdiff_t{sample_index} * channel_count;
                   return [channel_norm = ChannelNorm(layer, sample_index, channel),
                           mean_gradient = (mean_gradients + sample_offset)[channel],
                           mean_gradient_product = (mean_gradient_products + sample_offset)[channel]](
                              std::ptrdiff_t /*row*/, float x, float output_gradient) {
                     const float z_score = channel_norm.compute_z_score(x);
                     return channel_norm.weight * channel_norm.inverse_stddev *
                            (output_gradient * channel_norm.get_activation_slope(z_score) - mean_gradient -
                             z_score * mean_gradient_product);
                   };
                 });
}

template <class T>
void copy_columns(LaunchTarget launch_target, const CopyColumns& kernel) {
  const InputMatrices<1> inputs{{kernel.source}};
  if (kernel.bias == nullptr) {
    map_columns<T>(launch_target, kernel.shape, inputs, kernel.target, [] AUG_DEVICE(int /*sample*/, int /*channel*/) {
      return [](std::ptrdiff_t /*row*/, float value, float /*b*/) { return value; };
    });
    return;
  }
  map_columns<T>(launch_target, kernel.shape, inputs, kernel.target,
                 [biases = kernel.bias] AUG_DEVICE(int /*sample*/, int channel) {
                   return [bias = biases[channel]](std::ptrdiff_t /*row*/, float value, float /*b*/) {
                     return value + bias;
                   };
                 });
}

template <class T>
void sum_all_rows(LaunchTarget launch_target, const SumColumns& kernel) {
  sum_columns<T, 1>(
      launch_target, {1, kernel.shape.sample_count * kernel.shape.row_count, kernel.shape.column_count},
      InputMatrices<1>{{kernel.source}},
      [] AUG_DEVICE(int /*sample*/, int /*channel*/) {
        return [](std::ptrdiff_t /*row*/, float value, float /*b*/) { return SumTerms<1>{{value}}; };
      },
      [totals = kernel.sums]
      AUG_DEVICE(int /*sample*/, int channel, const double* sums) { totals[channel] = static_cast<float>(sums[0]); });
}

}  // namespace

void InstanceNormForward::run(LaunchTarget launch_target) const {
  dispatch_precision(layer.precision, [&](auto type_tag) {
    run_instance_norm_forward<decltype(type_tag)>(launch_target, layer, output);
  });
}

void InstanceNormBackward::run(LaunchTarget launch_target) const {
  dispatch_precision(layer.precision,
                     [&](auto type_tag) { run_instance_norm_backward<decltype(type_tag)>(launch_target, *this); });
  for_each(launch_target, layer.shape.column_count, [*this] AUG_DEVICE(int channel) {
    const MatrixShape shape = layer.shape;
    double mean_gradient_sum = 0;
    double mean_product_sum = 0;
    for (int sample_index = 0; sample_index < shape.sample_count; ++sample_index) {
      mean_gradient_sum += gradient_means[sample_index * shape.column_count + channel];
      mean_product_sum += gradient_means[(shape.sample_count + sample_index) * shape.column_count + channel];
    }
    bias_gradient[channel] = static_cast<float>(mean_gradient_sum * shape.row_count);
    weight_gradient[channel] = static_cast<float>(mean_product_sum * shape.row_count);
  });
}

void CopyColumns::run(LaunchTarget launch_target) const {
  dispatch_precision(precision, [&](auto type_tag) { copy_columns<decltype(type_tag)>(launch_target, *this); });
}

void SumColumns::run(LaunchTarget launch_target) const {
  dispatch_precision(precision, [&](auto type_tag) { sum_all_rows<decltype(type_tag)>(launch_target, *this); });
}

}  // namespace augscope::kernels
