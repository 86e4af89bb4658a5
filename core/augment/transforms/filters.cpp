// Edge filters, blurs and random convolution.
#include "kernels/filter.h"
#include "ops/geometry.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

constexpr IntensityWrapperOptions kFilterWrapperOptions{.has_mix = true, .retain_stats_default = false};

Buffer<float> pad_filter_input(const ApplyContext& context, const ChannelBuffer& input, int margin_voxels,
                               Section section = Section::Gpu) {
  return pad_volume(context.device, input.data(), input.shape, margin_voxels,
                    {section == Section::Gpu ? BorderMode::Mirror : BorderMode::Fill});
}

Transform make_laplace_transform(Params& params, Section section) {
  if (params.read_bool("absolute", false, "No effect, as in SmaugLab."))
    params.report_warning("absolute", "has no effect: the output is always the signed Laplacian");
  return make_intensity_transform(
      params, section == Section::Cpu ? kFirstChannelOptions : kFilterWrapperOptions,
      [=](Random& /*value_rng*/, Random& /*sample_rng*/) {
        return SampledChannelTransform{
            nullptr,
            [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
              context.run_kernel(
                  kernels::LaplaceFilter{pad_filter_input(context, input, 1, section).get(), input.shape, output});
            },
            InputRequirement::Voxels};
      });
}

Transform make_scharr_transform(Params& params, Section section) {
  const bool use_absolute = params.read_bool(
      "absolute", true, "Sum the absolute values of the three gradient components instead of the signed values.");
  const IntensityWrapperOptions options = section == Section::Cpu
                                              ? kFirstChannelOptions
                                              : IntensityWrapperOptions{.has_mix = true, .retain_stats_default = true};
  return make_intensity_transform(params, options, [=](Random& /*value_rng*/, Random& /*sample_rng*/) {
    return SampledChannelTransform{
        nullptr,
        [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
          context.run_kernel(kernels::ScharrFilter{pad_filter_input(context, input, 1, section).get(), input.shape,
                                                   output, use_absolute});
        },
        InputRequirement::Voxels};
  });
}

/// Samples a three-tap blur, applied as input + `blur_amount` * (blurred - input). A negative `blur_amount` sharpens
/// the image.
SampledChannelTransform sample_three_tap_blur(Random& value_rng, float max_sigma, float blur_amount) {
  const std::vector<float> sigmas = sample_intervals(value_rng, std::vector<Range>(3, {0, max_sigma}));
  const auto compute_side_weight = [&](int axis) {
    const double weight = sigmas[axis] > 0.1F ? std::exp(-0.5 / (double{sigmas[axis]} * sigmas[axis])) : 0;
    return static_cast<float>(weight / (1 + 2 * weight));
  };
  return {{{"sigma", sigmas}},
          [blur_amount, z_weight = compute_side_weight(0), y_weight = compute_side_weight(1),
           x_weight = compute_side_weight(2)](ApplyContext& context, const ChannelBuffer& input,
                                              const KernelOutput& output) {
            context.run_kernel(kernels::BlendSeparableBlur{pad_filter_input(context, input, 1).get(),
                                                           input.shape,
                                                           output,
                                                           {z_weight, y_weight, x_weight},
                                                           blur_amount});
          },
          InputRequirement::Voxels};
}

float read_max_sigma(Params& params) {
  return params.read_float(
      "sigma", types::make_number(0), 1.0,
      "The maximum sigma. Each axis samples uniformly from [0, sigma]. The kernel always has three taps.");
}

Transform make_gpu_blur_transform(Params& params) {
  const float max_sigma = read_max_sigma(params);
  return make_intensity_transform(
      params, kFilterWrapperOptions,
      [=](Random& value_rng, Random& /*sample_rng*/) { return sample_three_tap_blur(value_rng, max_sigma, 1); },
      ChannelSyncMode::IfSameOnBatch);
}

Transform make_unsharp_mask_transform(Params& params) {
  const float max_sigma = read_max_sigma(params);
  const float max_sharpen_amount =
      params.read_float("unsharp_amount", types::make_number(0), 1.5,
                        "The maximum sharpening amount. The amount is sampled uniformly from [0, unsharp_amount].");
  const auto sample_channel_transform = [=](Random& value_rng, Random& /*sample_rng*/) {
    const float sharpen_amount = value_rng.sample_uniform(0, max_sharpen_amount);
    SampledChannelTransform channel_transform = sample_three_tap_blur(value_rng, max_sigma, -sharpen_amount);
    channel_transform.parameters["amount"] = sharpen_amount;
    return channel_transform;
  };
  return make_intensity_transform(params, kFilterWrapperOptions, sample_channel_transform,
                                  ChannelSyncMode::IfSameOnBatch);
}

