// Fixed intensity mappings: inversion, five elementary functions and histogram equalization.
#include "base/text.h"
#include "kernels/pointwise.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using IntensityMapping = decltype(SampledChannelTransform::apply);

std::function<Transform(Params&)> make_curve_factory(Section section, const IntensityMapping& mapping) {
  return [=](Params& params) {
    return make_intensity_transform(
        params,
        section == Section::Cpu ? kFirstChannelOptions
                                : IntensityWrapperOptions{.has_mix = true, .retain_stats_default = false},
        [mapping](Random& /*value_rng*/, Random& /*sample_rng*/) { return SampledChannelTransform{nullptr, mapping}; });
  };
}

Transform make_inverse_transform(Params& params) {
  using StatisticKind = kernels::DeviceScalar::Kind;
  const bool retain_stats = params.read_bool("retain_stats", false,
                                             "Restore the input's mean and standard deviation. In the earlier dialect "
                                             "without mix_alpha, they are restored before mixing.");
  const bool restore_before_mix =
      retain_stats && !params.get_context().uses_later_dialect && !params.has_value("mix_alpha");
  const IntensityMapping mapping = [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
    // Inversion followed by restoring the mean and standard deviation equals reflection about the mean.
    const kernels::DeviceScalar mean(StatisticKind::Mean, input.moments.get());
    context.run_kernel(restore_before_mix
                           ? kernels::LinearMap{input, output, -1, mean, mean}
                           : kernels::LinearMap{input, output, -1, {StatisticKind::Max, input.moments.get()}});
  };
  return make_intensity_transform(params, {.has_mix = true}, [=](Random& /*value_rng*/, Random& /*sample_rng*/) {
    return SampledChannelTransform{nullptr, mapping, InputRequirement::Moments, retain_stats && !restore_before_mix};
  });
}

IntensityMapping make_equalization_mapping(bool assign_edges_to_lower_bin) {
  return [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
    constexpr int kBinCount = kernels::EqualizeHistogram::kBinCount;
    context.run_kernel(kernels::EqualizeHistogram{input, output, assign_edges_to_lower_bin,
                                                  context.device.allocate<int>(kBinCount).get(),
                                                  context.device.allocate<float>(kBinCount).get()});
  };
}

void add_function_descriptors(TransformDescriptorList& descriptors, kernels::ApplyUnaryFunction::Function function,
                              const std::string& function_name, std::string_view formula) {
  const IntensityMapping mapping = [=](ApplyContext& context, const ChannelBuffer& input, const KernelOutput& output) {
    context.run_kernel(kernels::ApplyUnaryFunction{input, output, function});
  };
  const std::string operation_name = "func_" + to_lower_case(function_name);
  const std::string summary = fmt::format("Rescales intensities to t in [0, 1] and maps them to {}.", formula);
  descriptors.push_back({fmt::format("Random{}GPU", function_name), Section::Gpu, Group::Ta, operation_name,
                         function_name, summary, make_curve_factory(Section::Gpu, mapping)});
  descriptors.push_back({function_name + "Transform", Section::Cpu, Group::Ta, operation_name, function_name, summary,
                         make_curve_factory(Section::Cpu, mapping)});
}

}  // namespace

TransformDescriptorList make_curve_descriptors() {
  const std::string equalization_summary = "Equalizes the intensity histogram with 256 bins.";
  TransformDescriptorList descriptors{
      {"RandomInverseGPU", Section::Gpu, Group::Ta, "inverse", "Inverse", "Subtracts the image from its maximum.",
       make_inverse_transform},
      {"RandomHistogramEqualizationGPU", Section::Gpu, Group::Ta, "histogram_equal", "Equalize", equalization_summary,
       make_curve_factory(Section::Gpu, make_equalization_mapping(false))},
      {"HistogramEqualTransform", Section::Cpu, Group::Ta, "histogram_equal", "Equalize", equalization_summary,
       make_curve_factory(Section::Cpu, make_equalization_mapping(true))},
  };
  using Function = kernels::ApplyUnaryFunction::Function;
  add_function_descriptors(descriptors, Function::Log1p, "Log1p", "ln(1 + t)");
  add_function_descriptors(descriptors, Function::Sqrt, "Sqrt", "the square root of t");
  add_function_descriptors(descriptors, Function::Sin, "Sin", "sin(t)");
  add_function_descriptors(descriptors, Function::Exp, "Exp", "exp(t)");
  add_function_descriptors(descriptors, Function::Sigmoid, "Sigmoid", "1 / (1 + exp(-t))");
  return descriptors;
}

}  // namespace augscope
