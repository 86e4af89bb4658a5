#include "datasets/planning/planner.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "datasets/percentile.h"
#include "datasets/planning/plans.h"
#include "datasets/raw/raw_dataset.h"
#include "labels/label_scheme.h"

namespace augscope {
namespace {

struct Planner {
  const char* plans_name;
  const char* class_name;
  double max_feature_element_count;  ///< Maximum feature map elements per sample at batch size 2.
  double max_dataset_fraction;       ///< Maximum fraction of the dataset's voxels in one batch.
  bool is_residual;
};

constexpr std::array<Planner, 4> kPlanners{{{"nnUNetPlans", "ExperimentPlanner", 5.6e8, 0.05, false},
                                            {"nnUNetResEncUNetMPlans", "nnUNetPlannerResEncM", 6.8e8, 1, true},
                                            {"nnUNetResEncUNetLPlans", "nnUNetPlannerResEncL", 2.1e9, 1, true},
                                            {"nnUNetResEncUNetXLPlans", "nnUNetPlannerResEncXL", 3.6e9, 1, true}}};

template <class Function>
Vector map_axes(const Function& function) {
  return {function(0), function(1), function(2)};
}

double compute_product(const Vector& sizes) { return sizes[0] * sizes[1] * sizes[2]; }
int find_max_axis(const Vector& spacing) {
  return static_cast<int>(std::ranges::max_element(spacing) - spacing.begin());
}
Index3 round_to_index3(const Vector& sizes) {
  return {static_cast<int>(std::rint(sizes[0])), static_cast<int>(std::rint(sizes[1])),
          static_cast<int>(std::rint(sizes[2]))};
}

Vector compute_axis_percentiles(const std::vector<Vector>& vectors, double percent = 50) {
  return map_axes([&](int axis) {
    std::vector<double> values;
    for (const Vector& axis_values : vectors) values.push_back(axis_values[axis]);
    return compute_percentile(values, percent);
  });
}

int get_feature_count(std::size_t stage_index) { return std::min(32 << std::min<std::size_t>(stage_index, 4), 320); }
int get_block_count(std::size_t stage_index) { return std::array{1, 3, 4, 6}[std::min<std::size_t>(stage_index, 3)]; }

struct Topology {
  std::vector<Index3> kernel_sizes;
  std::vector<Index3> strides{{1, 1, 1}};
  Vector patch_divisor{1, 1, 1};
  Vector patch_size{};

  Topology(const Vector& requested_patch_size, Vector spacing) {
    Index3 kernel_size{1, 1, 1};
    for (Vector feature_map_size = requested_patch_size;;) {
      const double min_spacing =
          std::ranges::min(map_axes([&](int axis) { return feature_map_size[axis] >= 8 ? spacing[axis] : HUGE_VAL; }));
      const Vector stride = map_axes(
          [&](int axis) { return feature_map_size[axis] >= 8 && spacing[axis] / min_spacing < 2 ? 2.0 : 1.0; });
      if (compute_product(stride) == 1 ||
          (compute_product(stride) == 2 && feature_map_size[find_max_axis(stride)] < 12))
        break;
      for (int axis = 0; axis < 3; ++axis)
        kernel_size[axis] = spacing[axis] / std::ranges::min(spacing) < 2 ? 3 : kernel_size[axis];
      kernel_sizes.push_back(kernel_size);
      strides.push_back(round_to_index3(stride));
      for (int axis = 0; axis < 3; ++axis) {
        if (stride[axis] == 2) feature_map_size[axis] = std::ceil(feature_map_size[axis] / 2);
        spacing[axis] *= stride[axis];
        patch_divisor[axis] *= stride[axis];
      }
    }
    kernel_sizes.push_back({3, 3, 3});
    patch_size = map_axes(
        [&](int axis) { return std::ceil(requested_patch_size[axis] / patch_divisor[axis]) * patch_divisor[axis]; });
  }

