// nnU-Net's spatial transform: crops the patch from the input with rotation, scaling and elastic deformation.
#include <numbers>

#include "base/limits.h"
#include "base/text.h"
#include "ops/geometry.h"
#include "ops/spectrum.h"
#include "ops/visible_region.h"
#include "transforms/common_params.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using LabelInterpolation = kernels::WarpLabels::Interpolation;

struct BoundaryParams {
  enum class Mode : std::uint8_t { Zeros, Constant, Border, Reflection };
  Mode mode;
  float fill_value;

  BoundaryParams(Params& params, const std::string& mode_key, const std::string& value_key, const ValueType& value_type,
                 const std::string& volume_name)
      : mode(params.read_choice<Mode>(mode_key, {"zeros", "constant", "border", "reflection"},
                                      fmt::format("The padding mode of the {}.", volume_name))),
        fill_value(params.read_float(value_key, value_type, 0,
                                     fmt::format(R"(The fill value when {} is "constant".)", mode_key))) {
    if (mode != Mode::Constant && fill_value != 0)
      params.report_warning(value_key, fmt::format(R"(has no effect unless {} is "constant")", mode_key));
    if (mode != Mode::Constant) fill_value = 0;
  }

  [[nodiscard]] Padding to_padding() const {
    return {mode == Mode::Border       ? BorderMode::Clamp
            : mode == Mode::Reflection ? BorderMode::Mirror
                                       : BorderMode::Fill,
            fill_value};
  }

  [[nodiscard]] kernels::BoundaryCondition to_warp_boundary(bool align_corners) const {
    if (mode == Mode::Reflection && !align_corners) return {BorderMode::MirrorRepeat};
    return {to_padding().border_mode, fill_value != 0 ? 0 : kInfinity, fill_value};
  }
};

/// Returns the array axis within whose slices a thin patch is transformed. In voxel space, only axis 0 qualifies.
std::optional<int> find_slab_axis(Shape patch_shape, const Anatomy& frame, Space space) {
  if (space == Space::Voxel) return is_anisotropic_patch(patch_shape) ? std::optional(0) : std::nullopt;
  // Of equally short axes, select the first in anatomical order.
  const int axis =
      std::ranges::min(Index3{frame.find_array_axis(2), frame.find_array_axis(1), frame.find_array_axis(0)}, {},
                       [&](int array_axis) { return patch_shape[array_axis]; });
  return is_anisotropic_patch({patch_shape[axis], patch_shape[(axis + 1) % 3], patch_shape[(axis + 2) % 3]})
             ? std::optional(axis)
             : std::nullopt;
}

struct SampledSpatialTransform {
  Shape patch_shape;
  Space space;
  Anatomy frame;
  std::optional<int> slab_axis;
  /// The patch center per frame axis, as a fraction in [0, 1] of the valid range; empty for a center crop.
  std::vector<float> relative_position;
  std::vector<float> angles_radians;  ///< The rotation about each frame axis.
  std::vector<float> scale_factors;   ///< The scale factor along each frame axis.
  std::vector<float> elastic_scale;
  std::vector<float> elastic_magnitude;
  std::uint64_t elastic_rng_key = 0;

  /// Returns the axis of Anatomy::make_frame_matrix() that runs along `array_axis`.
  [[nodiscard]] int to_frame_axis(int array_axis) const { return 2 - frame.directions[array_axis].world_axis; }

  [[nodiscard]] bool is_crop_only() const {
    return angles_radians.empty() && scale_factors.empty() && elastic_scale.empty();
  }

  [[nodiscard]] Json to_json() const {
    Json json = Json::object();
    for (const auto& [name, values] : {std::pair{"radians", angles_radians},
                                       {"scale", scale_factors},
                                       {"place", relative_position},
                                       {"elastic_scale", elastic_scale},
                                       {"elastic_magnitude", elastic_magnitude}}) {
      if (!values.empty()) json[name] = values;
    }
    if (!elastic_scale.empty()) json["elastic_key"] = elastic_rng_key;
    if (!is_crop_only()) json["space"] = get_space_name(space);
    return json;
  }
};