Transform make_cpu_blur_transform(Params& params) {
  const Range sigma_range =
      params.read_range("blur_sigma", types::make_number_or_interval(types::make_number(0, kMaxBlurSigma)), {1, 5},
                        "The range of the Gaussian sigma, in voxels.");
  const bool is_isotropic = params.read_bool("synchronize_axes", false, "Use the same sigma for all axes.");
  params.read_bool("benchmark", false, "No effect.");
  return make_per_channel_transform(params, 1, false, [=](Random& value_rng, Random& /*sample_rng*/) {
    std::vector<float> sigmas = sample_intervals(value_rng, std::vector(3, sigma_range));
    if (is_isotropic) sigmas.assign(3, float{sigmas[0]});
    return SampledChannelTransform{{{"sigma", sigmas}},
                                   [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
                                     SeparableFilter axis_filters;
                                     for (int axis = 0; axis < 3; ++axis) {
                                       const int radius = static_cast<int>(3 * sigmas[axis] + 0.25F);
                                       if (radius > 0)
                                         axis_filters[axis] = AxisFilter::make_gaussian(input.shape[axis], sigmas[axis],
                                                                                        radius, BorderMode::Mirror);
                                     }
                                     apply_separable_filter(context.device, input, axis_filters, output);
                                   },
                                   InputRequirement::Voxels};
  });
}

Transform make_rand_conv_transform(Params& params) {
  const std::vector<int> kernel_sizes =
      params.read_int_list("kernel_sizes", types::make_list(types::make_odd_integer(kMaxKernelSize), 1), {1, 3, 5, 7},
                           "The kernel sizes to sample from, as edge lengths in voxels.");
  const auto sample_channel_transform = [=](Random& value_rng, Random& /*sample_rng*/) {
    const int kernel_size = value_rng.sample_element(kernel_sizes);
    const int tap_count = kernel_size * kernel_size * kernel_size;
    const std::vector<float> weights =
        value_rng.sample_normal_vector(tap_count, 1 / std::sqrt(static_cast<float>(tap_count)));
    return SampledChannelTransform{{{"size", kernel_size}, {"weights", weights}},
                                   [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
                                     const Buffer<float> padded_input =
                                         kernel_size > 1 ? pad_filter_input(context, input, kernel_size / 2)
                                                         : input.voxels;
                                     context.run_kernel(kernels::CrossCorrelation3d{
                                         context.device.upload<const float*>({padded_input.get()}).get(), 1,
                                         input.shape, output, kernel_size, context.device.upload(weights).get()});
                                   },
                                   InputRequirement::Voxels};
  };
  return make_intensity_transform(params, kFilterWrapperOptions, sample_channel_transform,
                                  ChannelSyncMode::IfSameOnBatch);
}

}  // namespace

TransformDescriptorList make_filter_descriptors() {
  const auto bind_section = [](Section section, auto factory) {
    return [=](Params& params) { return factory(params, section); };
  };
  return {
      {"RandomScharrGPU", Section::Gpu, Group::Ta, "scharr", "Scharr", "Applies a Scharr edge filter.",
       bind_section(Section::Gpu, make_scharr_transform)},
      {"ScharrConvTransform", Section::Cpu, Group::Ta, "scharr", "Scharr",
       "Applies a Scharr edge filter with zero padding.", bind_section(Section::Cpu, make_scharr_transform)},
      {"RandomLaplaceGPU", Section::Gpu, Group::Ta, "laplace", "Laplace", "Applies a 26-neighbor Laplacian filter.",
       bind_section(Section::Gpu, make_laplace_transform)},
      {"LaplaceConvTransform", Section::Cpu, Group::Ta, "laplace", "Laplace",
       "Applies a Laplacian filter with zero padding.", bind_section(Section::Cpu, make_laplace_transform)},
      {"RandomUnsharpMaskGPU", Section::Gpu, Group::Ta, "unsharp_mask", "Unsharp mask",
       "Sharpens by adding the difference between the image and a three-tap blur of the image.",
       make_unsharp_mask_transform},
      {"RandomRandConvGPU", Section::Gpu, Group::Ta, "rand_conv", "Random convolution",
       "Convolves with a kernel of normally distributed random weights.", make_rand_conv_transform},
      {"RandomGaussianBlurGPU", Section::Gpu, Group::Ge, "gaussian_blur", "Blur",
       "Applies a Gaussian blur with three taps per axis.", make_gpu_blur_transform},
      {"GaussianBlurTransform", Section::Cpu, Group::Ge, "gaussian_blur", "Blur",
       "Applies a Gaussian blur to each channel.", make_cpu_blur_transform},
  };
}

}  // namespace augscope