  [[nodiscard]] double estimate_feature_element_count(bool is_residual, int label_count) const {
    double voxel_count = compute_product(patch_size);
    double element_count = label_count * voxel_count;
    for (std::size_t stage_index = 0; stage_index < strides.size(); ++stage_index) {
      voxel_count /= strides[stage_index][0] * strides[stage_index][1] * strides[stage_index][2];
      const int decoder_map_count = stage_index + 1 == strides.size() ? 0 : is_residual ? 2 : 3;
      element_count += get_feature_count(stage_index) * voxel_count *
                       (decoder_map_count + (is_residual ? 2 * get_block_count(stage_index) + 1 : 2));
    }
    return element_count;
  }
};

Topology fit_topology(const Planner& planner, const Vector& spacing, const Vector& median_shape, int label_count) {
  const double scale_factor =
      std::pow(256.0 * 256 * 256 / compute_product(map_axes([&](int axis) { return 1 / spacing[axis]; })), 1.0 / 3);
  Topology topology(
      map_axes([&](int axis) { return std::min(std::rint(1 / spacing[axis] * scale_factor), median_shape[axis]); }),
      spacing);
  while (topology.estimate_feature_element_count(planner.is_residual, label_count) >
         planner.max_feature_element_count) {
    int reduced_axis = 0;
    for (int other_axis = 1; other_axis < 3; ++other_axis) {
      if (topology.patch_size[other_axis] / median_shape[other_axis] >=
          topology.patch_size[reduced_axis] / median_shape[reduced_axis])
        reduced_axis = other_axis;
    }
    Vector patch_size = topology.patch_size;
    patch_size[reduced_axis] -= topology.patch_divisor[reduced_axis];
    patch_size[reduced_axis] =
        topology.patch_size[reduced_axis] - Topology(patch_size, spacing).patch_divisor[reduced_axis];
    if (patch_size[reduced_axis] < 1)
      throw InputError(fmt::format("the scans are too small along axis {} for a 3D patch: the median shape is {}",
                                   reduced_axis, format_dimensions(median_shape)));
    topology = {patch_size, spacing};
  }
  return topology;
}

/// Returns true if `median_shape` is large enough for nnU-Net to plan a 3d_lowres configuration, which is its condition
/// for enabling batch Dice.
bool should_use_batch_dice(const Planner& planner, const Vector& spacing, const Vector& median_shape, int label_count) {
  Vector lowres_spacing = spacing;
  Vector lowres_shape = median_shape;
  for (Vector rounded_shape = median_shape;
       compute_product(fit_topology(planner, lowres_spacing, rounded_shape, label_count).patch_size) /
           compute_product(lowres_shape) <
       0.25;) {
    const double max_spacing = std::ranges::max(lowres_spacing);
    const bool is_anisotropic = max_spacing / std::ranges::min(lowres_spacing) > 2;
    for (double& axis_spacing : lowres_spacing)
      axis_spacing *= !is_anisotropic || max_spacing / axis_spacing > 2 ? 1.03 : 1;
    lowres_shape = map_axes([&](int axis) { return spacing[axis] / lowres_spacing[axis] * median_shape[axis]; });
    rounded_shape = map_axes([&](int axis) { return std::max(1.0, std::rint(lowres_shape[axis])); });
  }
  return compute_product(median_shape) / compute_product(lowres_shape) >= 2;
}

Vector compute_target_spacing(const std::vector<Vector>& spacings, const std::vector<Vector>& shapes) {
  Vector target_spacing = compute_axis_percentiles(spacings);
  const Vector median_shape = compute_axis_percentiles(shapes);
  const int coarsest_axis = find_max_axis(target_spacing);
  const double in_plane_spacing =
      std::max(target_spacing[(coarsest_axis + 1) % 3], target_spacing[(coarsest_axis + 2) % 3]);
  if (target_spacing[coarsest_axis] > 3 * in_plane_spacing &&
      3 * median_shape[coarsest_axis] <
          std::min(median_shape[(coarsest_axis + 1) % 3], median_shape[(coarsest_axis + 2) % 3])) {
    const double spacing_percentile_10 = compute_axis_percentiles(spacings, 10)[coarsest_axis];
    target_spacing[coarsest_axis] =
        spacing_percentile_10 < in_plane_spacing ? in_plane_spacing + 1e-5 : spacing_percentile_10;
  }
  return target_spacing;
}

Json make_architecture_json(const Topology& topology, bool is_residual) {
  const std::size_t stage_count = topology.strides.size();
  std::vector<int> feature_counts;
  std::vector<int> encoder_depths;
  for (std::size_t stage_index = 0; stage_index < stage_count; ++stage_index) {
    feature_counts.push_back(get_feature_count(stage_index));
    encoder_depths.push_back(is_residual ? get_block_count(stage_index) : 2);
  }
  return {{"network_class_name", fmt::format("dynamic_network_architectures.architectures.unet.{}",
                                             is_residual ? "ResidualEncoderUNet" : "PlainConvUNet")},
          {"arch_kwargs",
           {{"n_stages", stage_count},
            {"features_per_stage", feature_counts},
            {"conv_op", "torch.nn.modules.conv.Conv3d"},
            {"kernel_sizes", topology.kernel_sizes},
            {"strides", topology.strides},
            {is_residual ? "n_blocks_per_stage" : "n_conv_per_stage", encoder_depths},
            {"n_conv_per_stage_decoder", std::vector<int>(stage_count - 1, is_residual ? 1 : 2)},
            {"conv_bias", true},
            {"norm_op", "torch.nn.modules.instancenorm.InstanceNorm3d"},
            {"norm_op_kwargs", {{"eps", 1e-5}, {"affine", true}}},
            {"dropout_op", nullptr},
            {"dropout_op_kwargs", nullptr},
            {"nonlin", "torch.nn.LeakyReLU"},
            {"nonlin_kwargs", {{"inplace", true}}}}},
          {"_kw_requires_import", {"conv_op", "norm_op", "dropout_op", "nonlin"}}};
}

Json make_plans_configuration(const Planner& planner, const Json& dataset_json, const Json& fingerprint,
                              const Vector& spacing, const Vector& median_shape) {
  const int label_count = LabelScheme::from_json(dataset_json).label_entry_count;
  const Topology topology = fit_topology(planner, spacing, median_shape, label_count);
  if (topology.strides.size() < 2)
    throw InputError(
        fmt::format("the scans are too small for a U-Net: the median shape is {}", format_dimensions(median_shape)));
  const double memory_batch_limit =
      std::rint(planner.max_feature_element_count /
                topology.estimate_feature_element_count(planner.is_residual, label_count) * 2);
  const double coverage_batch_limit =
      std::rint(compute_product(median_shape) * static_cast<double>(fingerprint.at("spacings").size()) *
                planner.max_dataset_fraction / compute_product(topology.patch_size));
  Json configuration{
      {"data_identifier", "nnUNetPlans_3d_fullres"},
      {"preprocessor_name", "DefaultPreprocessor"},
      {"batch_size", static_cast<int>(std::max(2.0, std::min(memory_batch_limit, coverage_batch_limit)))},
      {"patch_size", round_to_index3(topology.patch_size)},
      {"median_image_size_in_voxels", median_shape},
      {"spacing", spacing}};
  for (const std::string& channel_name : parse_channel_names(dataset_json)) {
    const ChannelNormalization::Scheme scheme = ChannelNormalization::get_scheme_for_channel(channel_name);
    configuration["normalization_schemes"].push_back(
        ChannelNormalization::kSchemeNames.at(static_cast<std::size_t>(scheme)));
    configuration["use_mask_for_norm"].push_back(scheme == ChannelNormalization::Scheme::ZScore &&
                                                 fingerprint.at("median_relative_size_after_cropping") < 0.75);
  }
  for (const std::string data_kind : {"data", "seg", "probabilities"}) {
    configuration["resampling_fn_" + data_kind] = "resample_data_or_seg_to_shape";
    configuration["resampling_fn_" + data_kind + "_kwargs"] = {{"is_seg", data_kind == "seg"},
                                                               {"order", data_kind == "data" ? 3 : 1},
                                                               {"order_z", 0},
                                                               {"force_separate_z", nullptr}};
  }
  configuration["architecture"] = make_architecture_json(topology, planner.is_residual);
  configuration["batch_dice"] = should_use_batch_dice(planner, spacing, median_shape, label_count);
  return configuration;
}

}  // namespace

std::vector<std::string> list_planner_names() {
  std::vector<std::string> plans_names;
  for (const Planner& planner : kPlanners) plans_names.emplace_back(planner.plans_name);
  return plans_names;
}

Json make_plans(const std::string& plans_name, const std::string& dataset_name, const Json& dataset_json,
                const Json& fingerprint, const std::string& reader_name) {
  const auto* planner = std::ranges::find(kPlanners, plans_name, &Planner::plans_name);
  if (planner == kPlanners.end())
    throw InputError(fmt::format("the plans {} do not exist and cannot be generated; expected one of {}",
                                 quote_text(plans_name), join(list_planner_names())));
  const auto spacings = fingerprint.at("spacings").get<std::vector<Vector>>();
  const auto shapes = fingerprint.at("shapes_after_crop").get<std::vector<Vector>>();
  const Vector target_spacing = compute_target_spacing(spacings, shapes);
  std::vector<Vector> resampled_shapes;
  for (std::size_t i = 0; i < shapes.size(); ++i)
    resampled_shapes.push_back(
        map_axes([&](int axis) { return std::rint(spacings[i][axis] / target_spacing[axis] * shapes[i][axis]); }));

  const int coarsest_axis = find_max_axis(target_spacing);
  const AxisPermutation forward_permutation{{coarsest_axis, coarsest_axis == 0 ? 1 : 0, coarsest_axis == 2 ? 1 : 2}};
  const auto transpose_vector = [&](const Vector& values) {
    return map_axes([&](int axis) { return values[forward_permutation.source_axes[axis]]; });
  };
  return {
      {"dataset_name", dataset_name},
      {"plans_name", plans_name},
      {"original_median_spacing_after_transp", transpose_vector(compute_axis_percentiles(spacings))},
      {"original_median_shape_after_transp", round_to_index3(transpose_vector(compute_axis_percentiles(shapes)))},
      {"image_reader_writer", reader_name},
      {"transpose_forward", forward_permutation.source_axes},
      {"transpose_backward", forward_permutation.compute_inverse().source_axes},
      {"configurations",
       {{Plans::kDefaultConfigurationName,
         make_plans_configuration(*planner, dataset_json, fingerprint, transpose_vector(target_spacing),
                                  transpose_vector(compute_axis_percentiles(resampled_shapes)))}}},
      {"experiment_planner_used", planner->class_name},
      {"label_manager", "LabelManager"},
      {"foreground_intensity_properties_per_channel", fingerprint.at("foreground_intensity_properties_per_channel")}};
}

}  // namespace augscope