class SpatialTransform {
 public:
  explicit SpatialTransform(Params& params)
      : random_crop_(params.read_bool("random_crop", Params::make_required_marker(),
                                      "Sample the patch center instead of using the center of the input.")),
        border_distance_voxels_(params.read_as<Json>(
            "patch_center_dist_from_border", types::make_number(0) | types::make_list(types::make_number(0), 2, 3),
            Params::make_required_marker(),
            "The minimum distance of a sampled patch center from the border, in voxels: one number, or one per axis.")),
        rotation_probability_(params.read_probability("p_rotation", 0,
                                                      "The probability of a rotation: up to 30 degrees about each "
                                                      "axis, or any in-plane angle for an anisotropic patch.")),
        axis_rotation_probability_(
            params.read_probability("p_rot_per_axis", 1, "The probability that the rotation includes each axis.")),
        scaling_probability_(params.read_probability("p_scaling", 0, "The probability of scaling.")),
        scale_range_(params.read_range("scaling", types::make_number_or_interval(types::make_positive_number(1e3)),
                                       {0.7, 1.3},
                                       "The range of the scale factor. Values above 1 shrink the anatomy.")),
        sync_scale_probability_(params.read_probability(
            "p_synchronize_scaling_across_axes", 0, "The probability of using the same scale factor for all axes.")),
        elastic_probability_(
            params.read_probability("p_elastic_deform", 0, "The probability of an elastic deformation.")),
        elastic_scale_range_(params.read_range(
            "elastic_deform_scale", types::make_number_or_interval(types::make_number(0, 1e3)), {0, 0.2},
            "The smoothing sigma of the elastic deformation, as a fraction of the patch size.")),
        elastic_magnitude_range_(params.read_range("elastic_deform_magnitude",
                                                   types::make_number_or_interval(types::make_number(0, 1e6)), {0, 0.2},
                                                   "The maximum displacement of the elastic deformation, in voxels.")),
        sync_elastic_scale_probability_(
            params.read_probability("p_synchronize_def_scale_across_axes", 0,
                                    "The probability of using the same elastic_deform_scale for all axes.")),
        center_deformation_(params.read_bool("center_deformation", true,
                                             "Subtract the mean displacement from the elastic deformation.")),
        align_corners_(params.read_bool(
            "align_corners", false,
            "Measure the input extent between its outer voxel centers instead of its outer voxel faces.")),
        use_nearest_for_image_(
            params.read_choice<bool>("mode_image", {"bilinear", "nearest"}, "The interpolation mode of the image.")),
        use_nearest_for_labels_(params.read_choice<bool>(
            "mode_seg", {"bilinear", "nearest"},
            "The interpolation mode of the labels. bilinear uses a weighted vote of the eight neighboring voxels.")),
        use_majority_vote_(params.read_bool("bg_style_seg_sampling", true,
                                            "With bilinear mode_seg, require a vote weight of at least 0.5 instead of "
                                            "selecting the label with the maximum weight.")),
        image_boundary_(params, "padding_mode_image", "padding_value_image", types::make_number(), "image"),
        label_boundary_(params, "border_mode_seg", "padding_value_seg", types::make_integer(-1, limits::kMaxLabel),
                        "labels"),
        space_(read_space(
            params,
            "voxel: rotate in voxel coordinates, which distorts anisotropic voxels. physical: rotate and scale about "
            "the patient's axes, in millimeters. The elastic deformation is always in voxels.")) {
    params.reject_key("patch_size", "the patch size is set by the plans or by --patch");
    params.reject_key("rotation", "the rotation range is derived from the patch shape");
  }

  [[nodiscard]] Space get_space() const { return space_; }
  [[nodiscard]] std::vector<int> get_rotation_axes(Shape patch_shape) const {
    if (rotation_probability_ == 0 || axis_rotation_probability_ == 0) return {};
    return is_anisotropic_patch(patch_shape) ? std::vector{0} : std::vector{0, 1, 2};
  }

