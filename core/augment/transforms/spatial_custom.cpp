// Shape-preserving spatial transforms, with TorchIO's conventions.
#include "ops/fields.h"
#include "ops/geometry.h"
#include "ops/separable_filter.h"
#include "ops/visible_region.h"
#include "transforms/common_params.h"
#include "transforms/composite_transform.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"
#include "transforms/sampled_flip.h"

namespace augscope {
namespace {

/// Applies `warp` to the sample. Labels and label-map channels use nearest-neighbor interpolation.
void apply_warp_to_sample(ApplyContext& context, const Warp& warp, int image_channel_count, bool fill_with_min_label) {
  Sample& sample = context.sample;
  for (int channel = 0; channel < std::ssize(sample.channels); ++channel) {
    const ChannelBuffer input = context.get_input_channel(channel);
    kernels::BoundaryCondition boundary = make_minimum_padding(input);
    if (channel >= image_channel_count && !fill_with_min_label) boundary.fill_value = {};
    sample.channels[channel] = warp.resample_image(context.device, input, boundary, channel >= image_channel_count);
  }
  if (Labels& labels = sample.labels) {
    labels.voxels = warp.resample_labels(
        context.device, labels.voxels.get(), sample.shape,
        {BorderMode::Clamp, 0.5F, fill_with_min_label && std::ranges::count(labels.values, -1) > 0 ? -1.0 : 0.0});
  }
  warp_visible_region(context.device, sample, warp);
  sample.partition_cache.clear();
}

SampledTransform sample_custom_affine(Random& rng, const SubTransformContext& sub_context) {
  const int image_channel_count = sub_context.image_channel_count;
  const std::vector<float> scale_factors = sample_intervals(rng, std::vector<Range>(3, {0.9F, 1.1F}));
  const std::vector<float> angles_degrees = sample_intervals(rng, std::vector<Range>(3, {-10, 10}));
  const std::vector<float> translation = sample_intervals(rng, std::vector<Range>(3, {-0.1F, 0.1F}));
  const Affine forward_matrix = Affine::make_scaling({scale_factors[0], scale_factors[1], scale_factors[2]}) *
                                Affine::make_translation({translation[0], translation[1], translation[2]}) *
                                make_euler_rotation(angles_degrees);
  const Anatomy frame = select_frame(sub_context.space, sub_context.anatomy);
  return {{{"degrees", angles_degrees},
           {"scale", scale_factors},
           {"translation", translation},
           {"space", get_space_name(sub_context.space)}},
          [=](ApplyContext& context) {
            const Shape shape = context.sample.shape;
            const Affine frame_matrix = frame.make_frame_matrix(shape);
            const Affine source_matrix = forward_matrix.recenter(frame_matrix(compute_center(shape))).compute_inverse();
            apply_warp_to_sample(context, {shape, frame_matrix.compute_inverse() * source_matrix * frame_matrix},
                                 image_channel_count, false);
          }};
}

SampledTransform sample_elastic_deformation(Random& rng, const SubTransformContext& sub_context) {
  const int image_channel_count = sub_context.image_channel_count;
  const std::uint64_t rng_key = rng.sample_key();
  return {{{"key", rng_key}}, [=](ApplyContext& context) {
            constexpr Shape kControlGridShape{7, 7, 7};
            const auto is_interior_index = [](int index) { return index >= 2 && index < 5; };
            Random control_point_rng(rng_key);
            Warp warp{context.sample.shape};
            for (int axis = 0; axis < 3; ++axis) {
              std::vector<float> control_points(kControlGridShape.size());
              for (int i = 0; i < kControlGridShape.get_voxel_count(); ++i)
                control_points[i] = is_interior_index(i / 49) && is_interior_index(i / 7 % 7)
                                        ? control_point_rng.sample_uniform(-40, 40)
                                        : 0;
              warp.displacement_fields.push_back(
                  evaluate_cubic_spline(context.device, warp.output_shape,
                                        {context.device.upload(control_points).get(), nullptr, kControlGridShape}));
            }
            apply_warp_to_sample(context, warp, image_channel_count, true);
          }};
}

SampledTransform sample_anisotropy(Random& rng, const SubTransformContext& sub_context) {
  const int image_channel_count = sub_context.image_channel_count;
  const int axis = rng.sample_integer(0, 2);
  const float downsampling_factor = rng.sample_uniform(1, 7);
  return {{{"axis", axis}, {"factor", downsampling_factor}}, [=](ApplyContext& context) {
            const int axis_length = context.sample.shape[axis];
            const int slice_count = std::max(1, static_cast<int>(axis_length / double{downsampling_factor}));
            const double first_slice_position = (axis_length - 1 - (slice_count - 1) * double{downsampling_factor}) / 2;
            AxisFilter axis_filter =
                AxisFilter::make_linear(slice_count, axis_length, -first_slice_position / downsampling_factor,
                                        1.0 / downsampling_factor) *
                AxisFilter::make_nearest(axis_length, slice_count, first_slice_position + 0.5, downsampling_factor);
            for (int i = 0; i < axis_length; ++i) {
              if (std::min(i, axis_length - 1 - i) < first_slice_position - downsampling_factor / 2.0)
                axis_filter.clear_row(i);
            }
            for (int channel = 0; channel < image_channel_count; ++channel) {
              const ChannelBuffer output = context.allocate_channel();
              axis_filter.apply(context.device, context.sample.channels[channel], axis, output.as_output());
              ChannelWrapper{.channel_index = channel}.commit_output(context, output);
            }
          }};
}

Transform make_spatial_custom_transform(Params& params) {
  const FlipAxis flip_axis = to_flip_axes(
      params.read_value("flip_axis", make_flip_axis_type(), 0, "The array axis or anatomical axis of flip."))[0];
  params.mark_as_extension("flip_axis");
  const auto sample_flip = [flip_axis](Random& rng, const SubTransformContext& sub_context) {
    const int array_axis = flip_axis.to_array_axis(sub_context.anatomy);
    return make_sampled_flip(rng.sample_bernoulli(0.5) ? std::vector{array_axis} : std::vector<int>{},
                             sub_context.anatomy);
  };
  Transform transform = make_composite_transform(
      params,
      {{"flip", "Flip flip_axis with probability 0.5. A left-right flip exchanges paired labels.", sample_flip},
       {"affine", "Rotate by up to 10 degrees and scale by up to 10%.", sample_custom_affine, true},
       {"elastic", "Apply a B-spline deformation with control point displacements of up to 40 voxels.",
        sample_elastic_deformation},
       {"anisotropy", "Increase the slice thickness along one axis by a factor of up to 7.", sample_anisotropy}});
  if (params.get_resolved_values()["flip"] == true) transform.flip_axes = {flip_axis};
  return transform;
}

}  // namespace

TransformDescriptorList make_spatial_custom_descriptors() {
  return {{"SpatialCustomTransform", Section::Cpu, Group::Geo, "spatial_custom", "Spatial, custom",
           "Applies a flip, an affine or elastic deformation, or simulated anisotropy. The shape is unchanged.",
           make_spatial_custom_transform}};
}

}  // namespace augscope
