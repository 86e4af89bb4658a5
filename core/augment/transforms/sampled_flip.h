// The flip that all mirroring transforms apply.
#pragma once

#include "ops/geometry.h"
#include "transforms/transform.h"

namespace augscope {

/// Returns a flip of `array_axes`. If they include the left-right axis, it exchanges the label pairs of `anatomy`.
[[nodiscard]] inline SampledTransform make_sampled_flip(const std::vector<int>& array_axes, const Anatomy& anatomy) {
  const bool is_left_right = std::ranges::count(array_axes, anatomy.find_array_axis(kLeftRightWorldAxis)) > 0;
  const LabelPairs label_pairs = is_left_right ? anatomy.label_pairs : LabelPairs{};
  return {.parameters = {{"axes", array_axes}, {"exchanged_labels", label_pairs}},
          .apply = [=](ApplyContext& context) { flip_sample(context.device, context.sample, array_axes, label_pairs); },
          .exchanges_labels = !label_pairs.empty()};
}

}  // namespace augscope