  [[nodiscard]] SampledSpatialTransform sample_parameters(const SamplingContext& sampling_context) const {
    const Anatomy frame = select_frame(space_, sampling_context.anatomy);
    const std::optional<int> slab_axis = find_slab_axis(sampling_context.patch_shape, frame, space_);
    SampledSpatialTransform sampled_transform{sampling_context.patch_shape, space_, frame, slab_axis};
    const auto sample_per_axis = [](Random& rng, Range range, float sync_probability) {
      const bool is_synchronized = rng.sample_bernoulli(sync_probability);
      const std::vector<float> values = sample_intervals(rng, std::vector(3, range));
      return is_synchronized ? std::vector(3, values[0]) : values;
    };
    if (Random rng = sampling_context.sample_rng.derive_stream("place"); random_crop_)
      sampled_transform.relative_position = sample_per_axis(rng, {0, 1}, 0);
    if (Random rng = sampling_context.sample_rng.derive_stream("rotation");
        rng.sample_bernoulli(rotation_probability_)) {
      const float max_angle_radians = std::numbers::pi_v<float> / (slab_axis ? 1.0F : 6.0F);
      sampled_transform.angles_radians = sample_per_axis(rng, {-max_angle_radians, max_angle_radians}, 0);
      for (int axis = 0; axis < 3; ++axis) {
        if (!rng.sample_bernoulli(axis_rotation_probability_) ||
            (slab_axis && axis != sampled_transform.to_frame_axis(*slab_axis)))
          sampled_transform.angles_radians[axis] = 0;
      }
    }
    if (Random rng = sampling_context.sample_rng.derive_stream("scaling"); rng.sample_bernoulli(scaling_probability_)) {
      sampled_transform.scale_factors = sample_per_axis(rng, scale_range_, sync_scale_probability_);
      if (slab_axis) sampled_transform.scale_factors[sampled_transform.to_frame_axis(*slab_axis)] = 1;
    }
    if (Random rng = sampling_context.sample_rng.derive_stream("elastic"); rng.sample_bernoulli(elastic_probability_)) {
      sampled_transform.elastic_scale = sample_per_axis(rng, elastic_scale_range_, sync_elastic_scale_probability_);
      sampled_transform.elastic_magnitude = sample_per_axis(rng, elastic_magnitude_range_, 0);
      sampled_transform.elastic_rng_key = rng.sample_key();
      if (slab_axis) sampled_transform.elastic_magnitude[*slab_axis] = 0;
    }
    return sampled_transform;
  }

  void apply(ApplyContext& context, const SampledSpatialTransform& sampled_transform) const {
    Sample& sample = context.sample;
    const Vector center = compute_patch_center(sample.shape, sampled_transform);
    Index3 start_index{};
    for (int axis = 0; axis < 3; ++axis)
      start_index[axis] = static_cast<int>(center[axis]) - sampled_transform.patch_shape[axis] / 2;
    if (sampled_transform.is_crop_only()) {
      crop_or_pad(context.device, sample, start_index, sampled_transform.patch_shape, image_boundary_.to_padding(),
                  label_boundary_.to_padding());
      return;
    }
    Warp warp{sampled_transform.patch_shape, compute_source_matrix(sampled_transform, sample.shape, center),
              compute_displacement(context.device, sampled_transform)};
    if (const std::optional<int> axis = sampled_transform.slab_axis) {
      warp.output_to_input.rows[*axis] = Affine{}.rows[*axis];
      warp.output_to_input.rows[*axis][3] = start_index[*axis];
    }
    for (ChannelBuffer& channel : sample.channels)
      channel = warp.resample_image(context.device, channel, image_boundary_.to_warp_boundary(align_corners_),
                                    use_nearest_for_image_);
    if (Labels& labels = sample.labels) {
      const LabelInterpolation label_interpolation = use_nearest_for_labels_ ? LabelInterpolation::Nearest
                                                     : use_majority_vote_    ? LabelInterpolation::Majority
                                                                             : LabelInterpolation::MaxWeight;
      const int default_label =
          labels.values.size() == 2 || !use_majority_vote_ ? std::max(labels.values.front(), -1) : 0;
      labels.voxels =
          warp.resample_labels(context.device, labels.voxels.get(), sample.shape,
                               label_boundary_.to_warp_boundary(align_corners_), label_interpolation, default_label);
      if (!use_nearest_for_labels_) labels.add_value(default_label);
      labels.add_value(static_cast<int>(label_boundary_.fill_value));
    }
    warp_visible_region(context.device, sample, warp);
    sample.shape = sampled_transform.patch_shape;
    sample.partition_cache.clear();
    for (int axis = 0; axis < 3; ++axis) sample.origin[axis] += start_index[axis];
  }

 private:
  /// Returns the patch center in voxel coordinates measured from the input boundary, in which the input center is at
  /// `shape` / 2.
  [[nodiscard]] Vector compute_patch_center(Shape shape, const SampledSpatialTransform& sampled_transform) const {
    Vector center{};
    for (int axis = 0; axis < 3; ++axis) {
      // A two-element `border_distance_voxels_` applies to the in-plane axes 1 and 2.
      const int border_index = axis + static_cast<int>(border_distance_voxels_.size()) - 3;
      const double valid_extent =
          shape[axis] - 2 * (border_distance_voxels_.is_array() ? border_distance_voxels_[std::max(border_index, 0)]
                                                                : border_distance_voxels_)
                                .get<double>();
      center[axis] = shape[axis] / 2.0;
      if (sampled_transform.relative_position.empty() || valid_extent <= 0 || axis == sampled_transform.slab_axis)
        continue;
      const double offset =
          (sampled_transform.relative_position[sampled_transform.to_frame_axis(axis)] - 0.5) * valid_extent;
      center[axis] += sampled_transform.frame.directions[axis].is_reversed ? -offset : offset;
    }
    return center;
  }

