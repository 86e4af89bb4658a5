#include "ops/spectrum.h"

#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/fft_irfft.h>
#include <ATen/ops/fft_irfftn.h>
#include <ATen/ops/fft_rfft.h>
#include <ATen/ops/fft_rfftn.h>
#include <ATen/ops/view_as_real.h>

#include <numbers>

#include "compute/tensor_view.h"
#include "kernels/pointwise.h"

namespace augscope {
namespace {

/// Runs LibTorch on one thread, because the rounding of its CPU FFT depends on the thread count. Restores the calling
/// thread's previous count on destruction.
class TorchThreadLimitGuard {
 public:
  TorchThreadLimitGuard() : previous_thread_count_(at::get_num_threads()) { set_thread_count(1); }
  TorchThreadLimitGuard(const TorchThreadLimitGuard&) = delete;
  TorchThreadLimitGuard& operator=(const TorchThreadLimitGuard&) = delete;
  ~TorchThreadLimitGuard() { set_thread_count(previous_thread_count_); }

 private:
  static void set_thread_count(int thread_count) {
    if (!at::in_parallel_region() && at::get_num_threads() != thread_count) at::set_num_threads(thread_count);
  }

  int previous_thread_count_;
};

at::Tensor view_channel_as_tensor(const Device& device, const ChannelBuffer& volume) {
  return view_as_tensor(device, volume.voxels, {volume.shape.d, volume.shape.h, volume.shape.w});
}

void scale_along_axis(const Device& device, const at::Tensor& spectrum, int axis,
                      const std::vector<float>& scale_factors) {
  std::array<std::int64_t, 4> broadcast_shape{1, 1, 1, 1};
  broadcast_shape.at(axis) = spectrum.size(axis);
  at::view_as_real(spectrum).mul_(view_as_tensor(device, device.upload(scale_factors), broadcast_shape));
}

}  // namespace

ChannelBuffer combine_spectra(const Device& device, const std::vector<WeightedSpectrum>& spectra, int axis) {
  const TorchThreadLimitGuard thread_guard;
  const Shape shape = spectra[0].volume.shape;
  const int axis_length = shape[axis];
  at::Tensor spectrum_sum;
  for (const auto& [volume, frequency_weights] : spectra) {
    // Taking the real part averages the weights of each frequency and its negative, so a real FFT is sufficient.
    std::vector<float> half_spectrum_weights(axis_length / 2 + 1);
    for (int frequency_index = 0; frequency_index <= axis_length / 2; ++frequency_index)
      half_spectrum_weights[frequency_index] = (frequency_weights[(axis_length / 2 + frequency_index) % axis_length] +
                                                frequency_weights[axis_length / 2 - frequency_index]) /
                                               2;
    const at::Tensor spectrum = at::fft_rfft(view_channel_as_tensor(device, volume), axis_length, axis);
    scale_along_axis(device, spectrum, axis, half_spectrum_weights);
    spectrum_sum = spectrum_sum.defined() ? spectrum_sum.add_(spectrum) : spectrum;
  }
  return {shape, view_as_buffer(device, at::fft_irfft(spectrum_sum, axis_length, axis)), nullptr};
}

Buffer<float> compute_spectrum_peak(const Device& device, const ChannelBuffer& input) {
  const TorchThreadLimitGuard thread_guard;
  return view_as_buffer(device, at::fft_rfftn(view_channel_as_tensor(device, input)).abs().max());
}

ChannelBuffer generate_periodic_noise(const Device& device, Shape shape, std::uint64_t rng_key, float sigma,
                                      float peak_magnitude, bool subtract_mean) {
  const TorchThreadLimitGuard thread_guard;
  const ChannelBuffer noise = ChannelBuffer::allocate(device, shape);
  device.run(kernels::AddGaussianNoise{{.shape = shape}, noise.as_output(), rng_key});
  const at::Tensor spectrum = at::fft_rfftn(view_channel_as_tensor(device, noise));
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<float> scale_factors(shape[axis]);
    for (int i = 0; i < shape[axis]; ++i) {
      const double scaled_frequency = std::numbers::pi * sigma * std::min(i, shape[axis] - i) / shape[axis];
      // The cutoff prevents the product of the three axis factors from becoming denormal, which is slow.
      scale_factors[i] =
          scaled_frequency > 3.2 ? 0.0F : static_cast<float>(std::exp(-2 * scaled_frequency * scaled_frequency));
    }
    scale_along_axis(device, spectrum, axis, scale_factors);
  }
  const at::Tensor mean = at::view_as_real(spectrum)[0][0][0][0] / static_cast<double>(shape.size());
  const at::Tensor field = at::fft_irfftn(spectrum, at::IntArrayRef{shape.d, shape.h, shape.w});
  const at::Tensor gain = peak_magnitude / field.abs().max().clamp_min(1e-30);
  return {shape, view_as_buffer(device, (subtract_mean ? field.sub_(mean) : field).mul_(gain)), nullptr};
}

}  // namespace augscope
