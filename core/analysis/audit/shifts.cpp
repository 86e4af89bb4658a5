#include "analysis/audit/shifts.h"

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using ShiftKind = Shift::Kind;

/// Rounds `value` to four decimals, so that the generated configs are human-readable.
double round_to_four_decimals(double value) { return std::round(1e4 * value) / 1e4; }
Json make_constant_range(double value) { return {round_to_four_decimals(value), round_to_four_decimals(value)}; }

/// Returns a factory of parameters that mix the transform's output with its input. `gain` approximates the ratio of
/// output to input standard deviation, so that `strength` is the output's fraction of the mix.
Shift::ParameterFactory make_mix_factory(double gain = 1, const Json& base_parameters = Json::object()) {
  return [=](double strength) {
    Json parameters = base_parameters;
    parameters.update(
        {{"mix_prob", 1}, {"mix_alpha", round_to_four_decimals(1 - strength / (strength + gain * (1 - strength)))}});
    return parameters;
  };
}

/// Returns a factory that interpolates `parameter_key` linearly from `identity_value` to `full_strength_value`.
Shift::ParameterFactory make_scalar_factory(const char* parameter_key, double identity_value,
                                            double full_strength_value) {
  return [=](double strength) {
    return Json{{parameter_key, round_to_four_decimals(std::lerp(identity_value, full_strength_value, strength))}};
  };
}
Shift::ParameterFactory make_range_factory(const char* parameter_key, double identity_value,
                                           double full_strength_value) {
  return [=](double strength) {
    return Json{{parameter_key, make_constant_range(std::lerp(identity_value, full_strength_value, strength))}};
  };
}
Shift::ParameterFactory make_percentile_factory(const char* parameter_key) {
  return [=](double strength) {
    return Json{{parameter_key, {round_to_four_decimals(0.1 * strength), round_to_four_decimals(1 - 0.1 * strength)}}};
  };
}
Shift::ParameterFactory make_constant_factory(const Json& parameters = Json::object()) {
  return [=](double /*strength*/) { return parameters; };
}

Shift make_shift(ShiftKind kind, const std::string& transform_name, Shift::ParameterFactory make_parameters,
                 bool is_graded = true) {
  return {find_transform_descriptor(transform_name)->title,
          kind,
          transform_name,
          std::move(make_parameters),
          is_graded,
          kind == ShiftKind::Normalization};
}

std::vector<Shift> list_appearance_shifts() {
  std::vector<Shift> shifts;
  const auto add_shift = [&](const std::string& transform_name, Shift::ParameterFactory make_parameters,
                             bool is_graded = true) -> Shift& {
    return shifts.emplace_back(
        make_shift(ShiftKind::Appearance, transform_name, std::move(make_parameters), is_graded));
  };
  // Inversion uses only strength 1, because strength 0.5 would produce a constant image.
  add_shift("RandomInverseGPU", make_constant_factory(), false);
  add_shift("RandomHistogramEqualizationGPU", make_mix_factory());
  add_shift("RandomGammaGPU", make_range_factory("gamma_range", 1, 3));
  add_shift("RandomInvGammaGPU", make_range_factory("gamma_range", 1, 3));
  for (const char* curve_name : {"Log1p", "Sqrt", "Sin", "Exp", "Sigmoid"})
    add_shift(fmt::format("Random{}GPU", curve_name), make_mix_factory(0.15));
  add_shift("RandomBrightnessGPU", make_range_factory("brightness_range", 1, 3)).changes_intensity_scale = true;
  add_shift("RandomContrastGPU", make_range_factory("contrast_range", 1, 0.25)).changes_intensity_scale = true;
  add_shift("RandomClampGPU", make_scalar_factory("max_clamp_amount", 0, 0.3));
  add_shift("RandomBiasFieldGPU", make_scalar_factory("coefficients", 0, 0.5));
  add_shift("RandomGaussianNoiseGPU", make_scalar_factory("std", 0, 0.6));
  add_shift("GaussianBlurTransform", make_scalar_factory("blur_sigma", 0, 1.2));
  add_shift("RandomLowResTransformGPU", make_range_factory("scale", 1, 0.4));
  add_shift("RandomAcqTransformGPU", make_range_factory("scale", 1, 0.25));
  add_shift("RandomUnsharpMaskGPU", make_scalar_factory("unsharp_amount", 0, 4));
  add_shift("RandomScharrGPU", make_mix_factory(20));
  add_shift("RandomLaplaceGPU", make_mix_factory(8));
  add_shift("RandomRandConvGPU", make_mix_factory(1, {{"kernel_sizes", {3}}}));
  add_shift("RandomGINGPU", make_range_factory("alpha_range", 0, 1));
  for (const auto& [flag_key, display_name] :
       {std::pair{"motion", "Motion"}, {"ghosting", "Ghosting"}, {"spike", "Spike"}}) {
    Shift& artifact_shift = add_shift(
        "ArtifactTransform", make_constant_factory({{flag_key, true}, {"second_channel_is_labels", false}}), false);
    artifact_shift.name = display_name;
    artifact_shift.enable_key = flag_key;
  }
  return shifts;
}

