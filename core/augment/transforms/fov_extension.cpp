// Field-of-view extension: translates the patch and fills the vacated voxels (the gap) with synthetic tissue that
// resembles the patch's unlabeled tissue.
#include "kernels/fov_extension.h"

#include <numbers>

#include "kernels/mixture.h"
#include "kernels/pointwise.h"
#include "kernels/regions.h"
#include "ops/fields.h"
#include "ops/geometry.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using GapMask = Buffer<std::uint8_t>;
using TissueClassMap = Buffer<Label>;
using FloatTriple = std::array<float, 3>;

constexpr Padding kUnknownClassPadding{BorderMode::Fill, -1.0};

struct SampledFovExtension {
  float pad_value;
  int margin_voxels;
  Index3 shift_voxels{};
  int class_count = 0;
  float deformation_strength = 0;
  std::vector<Affine> layer_matrices;
  FloatTriple texture_sigmas{};
  FloatTriple final_sigmas{};
  std::uint64_t rng_key = 0;

  void apply(ApplyContext& context) const {
    Sample& sample = context.sample;
    copy_box(context.device, sample, sample.shape, {{{-shift_voxels[0]}, {-shift_voxels[1]}, {-shift_voxels[2]}}},
             {BorderMode::Fill, pad_value});
    const GapMask gap_mask = compute_gap_mask(context);
    const TissueClassMap tissue_atlas = classify_tissue(context);
    const TissueClassMap class_layout = propagate_classes(context, deform_atlas(context, tissue_atlas), gap_mask);
    for (int channel = 0; channel < std::ssize(sample.channels); ++channel)
      fill_gap(context, channel, tissue_atlas, class_layout, gap_mask);
  }

  [[nodiscard]] GapMask compute_gap_mask(const ApplyContext& context) const {
    GapMask gap_mask = context.device.allocate<std::uint8_t>(context.sample.shape.size());
    for (const ChannelBuffer& channel : context.sample.channels)
      context.run_kernel(
          kernels::ComputeGapMask{channel, pad_value, &channel == context.sample.channels.data(), gap_mask.get()});
    return gap_mask;
  }

  /// Returns a map of tissue classes, excluding voxels within `margin_voxels` of a label or adjacent to a vacated
  /// voxel.
  [[nodiscard]] TissueClassMap classify_tissue(const ApplyContext& context) const {
    const Device& device = context.device;
    const Shape shape = context.sample.shape;
    const Partition source_regions = Partition::allocate(device, shape, 1);
    const GapMask seed_mask = compute_gap_mask(context);
    const GapMask dilated_mask = device.allocate<std::uint8_t>(shape.size());
    context.run_kernel(kernels::DilateCube<std::uint8_t>{seed_mask.get(), dilated_mask.get(), shape, 1});
    context.run_kernel(
        kernels::MaskClassMap{nullptr, dilated_mask.get(), shape.get_voxel_count(), source_regions.index_map.get()});
    if (context.sample.labels) {
      context.run_kernel(
          kernels::ComputeForegroundMask{context.sample.labels.voxels.get(), shape.get_voxel_count(), seed_mask.get()});
      context.run_kernel(kernels::DilateCube<std::uint8_t>{seed_mask.get(), dilated_mask.get(), shape, margin_voxels});
      context.run_kernel(kernels::MaskClassMap{source_regions.index_map.get(), dilated_mask.get(),
                                               shape.get_voxel_count(), source_regions.index_map.get()});
    }
    const Partition tissue_classes = MixtureSplit{.background_class_count = class_count,
                                                  .rng_key = Random(rng_key).derive_stream("fit").sample_key()}
                                         .split_regions(device, context.get_input_channel(0), source_regions);
    context.run_kernel(kernels::ModeFilter{
        pad_volume<Label>(device, tissue_classes.index_map.get(), shape, 1, kUnknownClassPadding).get(), shape,
        class_count, tissue_classes.index_map.get(), source_regions.index_map.get()});
    return tissue_classes.index_map;
  }

