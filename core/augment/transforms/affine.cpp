// The affine transform, with kornia's conventions: coordinates x, y and z correspond to array axes 2, 1 and 0 in
// voxel space, and point to the patient's right, anterior and superior in physical space.
#include <numbers>

#include "ops/geometry.h"
#include "ops/visible_region.h"
#include "transforms/common_params.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

struct SampledAffine {
  std::vector<float> rotation_degrees;
  std::vector<float> translation;  ///< The translation along x, y and z, in voxels or millimeters.
  std::vector<float> scale_factors;
  std::vector<float> shear_degrees;
};

Vector to_vector(const std::vector<float>& values) { return {values[0], values[1], values[2]}; }

/// Returns the product of the x, y and z shear matrices for the six `shear_degrees`, with each tangent multiplied by
/// `sign`.
Affine make_shear_matrix(const std::vector<float>& shear_degrees, double sign) {
  const auto compute_tangent = [&](int angle_index) {
    return sign * std::tan(shear_degrees[angle_index] * kRadiansPerDegree);
  };
  const Affine x_shear{{{{1, 0, 0, 0}, {compute_tangent(0), 1, 0, 0}, {compute_tangent(1), 0, 1, 0}}}};
  const Affine y_shear{{{{1, compute_tangent(2), 0, 0}, {0, 1, 0, 0}, {0, compute_tangent(3), 1, 0}}}};
  const Affine z_shear{{{{1, 0, compute_tangent(4), 0}, {0, 1, compute_tangent(5), 0}, {0, 0, 1, 0}}}};
  return x_shear * y_shear * z_shear;
}

/// Returns the extents of a patch along x, y and z of `frame`.
Vector compute_frame_extents(const Anatomy& frame, Shape shape) {
  Vector extents{};
  for (int axis = 0; axis < 3; ++axis) extents[frame.directions[axis].world_axis] = shape[axis] * frame.spacing[axis];
  return extents;
}

/// The two coordinates of each angle: a voxel moves along the first in proportion to the second.
using AngleAxes = std::vector<std::pair<int, int>>;

/// Narrows each of `angle_ranges`, so that its angle moves a face of the patch by at most `max_tilt` times the extent
/// in the direction of the movement.
std::vector<Range> limit_tilt(std::vector<Range> angle_ranges, const AngleAxes& angle_axes, const Vector& extents,
                              double max_tilt) {
  for (std::size_t i = 0; i < angle_axes.size(); ++i) {
    const auto [movement_axis, lever_axis] = angle_axes[i];
    const auto max_degrees =
        static_cast<float>(std::atan2(max_tilt * extents[movement_axis], extents[lever_axis] / 2) / kRadiansPerDegree);
    Range& range = angle_ranges[i % angle_ranges.size()];
    range = {std::clamp(range.low, -max_degrees, max_degrees), std::clamp(range.high, -max_degrees, max_degrees)};
  }
  return angle_ranges;
}

/// Returns the matrix that maps output to input voxel coordinates, in array axis order.
Affine compute_affine_source_matrix(const SampledAffine& sampled_affine, const Anatomy& frame, Shape shape,
                                    bool align_corners) {
  const Affine axis_reversal{{{{0, 0, 1, 0}, {0, 1, 0, 0}, {1, 0, 0, 0}}}};
  const Affine index_to_xyz = axis_reversal * frame.make_frame_matrix(shape);
  const Vector center = index_to_xyz(compute_center(shape));
  // The shear offset is computed from the negated angles, so `center` is only approximately a fixed point.
  const Affine shear_matrix =
      Affine::make_translation(make_shear_matrix(sampled_affine.shear_degrees, 1)(center) - center) *
      make_shear_matrix(sampled_affine.shear_degrees, -1);
  const Affine rotation_and_scale =
      Affine::make_rotation(-kRadiansPerDegree * to_vector(sampled_affine.rotation_degrees)) *
      Affine::make_scaling(to_vector(sampled_affine.scale_factors));
  const Affine source_matrix = index_to_xyz.compute_inverse() *
                               (Affine::make_translation(to_vector(sampled_affine.translation)) *
                                rotation_and_scale.recenter(center) * shear_matrix)
                                   .compute_inverse() *
                               index_to_xyz;
  if (align_corners) return source_matrix;
  const auto compute_corner_scale = [](int axis_length) {
    return axis_length > 1 ? (axis_length - 1.0) / axis_length : 1;
  };
  const Affine corner_scaling = Affine::make_scaling({compute_corner_scale(shape.d), compute_corner_scale(shape.h),
                                                      compute_corner_scale(shape.w)})
                                    .recenter(compute_center(shape));
  return corner_scaling.compute_inverse() * source_matrix * corner_scaling;
}

