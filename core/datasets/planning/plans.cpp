#include "datasets/planning/plans.h"

#include <algorithm>

#include "base/text.h"
#include "formats/json_file.h"

namespace augscope {
namespace {

void check_plans_condition(bool condition, const std::string& error_message) {
  if (!condition) throw InputError(error_message);
}

/// Returns the last component of the dotted Python name `qualified_name`, or "none" if `qualified_name` is null.
std::string extract_class_name(const Json& qualified_name) {
  const std::string text = qualified_name.is_null() ? "none" : qualified_name.get<std::string>();
  return text.substr(text.rfind('.') + 1);
}

int find_supported_value_index(const std::string& value, const std::vector<std::string>& supported_values,
                               const std::string& field_name) {
  const auto match = std::ranges::find(supported_values, value);
  check_plans_condition(
      match != supported_values.end(),
      fmt::format("unsupported {} {}; supported values: {}", field_name, quote_text(value), join(supported_values)));
  return static_cast<int>(match - supported_values.begin());
}

Json resolve_inheritance(const Json& configurations, const std::string& configuration_name,
                         std::size_t inheritance_depth = 0) {
  std::vector<std::string> configuration_names;
  for (const auto& [key, value] : configurations.items()) configuration_names.push_back(key);
  check_plans_condition(configurations.contains(configuration_name),
                        fmt::format("configuration {} does not exist; available configurations: {}",
                                    quote_text(configuration_name), join(configuration_names)));
  check_plans_condition(
      inheritance_depth <= std::min<std::size_t>(configurations.size(), 64),
      fmt::format("circular inherits_from chain at configuration {}", quote_text(configuration_name)));
  const Json& configuration_json = configurations.at(configuration_name);
  Json merged_configuration =
      configuration_json.contains("inherits_from")
          ? resolve_inheritance(configurations, configuration_json["inherits_from"], inheritance_depth + 1)
          : Json::object();
  merged_configuration.update(configuration_json);
  return merged_configuration;
}

int parse_bounded_integer(const Json& value, int min_value, int max_value, const char* field_name) {
  check_plans_condition(
      value.is_number() && value >= min_value && value <= max_value,
      fmt::format("{} must be a number in [{}, {}], got {}", field_name, min_value, max_value, dump_json(value)));
  return value.get<int>();
}

Index3 parse_bounded_index3(const Json& value, int min_value, int max_value, const char* field_name) {
  check_plans_condition(
      !value.is_array() || value.size() == 3,
      fmt::format("{} must have 3 entries, got {}; only 3D configurations are supported", field_name, value.size()));
  const auto parse_axis = [&](int axis) {
    return parse_bounded_integer(value.is_array() ? value[axis] : value, min_value, max_value, field_name);
  };
  return {parse_axis(0), parse_axis(1), parse_axis(2)};
}

Architecture parse_architecture(const Json& architecture_json, Shape feature_map_shape) {
  const Json& arch_kwargs = architecture_json.at("arch_kwargs");
  Architecture architecture{find_supported_value_index(extract_class_name(architecture_json.at("network_class_name")),
                                                       {"PlainConvUNet", "ResidualEncoderUNet"},
                                                       "network_class_name") == 1};
  for (const auto& [key, supported_class] :
       {std::pair{"conv_op", "Conv3d"}, {"norm_op", "InstanceNorm3d"}, {"nonlin", "LeakyReLU"}, {"dropout_op", "none"}})
    find_supported_value_index(extract_class_name(arch_kwargs.value(key, Json())), {supported_class}, key);
  const Json& norm_kwargs = arch_kwargs.at("norm_op_kwargs");
  check_plans_condition(arch_kwargs.at("conv_bias") == true,
                        fmt::format("conv_bias must be true, got {}", dump_json(arch_kwargs.at("conv_bias"))));
  check_plans_condition(norm_kwargs.value("affine", false), "norm_op_kwargs.affine must be true");
  const double epsilon = norm_kwargs.value("eps", 1e-5);
  check_plans_condition(epsilon == 1e-5, fmt::format("norm_op_kwargs.eps must be 1e-05, got {}", epsilon));
  check_plans_condition(!arch_kwargs.value("nonlin_kwargs", Json()).contains("negative_slope"),
                        "nonlin_kwargs.negative_slope is not supported; remove the key");
  check_plans_condition(!arch_kwargs.value("nonlin_first", false), "nonlin_first must be false");
  const int stage_count = parse_bounded_integer(arch_kwargs.at("n_stages"), 2, 12, "n_stages");
  const auto get_stage_argument = [&](const char* key, int stage_index) {
    return arch_kwargs.at(key).is_array() ? arch_kwargs.at(key).at(stage_index) : arch_kwargs.at(key);
  };
  const char* depth_key = architecture.is_residual ? "n_blocks_per_stage" : "n_conv_per_stage";
  for (int stage_index = 0; stage_index < stage_count; ++stage_index) {
    const Architecture::Level& level = architecture.levels.emplace_back(Architecture::Level{
        parse_bounded_integer(get_stage_argument("features_per_stage", stage_index), 1, 4096, "features_per_stage"),
        parse_bounded_index3(get_stage_argument("kernel_sizes", stage_index), 1, 9, "kernel_sizes"),
        parse_bounded_index3(get_stage_argument("strides", stage_index), 1, stage_index == 0 ? 1 : 8, "strides"),
        parse_bounded_integer(get_stage_argument(depth_key, stage_index), 1, 64, depth_key),
        stage_index == stage_count - 1
            ? 0
            : parse_bounded_integer(get_stage_argument("n_conv_per_stage_decoder", stage_count - 2 - stage_index), 1,
                                    64, "n_conv_per_stage_decoder")});
    for (int axis = 0; axis < 3; ++axis) {
      check_plans_condition(
          level.kernel_size[axis] % 2 == 1,
          fmt::format("kernel_sizes must be odd, got {} at stage {}", level.kernel_size[axis], stage_index));
      check_plans_condition(feature_map_shape[axis] % level.stride[axis] == 0,
                            fmt::format("patch_size must be a multiple of the product of the strides: at stage {}, "
                                        "size {} on axis {} is not divisible by stride {}",
                                        stage_index, feature_map_shape[axis], axis, level.stride[axis]));
      feature_map_shape[axis] /= level.stride[axis];
    }
  }
  return architecture;
}

Interpolation parse_interpolation(const Json& configuration_json, const std::string& data_kind,
                                  const std::vector<std::string>& supported_orders) {
  const std::string key = "resampling_fn_" + data_kind;
  check_plans_condition(
      configuration_json.at(key) == "resample_data_or_seg_to_shape",
      fmt::format("{} must be resample_data_or_seg_to_shape, got {}", key, dump_json(configuration_json.at(key))));
  const Json& resampling_kwargs = configuration_json.at(key + "_kwargs");
  find_supported_value_index(dump_json(resampling_kwargs.at("order")), supported_orders, key + "_kwargs.order");
  const int order_z = resampling_kwargs.value("order_z", 0);
  check_plans_condition(order_z == 0, fmt::format("{}_kwargs.order_z must be 0, got {}", key, order_z));
  const Json force_separate_z = resampling_kwargs.value("force_separate_z", Json(false));
  return {resampling_kwargs["order"].get<int>(),
          force_separate_z.is_null() ? std::nullopt : std::optional(force_separate_z.get<bool>())};
}

ChannelNormalization parse_channel_normalization(const Json& document, const Json& configuration_json,
                                                 std::size_t channel_index) {
  using Scheme = ChannelNormalization::Scheme;
  const auto& scheme_names = ChannelNormalization::kSchemeNames;
  ChannelNormalization result{static_cast<Scheme>(find_supported_value_index(
                                  configuration_json.at("normalization_schemes").at(channel_index),
                                  {scheme_names.begin(), scheme_names.end()}, "normalization scheme")),
                              configuration_json.at("use_mask_for_norm").at(channel_index).get<bool>()};
  if (result.scheme != Scheme::Ct) return result;
  const Json& statistics =
      document.at("foreground_intensity_properties_per_channel").at(fmt::format("{}", channel_index));
  result.clip_range = {statistics.at("percentile_00_5").get<float>(), statistics.at("percentile_99_5").get<float>()};
  result.mean = statistics.at("mean");
  result.standard_deviation = statistics.at("std");
  return result;
}

}  // namespace

ChannelNormalization::Scheme ChannelNormalization::get_scheme_for_channel(const std::string& channel_name) {
  const std::array<std::string, 5> channel_names{"zscore", "ct", "nonorm", "rescale_to_0_1", "rgb_to_0_1"};
  return static_cast<Scheme>((std::ranges::find(channel_names, to_lower_case(channel_name)) - channel_names.begin()) %
                             std::ssize(channel_names));
}

std::pair<double, double> ChannelNormalization::compute_center_and_scale(const kernels::Moments& moments) const {
  const std::array<std::pair<double, double>, 5> center_and_scale_by_scheme{
      {{moments.get_mean(), moments.get_stddev()},
       {mean, standard_deviation},
       {0, 1},
       {moments.min, double{moments.max} - moments.min},
       {0, 255}}};
  const auto [center, scale] = center_and_scale_by_scheme.at(static_cast<std::size_t>(scheme));
  return {center, std::max(scale, 1e-8)};
}

Plans Plans::read(const Path& path, const std::string& configuration_name) {
  return with_json_error_context(path, [&] { return from_json(read_json(path), configuration_name); });
}

Plans Plans::from_json(Json document, const std::string& configuration_name) {
  const Json configuration_json = resolve_inheritance(document.at("configurations"), configuration_name);
  check_plans_condition(
      !configuration_json.contains("previous_stage"),
      fmt::format("configuration {} has a previous_stage; cascades are not supported", quote_text(configuration_name)));
  check_plans_condition(
      configuration_json.contains("architecture"),
      fmt::format("configuration {} has no architecture key; regenerate plans that predate nnU-Net 2.3",
                  quote_text(configuration_name)));
  find_supported_value_index(configuration_json.at("preprocessor_name"), {"DefaultPreprocessor"}, "preprocessor_name");
  find_supported_value_index(document.value("label_manager", "LabelManager"), {"LabelManager"}, "label_manager");
  const Index3 patch_size = parse_bounded_index3(configuration_json.at("patch_size"), 1, 4096, "patch_size");
  Plans plans{.resolved_configuration = configuration_json,
              .name = document.at("plans_name"),
              .configuration_name = configuration_name,
              .data_identifier = configuration_json.at("data_identifier"),
              .reader_name = document.at("image_reader_writer"),
              .transpose_forward = parse_bounded_index3(document.at("transpose_forward"), 0, 2, "transpose_forward"),
              .spacing = configuration_json.at("spacing").get<Vector>(),
              .patch_size = {patch_size[0], patch_size[1], patch_size[2]},
              .batch_size = parse_bounded_integer(configuration_json.at("batch_size"), 1, 65536, "batch_size"),
              .batch_dice = configuration_json.at("batch_dice"),
              .image_interpolation = parse_interpolation(configuration_json, "data", {"0", "1", "3"}),
              .label_interpolation = parse_interpolation(configuration_json, "seg", {"0", "1"}),
              .logit_interpolation = parse_interpolation(configuration_json, "probabilities", {"0", "1"})};
  std::ignore = plans.get_reader();  // Rejects an unsupported reader.
  check_plans_condition(
      std::ranges::is_permutation(plans.transpose_forward, Index3{0, 1, 2}),
      fmt::format("transpose_forward must be a permutation of [0, 1, 2], got [{}]", join(plans.transpose_forward)));
  check_plans_condition(
      std::ranges::all_of(plans.spacing,
                          [](double axis_spacing) { return axis_spacing > 0 && std::isfinite(axis_spacing); }),
      fmt::format("spacing must be positive and finite, got [{}]", join(plans.spacing)));
  for (const std::string& path_component : {plans.name, plans.data_identifier, configuration_name})
    check_plans_condition(
        !path_component.empty() && !path_component.starts_with('.') && path_component.find('/') == std::string::npos,
        fmt::format("{} is not a valid directory name: plans_name, data_identifier and the configuration name must be "
                    "non-empty, without '/' or a leading '.'",
                    quote_text(path_component)));
  for (std::size_t channel = 0; channel < configuration_json.at("normalization_schemes").size(); ++channel)
    plans.channel_normalizations.push_back(parse_channel_normalization(document, configuration_json, channel));
  check_volume_size("the patch", patch_size[0], patch_size[1], patch_size[2],
                    static_cast<double>(plans.channel_normalizations.size()));
  plans.architecture = parse_architecture(configuration_json["architecture"], plans.patch_size);
  plans.document = std::move(document);
  return plans;
}

AxisPermutation Plans::compute_axis_permutation(const Grid& grid) const {
  AxisPermutation permutation = get_reader().compute_axis_permutation(grid);
  if (training_orientation && !should_reorient() && grid.space_code != 0)
    permutation = AxisPermutation::to_ras(grid).compose_with(
        AxisPermutation::from_directions(parse_orientation_code(*training_orientation)).compute_inverse());
  return permutation.compose_with({transpose_forward});
}

Json Plans::get_preprocessing_settings() const {
  Json settings{reader_name, transpose_forward, spacing};
  for (const Interpolation& interpolation : {image_interpolation, label_interpolation})
    settings.push_back(
        {interpolation.order, interpolation.force_separate_z ? Json(*interpolation.force_separate_z) : Json()});
  for (const ChannelNormalization& normalization : channel_normalizations)
    settings.push_back({normalization.scheme, normalization.use_mask, normalization.clip_range.low,
                        normalization.clip_range.high, normalization.mean, normalization.standard_deviation});
  return settings;
}

}  // namespace augscope
