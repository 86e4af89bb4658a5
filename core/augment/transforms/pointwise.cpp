// Random pointwise intensity transforms: brightness, contrast, gamma, noise and clamping.
#include "kernels/pointwise.h"

#include "ops/statistics.h"
#include "transforms/channel_samplers.h"
#include "transforms/common_params.h"
#include "transforms/registry.h"

namespace augscope {

SampledChannelTransform sample_gaussian_noise(Random& sample_rng, float mean, float stddev) {
  const std::uint64_t rng_key = sample_rng.sample_key();
  return {{{"std", stddev}, {"key", rng_key}},
          [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            context.run_kernel(kernels::AddGaussianNoise{input, output, rng_key, mean, stddev});
          },
          InputRequirement::Voxels};
}

namespace {

using StatisticKind = kernels::DeviceScalar::Kind;

SampledChannelTransform make_brightness_mapping(float factor) {
  return {{{"factor", factor}},
          [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            context.run_kernel(kernels::LinearMap{input, output, factor});
          },
          InputRequirement::Voxels};
}

SampledChannelTransform make_contrast_mapping(float factor, bool preserve_range) {
  return {{{"factor", factor}}, [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            const kernels::Moments* moments = input.moments.get();
            kernels::LinearMap kernel{
                input, output, factor, {StatisticKind::Mean, moments}, {StatisticKind::Mean, moments}};
            if (preserve_range) {
              kernel.lower_bound = {StatisticKind::Min, moments};
              kernel.upper_bound = {StatisticKind::Max, moments};
            }
            context.run_kernel(kernel);
          }};
}

SampledChannelTransform make_gamma_mapping(float exponent, bool is_inverted) {
  return {{{"gamma", exponent}}, [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            context.run_kernel(kernels::ApplyGamma{input, output, exponent, is_inverted});
          }};
}

Transform make_gpu_brightness_transform(Params& params) {
  const Range factor_range = params.read_range("brightness_range", types::make_interval(types::make_number()),
                                               {0.5, 1.5}, "The range of the multiplicative factor.");
  return make_intensity_transform(params, {}, [=](Random& value_rng, Random& /*sample_rng*/) {
    return make_brightness_mapping(value_rng.sample_uniform(factor_range));
  });
}

Transform make_cpu_brightness_transform(Params& params) {
  const Range factor_range =
      params.read_range("multiplier_range", types::make_interval(types::make_number()), Params::make_required_marker(),
                        "The range of the multiplicative factor. Values below and above 1 are equally probable.");
  return make_per_channel_transform(
      params, 1, Params::make_required_marker(), [=](Random& value_rng, Random& /*sample_rng*/) {
        return make_brightness_mapping(sample_below_or_above_one(value_rng, factor_range));
      });
}

Transform make_gpu_contrast_transform(Params& params) {
  const Range factor_range = params.read_range("contrast_range", types::make_interval(types::make_number()),
                                               {0.75, 1.25}, "The range of the multiplicative factor.");
  return make_intensity_transform(params, {.retain_stats_default = false},
                                  [=](Random& value_rng, Random& /*sample_rng*/) {
                                    return make_contrast_mapping(value_rng.sample_uniform(factor_range), false);
                                  });
}

Transform make_cpu_contrast_transform(Params& params) {
  const Range factor_range =
      params.read_range("contrast_range", types::make_interval(types::make_number()), Params::make_required_marker(),
                        "The range of the multiplicative factor. Values below and above 1 are equally probable.");
  const bool preserve_range = params.read_bool("preserve_range", Params::make_required_marker(),
                                               "Clip the output to the intensity range of the input.");
  return make_per_channel_transform(
      params, 1.0, Params::make_required_marker(), [=](Random& value_rng, Random& /*sample_rng*/) {
        return make_contrast_mapping(sample_below_or_above_one(value_rng, factor_range), preserve_range);
      });
}

Transform make_gpu_gamma_transform(Params& params, bool is_inverted) {
  const Range gamma_range = params.read_range("gamma_range", types::make_interval(types::make_positive_number()),
                                              {0.7, 1.5}, "The range of the gamma exponent.");
  return make_intensity_transform(params, {.retain_stats_default = false},
                                  [=](Random& value_rng, Random& /*sample_rng*/) {
                                    return make_gamma_mapping(value_rng.sample_uniform(gamma_range), is_inverted);
                                  });
}

Transform make_cpu_gamma_transform(Params& params, bool is_always_inverted) {
  const auto get_default_or_required = [=](Json value) {
    return is_always_inverted ? std::move(value) : Params::make_required_marker();
  };
  const Range gamma_range = params.read_range(
      "gamma", types::make_interval(types::make_positive_number()), get_default_or_required({0.7, 1.5}),
      "The range of the gamma exponent. If set explicitly, values below and above 1 are equally probable.");
  const float invert_probability =
      is_always_inverted
          ? 1
          : params.read_probability("p_invert_image", Params::make_required_marker(),
                                    "The probability of applying the gamma curve to the inverted image.");
  const float retain_stats_probability =
      params.read_probability("p_retain_stats", get_default_or_required(1),
                              "The probability of restoring the input's mean and standard deviation.");
  return make_per_channel_transform(
      params, get_default_or_required(1), get_default_or_required(false),
      [=, is_range_explicit = params.has_value("gamma")](Random& value_rng, Random& sample_rng) {
        const bool is_inverted = sample_rng.sample_bernoulli(invert_probability);
        SampledChannelTransform channel_transform =
            make_gamma_mapping(is_range_explicit ? sample_below_or_above_one(value_rng, gamma_range)
                                                 : value_rng.sample_uniform(gamma_range),
                               is_inverted);
        channel_transform.retain_stats = sample_rng.sample_bernoulli(retain_stats_probability);
        channel_transform.parameters.update(
            {{"inverted", is_inverted}, {"retain_stats", channel_transform.retain_stats}});
        return channel_transform;
      });
}

Transform make_gpu_noise_transform(Params& params) {
  const float mean = params.read_float("mean", types::make_number(), 0.0, "The mean of the noise.");
  const float max_stddev =
      params.read_float("std", types::make_number(0), 1.0,
                        "The maximum standard deviation of the noise. The value is sampled uniformly from [0, std].");
  return make_intensity_transform(params, {}, [=](Random& value_rng, Random& sample_rng) {
    return sample_gaussian_noise(sample_rng, mean, value_rng.sample_uniform(0, max_stddev));
  });
}

Transform make_cpu_noise_transform(Params& params) {
  const Range stddev_range =
      params.read_range("noise_variance", types::make_number_or_interval(types::make_number(0)), {0, 0.1},
                        "The range of the standard deviation of the noise (not the variance, despite the key name).");
  return make_per_channel_transform(params, 1.0, false, [=](Random& value_rng, Random& sample_rng) {
    return sample_gaussian_noise(sample_rng, 0, value_rng.sample_uniform(stddev_range));
  });
}

Transform make_clamp_transform(Params& params) {
  const float max_clamp_fraction =
      params.read_float("max_clamp_amount", types::make_number(0, 0.5), 0.0,
                        "The maximum fraction of voxels clipped at each end of the histogram.");
  return make_intensity_transform(
      params, {.retain_stats_default = false}, [=](Random& value_rng, Random& /*sample_rng*/) {
        const float lower_quantile = value_rng.sample_uniform(0, max_clamp_fraction);
        const float upper_quantile = 1 - value_rng.sample_uniform(0, max_clamp_fraction);
        return SampledChannelTransform{
            {{"quantiles", {lower_quantile, upper_quantile}}},
            [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
              const Buffer<float> clip_bounds =
                  compute_quantiles(context.device, input, {lower_quantile, upper_quantile});
              context.run_kernel(kernels::LinearMap{.input = input,
                                                    .output = output,
                                                    .lower_bound = clip_bounds.get(),
                                                    .upper_bound = clip_bounds.get() + 1});
            },
            InputRequirement::Voxels};
      });
}

}  // namespace

TransformDescriptorList make_pointwise_descriptors() {
  const auto bind_inversion = [](auto factory, bool is_inverted) {
    return [=](Params& params) { return factory(params, is_inverted); };
  };
  return {
      {"RandomBrightnessGPU", Section::Gpu, Group::Ge, "brightness", "Brightness", "Multiplies the image by a factor.",
       make_gpu_brightness_transform},
      {"MultiplicativeBrightnessTransform", Section::Cpu, Group::Ge, "brightness", "Brightness",
       "Multiplies each channel by a factor.", make_cpu_brightness_transform},
      {"RandomContrastGPU", Section::Gpu, Group::Ge, "contrast", "Contrast", "Scales intensities about their mean.",
       make_gpu_contrast_transform},
      {"ContrastTransform", Section::Cpu, Group::Ge, "contrast", "Contrast",
       "Scales each channel's intensities about their mean.", make_cpu_contrast_transform},
      {"RandomGammaGPU",
       Section::Gpu,
       Group::Ge,
       "gamma",
       "Gamma",
       "Rescales intensities to [0, 1], raises them to a random exponent and restores the range.",
       bind_inversion(make_gpu_gamma_transform, false),
       {.default_keepdim = false}},
      {"GammaTransform", Section::Cpu, Group::Ge, "gamma", "Gamma",
       "Applies a gamma curve to each channel, optionally with inverted intensities.",
       bind_inversion(make_cpu_gamma_transform, false)},
      {"RandomInvGammaGPU",
       Section::Gpu,
       Group::Ge,
       "inv_gamma",
       "Inverted gamma",
       "Applies a gamma curve to the inverted image.",
       bind_inversion(make_gpu_gamma_transform, true),
       {.default_keepdim = false}},
      {"InvertedGammaTransform", Section::Cpu, Group::Ge, "inv_gamma", "Inverted gamma",
       "Applies a gamma curve to the inverted intensities of each channel.",
       bind_inversion(make_cpu_gamma_transform, true)},
      {"RandomGaussianNoiseGPU", Section::Gpu, Group::Ge, "gaussian_noise", "Noise",
       "Adds Gaussian noise to every voxel.", make_gpu_noise_transform},
      {"GaussianNoiseTransform", Section::Cpu, Group::Ge, "gaussian_noise", "Noise",
       "Adds Gaussian noise to each channel.", make_cpu_noise_transform},
      {"RandomClampGPU", Section::Gpu, Group::Ge, "clamp", "Clamp",
       "Clips intensities at random lower and upper quantiles.", make_clamp_transform},
  };
}

}  // namespace augscope