Transform make_affine_transform(Params& params) {
  const auto read_intervals = [&](const std::string& key, const ValueType& value_type, Json default_value,
                                  std::string description, int interval_count, const Json& value_if_null) {
    const Json value = params.read_value(key, value_type, std::move(default_value), std::move(description));
    return to_intervals(value.is_null() ? value_if_null : value, interval_count);
  };
  const ValueType scale_range_type = types::make_interval(types::make_positive_number(1e3));
  const auto rotation_ranges = read_intervals("degrees", make_intervals_type(types::make_number(-360, 360), 3), 10,
                                              "The x, y and z components of the rotation vector, in degrees.", 3, 0);
  const auto translation_ranges = read_intervals(
      "translate", types::make_fixed_list(types::make_fraction(), 3) | types::make_null(), {0.1, 0.1, 0.1},
      "The maximum translation along x, y and z, as a fraction of the axis length.", 3, 0);
  const auto scale_ranges = read_intervals(
      "scale", scale_range_type | types::make_fixed_list(scale_range_type, 3) | types::make_null(), {0.9, 1.1},
      "The range of the scale factor; values above 1 magnify. Each axis is sampled independently, even from a single "
      "pair.",
      3, {1, 1});
  const auto shear_ranges = read_intervals(
      "shears", make_intervals_type(types::make_number(-89, 89), 6) | types::make_null(), {-10, 10, -10, 10, -10, 10},
      "Six shear angles in degrees. In a list of six numbers, each number a denotes the range [-a, a].", 6, 0);
  const std::vector<Json> interpolation_modes{"BILINEAR", "bilinear", 1, "NEAREST", "nearest", 0};
  const bool use_nearest =
      params.read_choice<int>(
          "resample", interpolation_modes,
          "The interpolation mode of the image. Labels always use nearest-neighbor interpolation.") >= 3;
  const bool align_corners = params.read_bool(
      "align_corners", true, "If false, translations and shears are measured between the outer voxel faces.");
  const Space space = read_space(params,
                                 "voxel: x, y and z are array axes 2, 1 and 0, and a rotation distorts anisotropic "
                                 "voxels. physical: they point to "
                                 "the patient's right, anterior and superior, in millimeters.");
  const Json max_tilt = params.read_value(
      "max_tilt", types::make_positive_number(1e3) | types::make_null(), nullptr,
      "Narrows the ranges of degrees and shears for a thin slab: each angle moves a face of the patch by at most this "
      "fraction of the patch's extent in that direction. Null sets no limit.");
  params.mark_as_extension("max_tilt");

  std::vector<int> rotation_axes;
  for (int axis = 0; axis < 3; ++axis) {
    if (rotation_ranges[2 - axis].low != 0 || rotation_ranges[2 - axis].high != 0) rotation_axes.push_back(axis);
  }
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    Random value_rng = sampling_context.make_value_rng();
    const Anatomy frame = select_frame(space, sampling_context.anatomy);
    const Vector extents = compute_frame_extents(frame, sampling_context.patch_shape);
    const auto sample_angles = [&](const std::vector<Range>& ranges, const AngleAxes& angle_axes) {
      return sample_intervals(value_rng,
                              max_tilt.is_null() ? ranges : limit_tilt(ranges, angle_axes, extents, max_tilt));
    };
    // A rotation moves voxels along both axes of its plane, so each of its three angles has two entries.
    SampledAffine sampled_affine{sample_angles(rotation_ranges, {{1, 2}, {0, 2}, {0, 1}, {2, 1}, {2, 0}, {1, 0}}),
                                 sample_intervals(value_rng, translation_ranges),
                                 sample_intervals(value_rng, scale_ranges),
                                 sample_angles(shear_ranges, {{1, 0}, {2, 0}, {0, 1}, {2, 1}, {0, 2}, {1, 2}})};
    for (int i = 0; i < 3; ++i) sampled_affine.translation[i] *= static_cast<float>(extents[i]);
    const Json trace_json{{"degrees", sampled_affine.rotation_degrees},
                          {"scale", sampled_affine.scale_factors},
                          {"translation", sampled_affine.translation},
                          {"shears", sampled_affine.shear_degrees},
                          {"space", get_space_name(space)}};
    return SampledTransform{
        trace_json, [=](ApplyContext& context) {
          Sample& sample = context.sample;
          const Warp warp{sample.shape,
                          compute_affine_source_matrix(sampled_affine, frame, sample.shape, align_corners)};
          for (ChannelBuffer& channel : sample.channels)
            channel = warp.resample_image(context.device, channel, {}, use_nearest);
          if (sample.labels)
            sample.labels.voxels = warp.resample_labels(context.device, sample.labels.voxels.get(), sample.shape, {});
          warp_visible_region(context.device, sample, warp);
          sample.partition_cache.clear();
        }};
  };
  return {.sample_parameters = sample_parameters,
          .space = space,
          .get_rotation_axes = [rotation_axes](Shape /*patch_shape*/) { return rotation_axes; }};
}

}  // namespace

TransformDescriptorList make_affine_descriptors() {
  return {{"RandomAffineGPU",
           Section::Gpu,
           Group::Geo,
           "affine",
           "Affine",
           "Applies a random rotation, scaling, shear and translation, with zero padding.",
           make_affine_transform,
           {.default_probability = 0.5}}};
}

}  // namespace augscope