  /// Warps `tissue_atlas` by a diffeomorphism: a random velocity field integrated by scaling and squaring.
  [[nodiscard]] TissueClassMap deform_atlas(const ApplyContext& context, const TissueClassMap& tissue_atlas) const {
    constexpr int kSquaringStepCount = 7;
    const Device& device = context.device;
    Warp warp{context.sample.shape};
    Random key_rng = Random(rng_key).derive_stream("velocity");
    for (int axis = 0; axis < 3; ++axis)
      warp.displacement_fields.push_back(generate_smooth_noise(device, warp.output_shape, 0.04F, key_rng.sample_key(),
                                                               deformation_strength / (1 << kSquaringStepCount)));
    for (int step_index = 0; step_index < kSquaringStepCount; ++step_index) {
      std::vector<ChannelBuffer> composed_displacement;
      for (const ChannelBuffer& displacement_component : warp.displacement_fields) {
        const ChannelBuffer& warped_component = composed_displacement.emplace_back(
            warp.resample_image(device, displacement_component, {BorderMode::Clamp}));
        context.run_kernel(
            kernels::AddElementwise{warped_component, warped_component.as_output(), displacement_component.data()});
      }
      warp.displacement_fields = std::move(composed_displacement);
    }
    return warp.resample_labels(device, tissue_atlas.get(), warp.output_shape, {BorderMode::Clamp, 0.5F, -1.0});
  }

  /// Assigns classes to the voxels in `gap_mask`: first from copies of `class_layout` warped by `layer_matrices`, then
  /// by region growing.
  [[nodiscard]] TissueClassMap propagate_classes(const ApplyContext& context, TissueClassMap class_layout,
                                                 const GapMask& gap_mask) const {
    const Device& device = context.device;
    const Shape shape = context.sample.shape;
    context.run_kernel(
        kernels::MaskClassMap{class_layout.get(), gap_mask.get(), shape.get_voxel_count(), class_layout.get()});
    for (const Affine& layer_matrix : layer_matrices) {
      const TissueClassMap candidate_classes =
          Warp{shape, layer_matrix}.resample_labels(device, class_layout.get(), shape, {BorderMode::Mirror});
      context.run_kernel(kernels::FillUnknownClasses{candidate_classes.get(), gap_mask.get(), shape.get_voxel_count(),
                                                     class_layout.get()});
    }
    const TissueClassMap candidate_classes = device.allocate<Label>(shape.size());
    for (int step_index = 0; step_index < 8; ++step_index) {
      context.run_kernel(
          kernels::DilateClassMap{pad_volume<Label>(device, class_layout.get(), shape, 1, kUnknownClassPadding).get(),
                                  shape, candidate_classes.get()});
      context.run_kernel(kernels::FillUnknownClasses{candidate_classes.get(), gap_mask.get(), shape.get_voxel_count(),
                                                     class_layout.get()});
    }
    return class_layout;
  }

  void fill_gap(ApplyContext& context, int channel_index, const TissueClassMap& tissue_atlas,
                const TissueClassMap& class_layout, const GapMask& gap_mask) const {
    const Device& device = context.device;
    const ChannelBuffer input = context.get_input_channel(channel_index);
    const ChannelBuffer scratch_buffer = ChannelBuffer::allocate(device, input.shape);
    const ChannelBuffer texture = context.allocate_channel();
    context.run_kernel(kernels::AddGaussianNoise{
        {.shape = input.shape}, scratch_buffer.as_output(), Random(rng_key).derive_stream(channel_index).sample_key()});
    apply_separable_filter(device, scratch_buffer, make_gaussian_filters(input.shape, texture_sigmas),
                           texture.as_output());
    const auto class_moments = device.allocate<kernels::RegionMoments>(class_count);
    context.run_kernel(kernels::SynthesizeClassTexture{input, scratch_buffer.as_output(), tissue_atlas.get(),
                                                       class_layout.get(), class_count, texture, class_moments.get(),
                                                       device.allocate<float>(std::ptrdiff_t{2} * class_count).get()});
    const ChannelBuffer output{input.shape, texture.voxels, device.allocate<kernels::Moments>(1)};
    apply_separable_filter(device, scratch_buffer, make_gaussian_filters(input.shape, final_sigmas),
                           {output.voxels.get()});
    context.run_kernel(kernels::FillGapVoxels{input, output.as_output(), output.data(), gap_mask.get(), class_count,
                                              class_moments.get()});
    ChannelWrapper{.channel_index = channel_index}.commit_output(context, output);
  }
};

