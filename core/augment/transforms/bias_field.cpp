#include "kernels/field.h"
#include "transforms/channel_samplers.h"
#include "transforms/registry.h"

namespace augscope {

SampledChannelTransform sample_bias_field(Random& value_rng, Range coefficient_range, int order, bool invert) {
  std::vector<float> coefficients((order + 1) * (order + 2) * (order + 3) / 6);
  for (float& coefficient : coefficients) coefficient = value_rng.sample_uniform(coefficient_range);
  return {{{"coefficients", coefficients}},
          [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
            context.run_kernel(
                kernels::PolynomialBias{input, output, order, context.device.upload(coefficients).get(), invert});
          },
          InputRequirement::Voxels};
}

namespace {

Transform make_bias_field_transform(Params& params) {
  const Json coefficients_json =
      params.read_value("coefficients", types::make_number() | types::make_interval(types::make_number()), 0.5,
                        "The range of each polynomial coefficient. A number a denotes [-a, a].");
  const Range coefficient_range = coefficients_json.is_array()
                                      ? coefficients_json.get<Range>()
                                      : Range{-coefficients_json.get<float>(), coefficients_json.get<float>()};
  const int order = params.read_int("order", types::make_integer(0, 12), 3, "The degree of the polynomial.");
  const bool invert = params.read_bool("invert", false, "Divide by the bias field instead of multiplying.");
  return make_intensity_transform(
      params, {.has_mix = true, .retain_stats_default = false},
      [=](Random& value_rng, Random& /*sample_rng*/) {
        return sample_bias_field(value_rng, coefficient_range, order, invert);
      },
      ChannelSyncMode::Always);
}

}  // namespace

TransformDescriptorList make_bias_field_descriptors() {
  return {
      {"RandomBiasFieldGPU", Section::Gpu, Group::Ta, "bias_field", "Bias field",
       "Simulates an MRI bias field: multiplies by the exponential of a random polynomial of the voxel coordinates.",
       make_bias_field_transform}};
}

}  // namespace augscope
