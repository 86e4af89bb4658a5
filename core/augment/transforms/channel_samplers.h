// Per-channel samplers shared by several transform families.
#pragma once

#include "transforms/intensity_wrapper.h"

namespace augscope {

[[nodiscard]] SampledChannelTransform sample_gaussian_noise(Random& sample_rng, float mean, float stddev);
[[nodiscard]] SampledChannelTransform sample_bias_field(Random& value_rng, Range coefficient_range, int order,
                                                        bool invert);

}  // namespace augscope