Affine sample_layer_matrix(Random& rng, Shape shape) {
  const Vector rotation_axis{rng.sample_normal(), rng.sample_normal(), rng.sample_normal()};
  const double angle_radians = (2 * rng.sample_unit_interval() - 1) * std::numbers::pi;
  const double zoom_factor = std::exp(rng.sample_uniform(std::log(0.75F), std::log(1.33F)));
  Vector scale_factors{};
  Vector shift_voxels{};
  for (int i = 0; i < 3; ++i) {
    scale_factors[i] = rng.sample_bernoulli(0.5) ? -zoom_factor : zoom_factor;
    shift_voxels[i] = (rng.sample_unit_interval() - 0.5) * shape[i];
  }
  const Affine rotation_and_scale =
      Affine::make_rotation(angle_radians / std::max(compute_norm(rotation_axis), 1e-9) * rotation_axis) *
      Affine::make_scaling(scale_factors);
  return Affine::make_translation(shift_voxels) * rotation_and_scale.recenter(compute_center(shape));
}

Transform make_fov_extension_transform(Params& params) {
  const std::vector<Range> shift_ranges = to_intervals(
      params.read_value("shift", types::make_fraction() | types::make_fixed_list(types::make_fraction(), 3), 0.5,
                        "The maximum translation, as a fraction of the length of each array axis."),
      3);
  const Range class_count_range = params.read_range(
      "regions", types::make_interval(types::make_integer(1, kernels::SplitByMixture::kMaxClassCount)), {3, 10},
      "The range of the number of tissue classes.");
  const int margin_voxels = params.read_int(
      "margin", types::make_integer(0, 64), 4,
      "Voxels within this distance of a label are excluded from the intensity statistics of the synthetic tissue.");
  const int layer_count =
      params.read_int("layers", types::make_integer(1, 64), 6,
                      "The number of randomly rotated copies of the tissue class map that fill the vacated voxels.");
  const float pad_value =
      params.read_float("pad_value", types::make_number(), 0,
                        "The intensity that marks an empty voxel. Input voxels with this value are also filled.");
  return {[=](const SamplingContext& sampling_context) {
    Random sample_rng = sampling_context.sample_rng.derive_stream("values");
    Random batch_rng = sampling_context.batch_rng.derive_stream("blur");
    SampledFovExtension sampled_extension{pad_value, margin_voxels};
    for (int axis = 0; axis < 3; ++axis) {
      sampled_extension.shift_voxels[axis] = static_cast<int>(std::rint(
          sample_rng.sample_uniform(shift_ranges[axis]) * static_cast<float>(sampling_context.patch_shape[axis])));
      sampled_extension.texture_sigmas[axis] = batch_rng.sample_uniform(1 / 1.03F, 1.03F);
      sampled_extension.final_sigmas[axis] = 0.5F * batch_rng.sample_uniform(1 / 1.15F, 1.15F);
    }
    sampled_extension.class_count = sample_rng.sample_integer(class_count_range);
    sampled_extension.deformation_strength = sample_rng.sample_uniform(0, 4);
    sampled_extension.rng_key = sample_rng.sample_key();
    for (int layer_index = 0; layer_index < layer_count; ++layer_index)
      sampled_extension.layer_matrices.push_back(sample_layer_matrix(sample_rng, sampling_context.patch_shape));
    Json trace_json{{"shift", sampled_extension.shift_voxels},
                    {"classes", sampled_extension.class_count},
                    {"deformation", sampled_extension.deformation_strength},
                    {"key", sampled_extension.rng_key},
                    {"texture_blur", sampled_extension.texture_sigmas},
                    {"final_blur", sampled_extension.final_sigmas}};
    for (const Affine& layer_matrix : sampled_extension.layer_matrices)
      trace_json["matrices"].push_back(layer_matrix.rows);
    return SampledTransform{trace_json,
                            [sampled_extension](ApplyContext& context) { sampled_extension.apply(context); }};
  }};
}

}  // namespace

TransformDescriptorList make_fov_extension_descriptors() {
  return {{"RandomFOVExtensionGPU",
           Section::Gpu,
           Group::Geo,
           "fov_extension",
           "Field-of-view extension",
           "Translates the patch and fills the vacated voxels with synthetic unlabeled tissue.",
           make_fov_extension_transform,
           {.default_probability = 0.5, .has_same_on_batch = false, .is_always_per_sample = true}}};
}

}  // namespace augscope
