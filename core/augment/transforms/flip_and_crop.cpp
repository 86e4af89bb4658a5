// Transforms that copy or mask voxels without interpolation: flips, the occluding crop and the shape crop.
#include <set>

#include "ops/geometry.h"
#include "ops/separable_filter.h"
#include "transforms/common_params.h"
#include "transforms/registry.h"
#include "transforms/sampled_flip.h"

namespace augscope {
namespace {

/// Selects each of `allowed_axes` with probability 0.5, and returns the sorted array axes. Anatomical axes are sampled
/// in anatomical order, so that the same random values flip the same anatomy in every storage order.
std::vector<int> sample_axis_subset(Random rng, std::vector<FlipAxis> allowed_axes, const Anatomy& anatomy) {
  std::ranges::sort(allowed_axes, {}, [](FlipAxis axis) { return std::pair(axis.is_anatomical, axis.index); });
  std::set<int> sampled_axes;
  std::set<int> selected_axes;
  for (const FlipAxis axis : allowed_axes) {
    const int array_axis = axis.to_array_axis(anatomy);
    if (sampled_axes.insert(array_axis).second && rng.sample_bernoulli(0.5)) selected_axes.insert(array_axis);
  }
  return {selected_axes.begin(), selected_axes.end()};
}

Transform make_gpu_flip_transform(Params& params) {
  const std::vector<FlipAxis> allowed_axes = to_flip_axes(params.read_value(
      "flip_axis", make_flip_axis_type() | types::make_list(make_flip_axis_type()), Json::array({0}),
      "The array axes or anatomical axes to flip, each with probability 0.5. At least one is always flipped."));
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    const Anatomy& anatomy = sampling_context.anatomy;
    std::vector<int> selected_axes = sample_axis_subset(sampling_context.make_value_rng(), allowed_axes, anatomy);
    if (selected_axes.empty() && !allowed_axes.empty())
      selected_axes = {
          sampling_context.sample_rng.derive_stream("fallback").sample_element(allowed_axes).to_array_axis(anatomy)};
    return make_sampled_flip(selected_axes, anatomy);
  };
  return {.sample_parameters = sample_parameters, .flip_axes = allowed_axes};
}

Transform make_mirror_transform(Params& params) {
  const std::vector<FlipAxis> allowed_axes = to_flip_axes(
      params.read_value("allowed_axes", types::make_list(make_flip_axis_type()), Params::make_required_marker(),
                        "The array axes or anatomical axes to flip, each with probability 0.5."));
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    const Anatomy& anatomy = sampling_context.anatomy;
    return make_sampled_flip(sample_axis_subset(sampling_context.make_value_rng(), allowed_axes, anatomy), anatomy);
  };
  return {.sample_parameters = sample_parameters, .flip_axes = allowed_axes};
}

void fill_outside_box(ApplyContext& context, const Box& box, const Json& pad_value) {
  Sample& sample = context.sample;
  const Buffer<float> min_intensity = context.device.allocate<float>(1);
  for (int channel = 0; pad_value.is_string() && channel < std::ssize(sample.channels); ++channel) {
    context.run_kernel(
        kernels::UpdateMinimum{context.get_input_channel(channel).moments.get(), channel == 0, min_intensity.get()});
  }
  AxisCopies axis_mappings;
  for (int axis = 0; axis < 3; ++axis)
    axis_mappings[axis] = {.valid_begin = box.start[axis], .valid_end = box.start[axis] + box.size[axis]};
  const Padding padding{BorderMode::Fill,
                        pad_value.is_string() ? kernels::DeviceScalar(min_intensity.get()) : pad_value.get<double>()};
  // copy_box() intersects the visible region with `box`.
  sample.visible_box = sample.visible_box.value_or(box);
  copy_box(context.device, sample, sample.shape, axis_mappings, padding);
}

Transform make_crop_transform(Params& params) {
  const std::vector<Range> size_ranges =
      read_axis_fractions(params, "crop", types::make_positive_number(1), {1.0, 1.0},
                          "The size of the visible box as a fraction of each axis length, in x, y, z order.");
  const std::vector<Range> center_ranges =
      read_axis_fractions(params, "pos", types::make_fraction(), {0.0, 1.0},
                          "The center of the visible box, as a fraction of each axis length.");
  const Json pad_value = params.read_value(
      "pad_value", types::make_choice({"min"}) | types::make_number(), "min",
      "The fill value of the image outside the box; min is the minimum intensity. Labels are filled with 0.");
  return {[=](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    Box box;
    double visible_fraction = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const int axis_length = sampling_context.patch_shape[axis];
      const int box_length = compute_scaled_length(axis_length, value_rng.sample_uniform(size_ranges[axis]));
      const float box_start =
          std::rint(value_rng.sample_uniform(center_ranges[axis]) * static_cast<float>(axis_length) -
                    static_cast<float>(box_length) / 2);
      box.size[axis] = box_length;
      box.start[axis] = std::clamp(static_cast<int>(box_start), 0, axis_length - box_length);
      visible_fraction *= 1.0 * box_length / axis_length;
    }
    return SampledTransform{{{"kept", static_cast<float>(visible_fraction)}, {"start", box.start}, {"size", box.size}},
                            [=](ApplyContext& context) { fill_outside_box(context, box, pad_value); }};
  }};
}

Transform make_shape_crop_transform(Params& params) {
  const int min_length =
      params.read_int("shape_min", types::make_integer(1), 1, "The minimum length of a cropped axis, in voxels.");
  const std::vector<int> ignored_axes =
      params.read_int_list("ignore_axes", make_axis_list_type(), Json::array(), "The array axes that are not cropped.");
  return {[=](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    std::vector<float> length_fractions = sample_intervals(value_rng, std::vector<Range>(3, {0, 1}));
    for (const int axis : ignored_axes) length_fractions[axis] = 1;
    return SampledTransform{{{"shares", length_fractions}}, [=](ApplyContext& context) {
                              Shape output_shape = context.sample.shape;
                              for (int axis = 0; axis < 3; ++axis) {
                                const int max_reduction = std::max(output_shape[axis] - min_length, 0);
                                output_shape[axis] -=
                                    max_reduction - std::min(static_cast<int>(length_fractions[axis] *
                                                                              static_cast<float>(max_reduction + 1)),
                                                             max_reduction);
                              }
                              center_crop_or_pad(context.device, context.sample, output_shape);
                            }};
  }};
}

}  // namespace

TransformDescriptorList make_flip_and_crop_descriptors() {
  return {
      {"RandomFlipTransformGPU", Section::Gpu, Group::Geo, "flip", "Flip",
       "Flips one or more axes. A left-right flip exchanges paired labels.", make_gpu_flip_transform},
      {"MirrorTransform",
       Section::Cpu,
       Group::Geo,
       "mirror",
       "Mirror",
       "Flips each listed axis with probability 0.5. A left-right flip exchanges paired labels.",
       make_mirror_transform,
       {.is_always_applied = true}},
      {"RandomCropTransformGPU", Section::Gpu, Group::Occ, "crop", "Crop",
       "Occludes the image and the labels outside a random box. Voxel positions are unchanged.", make_crop_transform},
      {"ShapeTransform", Section::Cpu, Group::Ge, "shape", "Shape crop",
       "Center-crops to a random shape to simulate a narrow field of view.", make_shape_crop_transform},
  };
}

}  // namespace augscope
