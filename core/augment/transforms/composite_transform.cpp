#include "transforms/composite_transform.h"

#include <numbers>

namespace augscope {

Transform make_composite_transform(Params& params, const std::vector<SubTransform>& sub_transforms) {
  std::vector<SubTransform> enabled_transforms;
  std::ranges::copy_if(sub_transforms, std::back_inserter(enabled_transforms), [&](const SubTransform& sub_transform) {
    return params.read_bool(sub_transform.config_key, false, sub_transform.description);
  });
  const bool random_pick =
      params.read_bool("random_pick", false, "Apply one randomly selected enabled operation instead of all of them.");
  const bool second_channel_is_labels = params.read_bool(
      "second_channel_is_labels", true, "If the image has exactly two channels, treat the second as a label map.");
  const Space space = read_space(
      params, "The space of rotations and translations: voxel coordinates, or the patient's axes in millimeters.");
  Transform transform{[=](const SamplingContext& sampling_context) {
    const int image_channel_count =
        second_channel_is_labels && sampling_context.channel_count == 2 ? 1 : sampling_context.channel_count;
    Json trace_json = Json::object();
    bool exchanges_labels = false;
    std::vector<std::function<void(ApplyContext&)>> apply_functions;
    for (const SubTransform& sub_transform :
         random_pick && !enabled_transforms.empty()
             ? std::vector{sampling_context.sample_rng.derive_stream("pick").sample_element(enabled_transforms)}
             : enabled_transforms) {
      Random rng = sampling_context.sample_rng.derive_stream(sub_transform.config_key);
      SampledTransform sampled_transform =
          sub_transform.sample_parameters(rng, {image_channel_count, space, sampling_context.anatomy});
      exchanges_labels = exchanges_labels != sampled_transform.exchanges_labels;
      trace_json[sub_transform.config_key] = std::move(sampled_transform.parameters);
      apply_functions.push_back(std::move(sampled_transform.apply));
    }
    return SampledTransform{.parameters = trace_json,
                            .apply =
                                [apply_functions](ApplyContext& context) {
                                  for (const auto& apply_function : apply_functions) apply_function(context);
                                },
                            .exchanges_labels = exchanges_labels};
  }};
  transform.second_channel_is_labels = second_channel_is_labels;
  transform.space = space;
  if (std::ranges::any_of(enabled_transforms, &SubTransform::uses_rotation))
    transform.get_rotation_axes = [](Shape /*patch_shape*/) { return std::vector{0, 1, 2}; };
  return transform;
}

Affine make_euler_rotation(const std::vector<float>& angles_degrees) {
  const auto make_axis_rotation = [&](int axis) {
    return Affine::make_rotation(axis, angles_degrees[axis] * std::numbers::pi / 180);
  };
  return make_axis_rotation(2) * make_axis_rotation(0) * make_axis_rotation(1);
}

kernels::BoundaryCondition make_minimum_padding(const ChannelBuffer& input) {
  return {kernels::BorderMode::Clamp, 0.5F, {kernels::DeviceScalar::Kind::Min, input.moments.get()}};
}

}  // namespace augscope
