// Test configs that cover every transform, and the input samples for these configs.
#pragma once

#include "pipeline/batch.h"

namespace augscope {

struct TransformCase {
  std::string title;
  const TransformDescriptor* descriptor;
  Json config;  ///< A config that contains only this transform, with probability 1.
};

/// Returns at least one case per registered transform, with additional cases for parameters that select different
/// kernels. Writes the domain transfer bank into `scratch_directory`.
[[nodiscard]] std::vector<TransformCase> list_transform_cases(const Path& scratch_directory);

/// Returns the z-scored phantom. Intensities differ between channels and between values of `variant_index`; labels
/// differ between values of `variant_index`.
[[nodiscard]] Sample make_phantom_sample(const Device& device, Shape shape, int channel_count = 1,
                                         int variant_index = 0);

/// A sample's voxels, copied to host memory for comparison.
struct HostVoxels {
  std::vector<float> image;
  std::vector<Label> labels;
  std::vector<Label> visibility_mask;

  [[nodiscard]] static HostVoxels download(const Device& device, const Sample& sample);
  bool operator==(const HostVoxels&) const = default;
};

}  // namespace augscope
