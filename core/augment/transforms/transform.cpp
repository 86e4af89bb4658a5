#include "transforms/transform.h"

namespace augscope {

std::string_view get_section_name(Section section) { return section == Section::Cpu ? "CPU" : "GPU"; }

std::string_view get_group_name(Group group) {
  constexpr std::array<std::string_view, 5> kGroupNames{"GEO", "OCC", "TA", "GE", "NORM"};
  return kGroupNames.at(static_cast<std::size_t>(group));
}

ConfiguredTransform ConfiguredTransform::from_params(const TransformDescriptor& descriptor, Params& params) {
  ConfiguredTransform configured_transform{&descriptor};
  if (descriptor.probability_options.is_always_applied) {
    params.reject_key("p", "this transform is always applied");
  } else {
    configured_transform.p = params.read_probability("p", descriptor.probability_options.default_probability,
                                                     "The probability of applying the transform.");
  }
  if (descriptor.section == Section::Gpu) {
    configured_transform.p_batch = params.read_probability(
        "p_batch", 1.0, "An additional probability of applying the transform, sampled once per batch.");
    if (descriptor.probability_options.has_same_on_batch) {
      configured_transform.same_on_batch =
          params.read_bool("same_on_batch", false,
                           "Sample once per batch whether the transform is applied and, except for noise and "
                           "synthesized contrasts, its parameters. pipeline.same_on_batch overrides false.");
    }
    params.read_bool("keepdim", descriptor.probability_options.default_keepdim, "No effect.");
  }
  configured_transform.transform = descriptor.create_transform(params);
  params.report_unknown_keys();
  return configured_transform;
}

}  // namespace augscope
