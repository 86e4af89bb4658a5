// The six normalization transforms. Each defines clip bounds, a center and a scale; all share the voxel selection, the
// skip conditions and the region masking.
#include "kernels/pointwise.h"
#include "ops/statistics.h"
#include "transforms/intensity_wrapper.h"
#include "transforms/registry.h"

namespace augscope {
namespace {

using kernels::DeviceScalar;
using StatisticKind = DeviceScalar::Kind;
using NormalizationPlan = kernels::ComputeNormalizationScaling;

/// Computes statistics of the selected voxels, and owns the device buffers of the statistics until the
/// ComputeNormalizationScaling kernel has been launched.
class StatisticsCollector {
 public:
  StatisticsCollector(const Device& device, ChannelBuffer selected_voxels)
      : device_(device), selected_voxels_(std::move(selected_voxels)) {}

  [[nodiscard]] DeviceScalar operator()(StatisticKind kind) const { return {kind, selected_voxels_.moments.get()}; }

  const float* compute_selected_quantiles(const std::vector<double>& quantile_levels) {
    return retain_buffer(compute_quantiles(device_, selected_voxels_, quantile_levels));
  }

  /// Returns the quantile at `quantile_level` of the absolute deviations from `pivot`.
  DeviceScalar compute_distance_quantile(DeviceScalar pivot, double quantile_level) {
    const ChannelBuffer distances = ChannelBuffer::allocate(device_, selected_voxels_.shape);
    device_.run(kernels::AbsoluteDifference{selected_voxels_, distances.as_output(), pivot});
    return retain_buffer(compute_quantiles(device_, distances, {quantile_level}));
  }

  const kernels::Moments* compute_clipped_moments(DeviceScalar lower_bound, DeviceScalar upper_bound) {
    kernels::Moments* moments = retain_buffer(device_.allocate<kernels::Moments>(1));
    device_.run(kernels::LinearMap{.input = selected_voxels_,
                                   .output = {.moments = moments, .skip_nan = true},
                                   .lower_bound = lower_bound,
                                   .upper_bound = upper_bound});
    return moments;
  }

 private:
  template <class T>
  T* retain_buffer(const Buffer<T>& buffer) {
    retained_buffers_.push_back(buffer);
    return buffer.get();
  }

