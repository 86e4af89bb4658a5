// Transforms that simulate MRI artifacts, with TorchIO's default parameter ranges.
#include "kernels/field.h"
#include "kernels/pointwise.h"
#include "ops/geometry.h"
#include "ops/separable_filter.h"
#include "ops/spectrum.h"
#include "transforms/channel_samplers.h"
#include "transforms/common_params.h"
#include "transforms/composite_transform.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

/// Applies `channel_transform` to each of the first `image_channel_count` channels.
SampledTransform broadcast_to_image_channels(int image_channel_count,
                                             const SampledChannelTransform& channel_transform) {
  std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms;
  channel_transforms.reserve(image_channel_count);
  for (int channel = 0; channel < image_channel_count; ++channel)
    channel_transforms.emplace_back(ChannelWrapper{.channel_index = channel}, channel_transform);
  return {channel_transform.parameters, compose_channel_transforms(std::move(channel_transforms)).apply};
}

std::vector<float> sample_uniform_triple(Random& rng, float min_value, float max_value) {
  return sample_intervals(rng, std::vector<Range>(3, {min_value, max_value}));
}

SampledTransform sample_motion_artifact(Random& rng, const SubTransformContext& sub_context) {
  Json trace_json;
  std::vector<Affine> motion_matrices;
  std::vector<float> motion_times;
  for (const float nominal_time : {1.0F / 3, 2.0F / 3}) {
    const std::vector<float> angles_degrees = sample_uniform_triple(rng, -10, 10);
    const std::vector<float> translation = sample_uniform_triple(rng, -10, 10);
    motion_matrices.push_back(Affine::make_translation({translation[0], translation[1], translation[2]}) *
                              make_euler_rotation(angles_degrees));
    motion_times.push_back(nominal_time + rng.sample_uniform(-0.1F, 0.1F));
    trace_json.push_back({{"degrees", angles_degrees},
                          {"translation", translation},
                          {"time", motion_times.back()},
                          {"space", get_space_name(sub_context.space)}});
  }
  const Anatomy frame = select_frame(sub_context.space, sub_context.anatomy);
  return broadcast_to_image_channels(
      sub_context.image_channel_count,
      {trace_json, [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
         const int axis_length = input.shape.w;
         const auto make_interval_weights = [axis_length](float start_time, float end_time) {
           std::vector<float> frequency_weights(axis_length);
           const auto to_line_index = [axis_length](float time) {
             return static_cast<int>(static_cast<float>(axis_length) * time);
           };
           std::fill(frequency_weights.begin() + to_line_index(start_time),
                     frequency_weights.begin() + to_line_index(end_time), 1);
           return frequency_weights;
         };
         const auto warp_input = [&](int motion_index) {
           const Affine frame_matrix = frame.make_frame_matrix(input.shape);
           return Warp{input.shape, frame_matrix.compute_inverse() * motion_matrices[motion_index] * frame_matrix}
               .resample_image(context.device, input, make_minimum_padding(input));
         };
         const std::vector<WeightedSpectrum> spectra{{warp_input(0), make_interval_weights(0, motion_times[0])},
                                                     {input, make_interval_weights(motion_times[0], motion_times[1])},
                                                     {warp_input(1), make_interval_weights(motion_times[1], 1)}};
         context.run_kernel(kernels::Identity{combine_spectra(context.device, spectra, 2), output});
       }});
}

SampledTransform sample_ghosting_artifact(Random& rng, const SubTransformContext& sub_context) {
  const int axis = rng.sample_integer(0, 2);
  const int ghost_count = rng.sample_integer(4, 10);
  const float ghost_strength = rng.sample_uniform(0.5F, 1);
  return broadcast_to_image_channels(
      sub_context.image_channel_count,
      {{{"axis", axis}, {"ghosts", ghost_count}, {"intensity", ghost_strength}},
       [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
         std::vector<float> frequency_weights(input.shape[axis], 1);
         for (std::size_t line_index = 0; line_index < frequency_weights.size(); line_index += ghost_count)
           frequency_weights[line_index] = 1 - ghost_strength;
         frequency_weights[frequency_weights.size() / 2] = 1;
         context.run_kernel(
             kernels::Identity{combine_spectra(context.device, {{input, frequency_weights}}, axis), output});
       }});
}

SampledTransform sample_spike_artifact(Random& rng, const SubTransformContext& sub_context) {
  const std::vector<float> spike_position = sample_uniform_triple(rng, 0, 1);
  const float spike_strength = rng.sample_uniform(1, 2);
  return broadcast_to_image_channels(
      sub_context.image_channel_count,
      {{{"position", spike_position}, {"intensity", spike_strength}},
       [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
         const auto compute_frequency = [&](int axis) {
           const int axis_length = input.shape[axis];
           return std::min(static_cast<int>(spike_position[axis] * static_cast<float>(axis_length)), axis_length - 1) -
                  axis_length / 2;
         };
         context.run_kernel(kernels::AddSinusoid{input,
                                                 output,
                                                 compute_spectrum_peak(context.device, input).get(),
                                                 spike_strength / static_cast<float>(input.shape.size()),
                                                 {compute_frequency(0), compute_frequency(1), compute_frequency(2)}});
       }});
}

