// Frequency-domain operations that use LibTorch's FFT.
#pragma once

#include "ops/channel_buffer.h"

namespace augscope {

/// A volume and one weight per frequency along an axis. Frequency 0 is at index frequency_weights.size() / 2.
struct WeightedSpectrum {
  ChannelBuffer volume;
  std::vector<float> frequency_weights;
};

/// Returns the real part of the inverse FFT of the weighted sum of `spectra` along `axis`.
[[nodiscard]] ChannelBuffer combine_spectra(const Device& device, const std::vector<WeightedSpectrum>& spectra,
                                            int axis);

/// Returns the maximum magnitude of the unnormalized spectrum of `input`.
[[nodiscard]] Buffer<float> compute_spectrum_peak(const Device& device, const ChannelBuffer& input);

/// Returns white noise convolved with a periodic Gaussian of `sigma` and scaled to a maximum magnitude of
/// `peak_magnitude`. If `subtract_mean` is true, the mean is subtracted after scaling.
[[nodiscard]] ChannelBuffer generate_periodic_noise(const Device& device, Shape shape, std::uint64_t rng_key,
                                                    float sigma, float peak_magnitude, bool subtract_mean);

}  // namespace augscope