std::vector<Shift> list_shifts() {
  std::vector<Shift> shifts{{.name = "Clean", .is_graded = false}};
  std::ranges::move(list_appearance_shifts(), std::back_inserter(shifts));
  shifts.push_back(
      make_shift(ShiftKind::Normalization, "MinMaxNormalizationGPU", make_percentile_factory("clip_percentiles")));
  shifts.push_back(
      make_shift(ShiftKind::Normalization, "PercentileNormalizationGPU", make_percentile_factory("percentiles")));
  for (const char* scheme_name : {"Zscore", "RobustZscore", "MaxScale", "MeanScale"})
    shifts.push_back(make_shift(ShiftKind::Normalization, fmt::format("{}NormalizationGPU", scheme_name),
                                make_constant_factory(), false));
  for (const char* transform_name : {"RandomRedistributeSegGPU", "RandomPaletteGPU", "RandomSynthSegGPU"})
    shifts.push_back(make_shift(ShiftKind::LabelDriven, transform_name, make_mix_factory(0.15)));
  return shifts;
}

}  // namespace

const std::vector<Shift>& Shift::get_all_shifts() {
  static const std::vector<Shift> shifts = list_shifts();
  return shifts;
}

std::vector<double> Shift::list_strengths(int level_count) const {
  if (!is_graded) return {kind == Kind::Clean ? 0.0 : 1.0};
  std::vector<double> strengths;
  for (int level = 1; level <= level_count; ++level)
    strengths.push_back(round_to_four_decimals(1.0 * level / level_count));
  return strengths;
}

Json Shift::make_config(double strength, int channel_count) const {
  Json config{{"GPU", Json::object()}};
  if (kind == Kind::Clean) return config;
  const TransformDescriptor& descriptor = *find_transform_descriptor(transform_name);
  Json parameters{{"p", 1}};
  parameters.update(make_parameters(strength));
  if (channel_count > 1 &&
      std::ranges::count(get_parameter_type(descriptor).fields, "apply_to_channel", &Parameter::name) > 0) {
    std::vector<int> channel_indices(channel_count);
    std::iota(channel_indices.begin(), channel_indices.end(), 0);
    parameters["apply_to_channel"] = channel_indices;
  }
  config[std::string(get_section_name(descriptor.section))][transform_name] = parameters;
  // Restore the input's mean and standard deviation, because an out-of-distribution scan would be normalized before
  // inference.
  if (!changes_intensity_scale && descriptor.section == Section::Gpu)
    config["pipeline"]["retain_stats"]["stats"] = {"mean", "std"};
  return config;
}

bool Shift::is_enabled_in(const Config& training_config) const {
  if (kind == Kind::Clean) return true;
  for (int transform_index = 0; transform_index < std::ssize(training_config.transforms); ++transform_index) {
    const TransformDescriptor& descriptor = *training_config.transforms[transform_index].descriptor;
    // Match by prefix, so that both PALETTE variants count as one operation.
    if (!descriptor.operation_name.starts_with(find_transform_descriptor(transform_name)->operation_name) ||
        training_config.compute_apply_probability(transform_index) == 0)
      continue;
    if (enable_key.empty() || training_config.resolved_values[std::string(get_section_name(descriptor.section))]
                                                             [descriptor.name][enable_key] == true)
      return true;
  }
  return false;
}

}  // namespace augscope