SampledTransform sample_bias_field_artifact(Random& rng, const SubTransformContext& sub_context) {
  return broadcast_to_image_channels(sub_context.image_channel_count, sample_bias_field(rng, {-0.5F, 0.5F}, 3, false));
}

SampledTransform sample_blur_artifact(Random& rng, const SubTransformContext& sub_context) {
  const std::vector<float> sigmas = sample_uniform_triple(rng, 0, 2);
  return broadcast_to_image_channels(
      sub_context.image_channel_count,
      {{{"sigma", sigmas}}, [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
         SeparableFilter axis_filters;
         for (int axis = 0; axis < 3; ++axis) {
           const auto radius = static_cast<int>(std::lround(4 * sigmas[axis]));
           if (radius > 0)
             axis_filters[axis] =
                 AxisFilter::make_gaussian(input.shape[axis], sigmas[axis], radius, BorderMode::MirrorRepeat);
         }
         apply_separable_filter(context.device, input, axis_filters, output);
       }});
}

SampledTransform sample_noise_artifact(Random& rng, const SubTransformContext& sub_context) {
  const float noise_stddev = rng.sample_uniform(0, 0.25F);
  std::vector<std::pair<ChannelWrapper, SampledChannelTransform>> channel_transforms;
  channel_transforms.reserve(sub_context.image_channel_count);
  for (int channel = 0; channel < sub_context.image_channel_count; ++channel)
    channel_transforms.emplace_back(ChannelWrapper{.channel_index = channel},
                                    sample_gaussian_noise(rng, 0, noise_stddev));
  return compose_channel_transforms(std::move(channel_transforms));
}

constexpr int kSwapCubeSize = 15;
constexpr int kSwapCount = 100;

/// Returns the corner coordinates of kSwapCount cube pairs, or an empty vector if `shape` is too small for two distinct
/// cubes.
std::vector<int> sample_swap_corners(Shape shape, Random rng) {
  if (std::min({shape.d, shape.h, shape.w}) < kSwapCubeSize ||
      std::max({shape.d, shape.h, shape.w}) <= kSwapCubeSize + 1)
    return {};
  const auto sample_corner = [&] {
    Index3 corner{};
    for (int axis = 0; axis < 3; ++axis)
      corner[axis] = rng.sample_integer(0, std::max(shape[axis] - kSwapCubeSize - 1, 0));
    return corner;
  };
  std::vector<int> corner_coordinates;
  for (int swap_index = 0; swap_index < kSwapCount; ++swap_index) {
    const Index3 first_corner = sample_corner();
    Index3 second_corner = sample_corner();
    while (second_corner == first_corner) second_corner = sample_corner();
    for (const Index3& corner : {first_corner, second_corner})
      corner_coordinates.insert(corner_coordinates.end(), corner.begin(), corner.end());
  }
  return corner_coordinates;
}

SampledTransform sample_swap_artifact(Random& rng, const SubTransformContext& sub_context) {
  const std::uint64_t rng_key = rng.sample_key();
  return broadcast_to_image_channels(
      sub_context.image_channel_count,
      {{{"key", rng_key}}, [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
         const std::vector<int> corner_coordinates = sample_swap_corners(input.shape, Random(rng_key));
         context.run_kernel(kernels::Identity{input, {output.data}});
         context.run_kernel(kernels::SwapCubes{
             output.data, input.shape, kSwapCubeSize, corner_coordinates.empty() ? 0 : kSwapCount,
             context.device.upload(corner_coordinates).get(),
             context.device.allocate<float>(Shape{2 * kSwapCubeSize, kSwapCubeSize, kSwapCubeSize}.size()).get()});
         context.run_kernel(kernels::Identity{{output.data, nullptr, input.shape}, output});
       }});
}

Transform make_artifact_transform(Params& params) {
  return make_composite_transform(
      params, {{"motion", "Simulate two rigid movements during k-space acquisition.", sample_motion_artifact, true},
               {"ghosting", "Add ghost images along one axis by attenuating periodic k-space planes.",
                sample_ghosting_artifact},
               {"spike", "Add stripes caused by one k-space spike.", sample_spike_artifact},
               {"bias_field", "Multiply by a polynomial bias field of order 3.", sample_bias_field_artifact},
               {"blur", "Apply a Gaussian blur with a sigma of up to 2 voxels.", sample_blur_artifact},
               {"noise", "Add Gaussian noise with a standard deviation of up to 0.25.", sample_noise_artifact},
               {"swap", "Swap 100 pairs of cubes with an edge length of 15 voxels.", sample_swap_artifact}});
}

}  // namespace

TransformDescriptorList make_artifact_descriptors() {
  return {{"ArtifactTransform", Section::Cpu, Group::Ta, "artifact", "MRI artifacts",
           "Adds motion, ghosting, spikes and other MRI artifacts.", make_artifact_transform}};
}

}  // namespace augscope