  [[nodiscard]] Affine compute_source_matrix(const SampledSpatialTransform& sampled_transform, Shape input_shape,
                                             const Vector& center) const {
    // The frame matrix of a single voxel has no translation.
    const Affine frame_matrix = sampled_transform.frame.make_frame_matrix({});
    Affine source_matrix = frame_matrix * Affine::make_translation(-1 * compute_center(sampled_transform.patch_shape));
    if (!sampled_transform.scale_factors.empty())
      source_matrix = Affine::make_scaling({sampled_transform.scale_factors[0], sampled_transform.scale_factors[1],
                                            sampled_transform.scale_factors[2]}) *
                      source_matrix;
    for (int axis = 0; axis < std::ssize(sampled_transform.angles_radians); ++axis)
      source_matrix = Affine::make_rotation(axis, sampled_transform.angles_radians[axis]) * source_matrix;
    source_matrix =
        Affine::make_translation(center - Vector{0.5, 0.5, 0.5}) * frame_matrix.compute_inverse() * source_matrix;
    return align_corners_
               ? Affine::make_scaling({1 - 1.0 / input_shape.d, 1 - 1.0 / input_shape.h, 1 - 1.0 / input_shape.w})
                         .recenter(compute_center(input_shape)) *
                     source_matrix
               : source_matrix;
  }

  [[nodiscard]] std::vector<ChannelBuffer> compute_displacement(
      const Device& device, const SampledSpatialTransform& sampled_transform) const {
    const Shape patch_shape = sampled_transform.patch_shape;
    Shape grid_shape = patch_shape;
    if (sampled_transform.slab_axis) grid_shape[*sampled_transform.slab_axis] = 1;
    std::vector<ChannelBuffer> displacement_fields;
    Random key_rng(sampled_transform.elastic_rng_key);
    for (int axis = 0; axis < std::ssize(sampled_transform.elastic_scale); ++axis) {
      const float sigma = sampled_transform.elastic_scale[axis] * static_cast<float>(patch_shape[axis]);
      ChannelBuffer& field = displacement_fields.emplace_back(
          generate_periodic_noise(device, grid_shape, key_rng.sample_key(), sigma,
                                  sampled_transform.elastic_magnitude[axis], center_deformation_));
      if (grid_shape != patch_shape)
        field = {patch_shape, copy_box(device, field.data(), grid_shape, patch_shape, {}, {BorderMode::Clamp}),
                 nullptr};
    }
    return displacement_fields;
  }

  bool random_crop_;
  Json border_distance_voxels_;
  float rotation_probability_;
  float axis_rotation_probability_;
  float scaling_probability_;
  Range scale_range_;
  float sync_scale_probability_;
  float elastic_probability_;
  Range elastic_scale_range_;
  Range elastic_magnitude_range_;
  float sync_elastic_scale_probability_;
  bool center_deformation_;
  bool align_corners_;
  bool use_nearest_for_image_;
  bool use_nearest_for_labels_;
  bool use_majority_vote_;
  BoundaryParams image_boundary_;
  BoundaryParams label_boundary_;
  Space space_;
};

Transform make_spatial_transform(Params& params) {
  const auto spatial_transform = std::make_shared<const SpatialTransform>(params);
  const auto sample_parameters = [spatial_transform](const SamplingContext& sampling_context) {
    const SampledSpatialTransform sampled_transform = spatial_transform->sample_parameters(sampling_context);
    return SampledTransform{sampled_transform.to_json(),
                            [=](ApplyContext& context) { spatial_transform->apply(context, sampled_transform); },
                            sampled_transform.is_crop_only() && sampled_transform.relative_position.empty()};
  };
  return {.sample_parameters = sample_parameters,
          .space = spatial_transform->get_space(),
          .get_rotation_axes = [spatial_transform](Shape patch_shape) {
            return spatial_transform->get_rotation_axes(patch_shape);
          }};
}

}  // namespace

TransformDescriptorList make_spatial_descriptors() {
  return {{"SpatialTransform",
           Section::Cpu,
           Group::Geo,
           "spatial",
           "Spatial",
           "Crops the patch with nnU-Net's rotation, scaling and elastic deformation.",
           make_spatial_transform,
           {.is_always_applied = true}}};
}

}  // namespace augscope
