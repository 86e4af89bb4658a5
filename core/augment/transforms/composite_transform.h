// Composite transforms: a fixed list of sub-transforms, each enabled by a boolean config key.
#pragma once

#include "base/affine.h"
#include "kernels/warp.h"
#include "transforms/transform.h"

namespace augscope {

struct SubTransformContext {
  int image_channel_count;  ///< The first `image_channel_count` channels are images; the others are label maps.
  Space space;
  const Anatomy& anatomy;
};

struct SubTransform {
  std::string config_key;
  std::string description;
  std::function<SampledTransform(Random&, const SubTransformContext&)> sample_parameters;
  bool uses_rotation = false;  ///< True if the sub-transform rotates in SubTransformContext::space.
};

/// Creates a transform that applies the enabled `sub_transforms` in order, or one randomly selected enabled
/// sub-transform if the config key random_pick is true.
[[nodiscard]] Transform make_composite_transform(Params& params, const std::vector<SubTransform>& sub_transforms);

/// Returns the Euler rotation by `angles_degrees` about axes 1, 0 and 2, in that order (ITK's convention).
[[nodiscard]] Affine make_euler_rotation(const std::vector<float>& angles_degrees);

/// Returns a boundary condition that pads with the minimum of `input` beyond the outer voxel faces. `input` must have
/// moments.
[[nodiscard]] kernels::BoundaryCondition make_minimum_padding(const ChannelBuffer& input);

}  // namespace augscope