  const Device& device_;
  ChannelBuffer selected_voxels_;
  std::vector<Buffer<void>> retained_buffers_;
};

using NormalizationPlanner = std::function<NormalizationPlan(StatisticsCollector&)>;
using QuantileLevels = std::vector<double>;

NormalizationPlanner make_z_score_planner(Params& /*params*/) {
  return [](StatisticsCollector& statistics_collector) {
    return NormalizationPlan{statistics_collector(StatisticKind::Mean), statistics_collector(StatisticKind::Stddev)};
  };
}

NormalizationPlanner make_min_max_planner(Params& params) {
  const Range output_range = params.read_range(
      "out_range", types::make_interval(types::make_number()).with_order(ValueType::Order::StrictlyAscending), {0, 1},
      "The output intensity range.");
  const Json clip_levels_json =
      params.read_value("clip_percentiles", types::make_interval(types::make_fraction()) | types::make_null(), nullptr,
                        "The lower and upper quantiles to clip to before scaling, as fractions in [0, 1].");
  return [=](StatisticsCollector& statistics_collector) {
    if (clip_levels_json.is_null())
      return NormalizationPlan{statistics_collector(StatisticKind::Min), statistics_collector(StatisticKind::Max),
                               statistics_collector(StatisticKind::Min), output_range.high - output_range.low,
                               output_range.low};
    const float* clip_bounds = statistics_collector.compute_selected_quantiles(clip_levels_json.get<QuantileLevels>());
    return NormalizationPlan{clip_bounds,      clip_bounds + 1, clip_bounds,    output_range.high - output_range.low,
                             output_range.low, clip_bounds,     clip_bounds + 1};
  };
}

NormalizationPlanner make_percentile_planner(Params& params) {
  const auto quantile_levels =
      params.read_as<QuantileLevels>("percentiles", types::make_interval(types::make_fraction()), {0.005, 0.995},
                                     "The lower and upper quantiles to clip to, as fractions in [0, 1].");
  const Json clip_range_json =
      params.read_value("clip_range", types::make_interval(types::make_number()) | types::make_null(), nullptr,
                        "Fixed lower and upper clipping intensities. Overrides percentiles.");
  const Json mean_json = params.read_value("mean", types::make_number() | types::make_null(), nullptr,
                                           "A fixed value to subtract instead of the mean of the clipped voxels.");
  const Json stddev_json =
      params.read_value("std", types::make_number() | types::make_null(), nullptr,
                        "A fixed divisor instead of the standard deviation of the clipped voxels.");
  return [=](StatisticsCollector& statistics_collector) {
    NormalizationPlan plan;
    const float* clip_bounds =
        clip_range_json.is_null() ? statistics_collector.compute_selected_quantiles(quantile_levels) : nullptr;
    plan.lower_bound = clip_bounds != nullptr ? DeviceScalar(clip_bounds) : clip_range_json[0].get<double>();
    plan.upper_bound = clip_bounds != nullptr ? DeviceScalar(clip_bounds + 1) : clip_range_json[1].get<double>();
    const kernels::Moments* clipped_moments =
        mean_json.is_null() || stddev_json.is_null()
            ? statistics_collector.compute_clipped_moments(plan.lower_bound, plan.upper_bound)
            : nullptr;
    plan.center = mean_json.is_null() ? DeviceScalar(StatisticKind::Mean, clipped_moments) : mean_json.get<double>();
    plan.range_max =
        stddev_json.is_null() ? DeviceScalar(StatisticKind::Stddev, clipped_moments) : stddev_json.get<double>();
    return plan;
  };
}

NormalizationPlanner make_robust_z_score_planner(Params& params) {
  const auto spread_levels =
      params.read_as<QuantileLevels>("percentiles", types::make_interval(types::make_fraction()), {0.25, 0.75},
                                     "The two quantiles that define the iqr spread, as fractions in [0, 1].");
  const bool use_mad = params.read_choice<bool>(
      "spread", {"iqr", "mad"},
      "The spread estimator. iqr: the range between the two percentiles. mad: the median absolute deviation.");
  const bool unit_variance =
      params.read_bool("unit_variance", true, "Scale the spread so that normally distributed data has unit variance.");
  return [=](StatisticsCollector& statistics_collector) {
    const float* quantile_values = statistics_collector.compute_selected_quantiles(
        use_mad ? QuantileLevels{0.5} : QuantileLevels{0.5, spread_levels[0], spread_levels[1]});
    if (use_mad)
      return NormalizationPlan{quantile_values,
                               statistics_collector.compute_distance_quantile(quantile_values, 0.5),
                               {},
                               unit_variance ? 0.67449F : 1};
    return NormalizationPlan{quantile_values, quantile_values + 2, quantile_values + 1, unit_variance ? 1.34898F : 1};
  };
}

NormalizationPlanner make_max_scale_planner(Params& params) {
  const bool use_abs = params.read_bool("use_abs", true, "Compute the maximum or quantile from absolute values.");
  const Json percentile_json = params.read_value("percentile", types::make_fraction() | types::make_null(), nullptr,
                                                 "A quantile to use instead of the maximum, as a fraction in [0, 1].");
  return [=](StatisticsCollector& statistics_collector) {
    if (percentile_json.is_null())
      return NormalizationPlan{{}, statistics_collector(use_abs ? StatisticKind::MaxAbs : StatisticKind::Max)};
    const auto quantile_level = percentile_json.get<double>();
    return NormalizationPlan{{},
                             use_abs ? statistics_collector.compute_distance_quantile({}, quantile_level)
                                     : statistics_collector.compute_selected_quantiles({quantile_level})};
  };
}

NormalizationPlanner make_mean_scale_planner(Params& /*params*/) {
  return [](StatisticsCollector& statistics_collector) {
    return NormalizationPlan{{}, statistics_collector(StatisticKind::Mean)};
  };
}

void apply_normalization_plan(ApplyContext& context, const ChannelWrapper& wrapper, const NormalizationPlanner& planner,
                              VoxelSelection selection, float min_scale) {
  const ChannelBuffer input = context.get_input_channel(wrapper.channel_index);
  const ChannelBuffer selected_voxels = selection.select_voxels(context.device, input, context.sample.labels, input);
  const auto scaling = context.device.allocate<kernels::Scaling>(1);
  StatisticsCollector statistics_collector(context.device, selected_voxels);
  NormalizationPlan plan = planner(statistics_collector);
  plan.min_scale = min_scale;
  plan.channel_moments = input.moments.get();
  plan.subset_moments = selected_voxels.moments.get();
  plan.scaling = scaling.get();
  context.run_kernel(plan);
  wrapper.commit_output(context, input, scaling, context.acquire_output_channel(wrapper.channel_index));
}

Transform make_normalization_transform(const IntensityWrapper& wrapper, const NormalizationPlanner& planner,
                                       VoxelSelection selection, float min_scale) {
  const auto sample_parameters = [=](const SamplingContext& sampling_context) {
    const std::vector<ChannelWrapper> wrappers = wrapper.sample_parameters(sampling_context);
    Json channels_json = Json::array();
    for (const ChannelWrapper& channel_wrapper : wrappers) channels_json.push_back(channel_wrapper.to_json());
    return SampledTransform{{{"channels", channels_json}}, [=](ApplyContext& context) {
                              for (const ChannelWrapper& channel_wrapper : wrappers)
                                apply_normalization_plan(context, channel_wrapper, planner, selection, min_scale);
                            }};
  };
  return {sample_parameters, wrapper.get_channel_indices()};
}

TransformDescriptor make_gpu_normalization_descriptor(const std::string& name_prefix, std::string operation_name,
                                                      std::string title, std::string summary,
                                                      NormalizationPlanner (*make_planner)(Params&),
                                                      const char* default_stats_from = "all") {
  const auto create_transform = [=](Params& params) {
    const NormalizationPlanner planner = make_planner(params);
    const VoxelSelection selection = VoxelSelection::from_params(params, default_stats_from, types::make_number(0));
    const float min_scale =
        params.read_float("min_scale", types::make_number(0), 1e-3,
                          "Skip the normalization if the scale is below min_scale times the standard deviation.");
    return make_normalization_transform(IntensityWrapper(params, {.has_mix_in_out = false}), planner, selection,
                                        min_scale);
  };
  return {name_prefix + "NormalizationGPU",
          Section::Gpu,
          Group::Norm,
          std::move(operation_name),
          std::move(title),
          std::move(summary),
          create_transform,
          {.has_same_on_batch = false}};
}

Transform make_cpu_z_score_transform(Params& params) {
  const NormalizationPlanner planner = [](StatisticsCollector& statistics_collector) {
    return NormalizationPlan{statistics_collector(StatisticKind::Mean),
                             statistics_collector(StatisticKind::SampleStddev)};
  };
  return make_normalization_transform(
      IntensityWrapper(params, {.channel_selection = IntensityWrapperOptions::ChannelSelection::FirstOnly,
                                .has_region_keys = false}),
      planner, {}, 0);
}

}  // namespace

TransformDescriptorList make_normalization_descriptors() {
  const std::string z_score_summary = "Subtracts the mean and divides by the standard deviation.";
  return {
      make_gpu_normalization_descriptor("Zscore", "zscore", "Z-score", z_score_summary, make_z_score_planner),
      make_gpu_normalization_descriptor("MinMax", "min_max", "Min-max",
                                        "Linearly maps the intensity range to out_range.", make_min_max_planner),
      make_gpu_normalization_descriptor(
          "Percentile", "percentile", "Percentile",
          "Clips to two quantiles and then applies z-score normalization, as nnU-Net does for CT.",
          make_percentile_planner),
      make_gpu_normalization_descriptor(
          "RobustZscore", "robust_zscore", "Robust z-score",
          "Subtracts the median and divides by a spread estimate that is robust to outliers.",
          make_robust_z_score_planner),
      make_gpu_normalization_descriptor("MaxScale", "max_scale", "Max scale", "Divides by the maximum value.",
                                        make_max_scale_planner),
      make_gpu_normalization_descriptor("MeanScale", "mean_scale", "Mean scale",
                                        "Divides by the mean. Skipped if the mean is near zero.",
                                        make_mean_scale_planner, "nonzero"),
      {"ZscoreNormalization", Section::Cpu, Group::Norm, "zscore", "Z-score", z_score_summary,
       make_cpu_z_score_transform},
  };
}

}  // namespace augscope
