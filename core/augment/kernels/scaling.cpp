#include "kernels/scaling.h"

#include "compute/launch/launchers.h"

namespace augscope::kernels {
namespace {

/// A spread below this fraction of the values' magnitude is a few float32 ulps, and is treated as rounding error.
constexpr double kRoundingTolerance = 4e-7;

AUG_DEVICE inline float apply_scaling(const Scaling& scaling, float value) {
  return (clip(value, scaling.lower_bound, scaling.upper_bound) - scaling.center) / scaling.scale + scaling.offset;
}

/// Marks `scaling` as skipped if the input or the result is non-finite. The map is monotonic, so checking the minimum
/// and maximum suffices.
AUG_DEVICE inline Scaling apply_finite_guard(Scaling scaling, const Moments& moments) {
  const bool is_result_finite = moments.is_finite() && fabsf(apply_scaling(scaling, moments.min)) < kInfinity &&
                                fabsf(apply_scaling(scaling, moments.max)) < kInfinity;
  if (!moments.is_finite() || (!is_result_finite && scaling.skip_reason == SkipReason::None))
    scaling.skip_reason = SkipReason::NotFinite;
  if (scaling.skip_reason != SkipReason::None) scaling.modifies_values = 1;
  return scaling;
}

AUG_DEVICE inline Scaling make_linear_scaling(double center, double scale, double offset) {
  return {.center = static_cast<float>(center),
          .scale = static_cast<float>(scale),
          .offset = static_cast<float>(offset),
          .modifies_values = 1};
}

AUG_DEVICE inline double get_statistic_value(const ComputeRetainStatsScaling::ChannelStatistics& statistics,
                                             ComputeRetainStatsScaling::StatisticKind statistic_kind) {
  using StatisticKind = ComputeRetainStatsScaling::StatisticKind;
  if (statistic_kind == StatisticKind::Mean) return statistics.moments->get_mean();
  if (statistic_kind == StatisticKind::Stddev) return statistics.moments->get_stddev();
  return statistics.percentiles[statistic_kind == StatisticKind::LowPercentile ? 0 : 1];
}

/// Prologue of ApplyScaling: computes `*scaling` from `options`.
struct StoreRestoreScaling {
  RestoreStatsOptions options;
  Scaling* scaling;

  AUG_DEVICE void operator()() const {
    using Mode = RestoreStatsOptions::Mode;
    const Moments* input_moments = options.input_moments;
    const Moments* transformed_moments = options.transformed_moments;
    if (transformed_moments == nullptr) return;
    Scaling result;
    if (options.mode != Mode::None && (options.enable_flag == nullptr || *options.enable_flag != 0)) {
      result = options.mode == Mode::Range
                   ? make_linear_scaling(transformed_moments->min,
                                         (double{transformed_moments->max} - transformed_moments->min + 1e-8) /
                                             (double{input_moments->max} - input_moments->min),
                                         input_moments->min)
                   : make_linear_scaling(transformed_moments->get_mean(),
                                         (transformed_moments->get_stddev(1) + 1e-8) / input_moments->get_stddev(1),
                                         input_moments->get_mean());
      if (transformed_moments->get_stddev() <=
          kRoundingTolerance *
              maximum(transformed_moments->get_max_abs(), options.mix_weight * input_moments->get_max_abs())) {
        result.skip_reason = input_moments->is_constant() ? SkipReason::Constant : SkipReason::FlatOutput;
      }
    }
    result = apply_finite_guard(result, *transformed_moments);
    if (options.has_labels != nullptr && *options.has_labels == 0)
      result = {.skip_reason = SkipReason::NoLabels, .modifies_values = 1};
    *scaling = result;
  }
};

}  // namespace

void ComputeNormalizationScaling::run(LaunchTarget launch_target) const {
  run_once(launch_target, [*this] AUG_DEVICE() {
    const double scale = (double{range_max.get_value()} - range_min.get_value()) / divisor;
    Scaling result =
        make_linear_scaling(center.get_value(), fabs(scale) < 1e-8 ? copysign(1e-8, scale) : scale, offset);
    result.lower_bound = lower_bound.get_value();
    result.upper_bound = upper_bound.get_value();
    if (channel_moments->is_constant()) {
      result.skip_reason = SkipReason::Constant;
    } else if (fabs(scale) < min_scale * subset_moments->get_stddev() ||
               fabs(scale) <= kRoundingTolerance * fabsf(result.center)) {
      result.skip_reason = SkipReason::SmallScale;
    }
    *scaling = apply_finite_guard(result, *channel_moments);
  });
}

void ComputeRetainStatsScaling::run(LaunchTarget launch_target) const {
  run_once(launch_target, [*this] AUG_DEVICE() {
    const auto compute_target_statistic = [this](StatisticKind statistic_kind) {
      const double pivot = statistic_kind == StatisticKind::Stddev ? 0 : reference_statistics.moments->get_mean();
      return pivot + (get_statistic_value(reference_statistics, statistic_kind) - pivot) *
                         statistic_factors[static_cast<int>(statistic_kind)];
    };
    const bool is_stddev = second_statistic == StatisticKind::Stddev;
    const double current_spread = get_statistic_value(current_statistics, second_statistic) -
                                  (is_stddev ? 0 : get_statistic_value(current_statistics, first_statistic));
    const double target_spread =
        compute_target_statistic(second_statistic) - (is_stddev ? 0 : compute_target_statistic(first_statistic));
    Scaling result = make_linear_scaling(get_statistic_value(current_statistics, first_statistic),
                                         current_spread / target_spread, compute_target_statistic(first_statistic));
    if (channel_moments->is_constant()) {
      result.skip_reason = SkipReason::Constant;
    } else if (fabs(current_spread) < 1e-3 * (double{channel_moments->max} - channel_moments->min) ||
               fabs(current_spread) <= kRoundingTolerance * fabsf(result.center)) {
      result.skip_reason = SkipReason::SmallScale;
    }
    *scaling = apply_finite_guard(result, *channel_moments);
  });
}

void ApplyScaling::run(LaunchTarget launch_target) const {
  const StoreRestoreScaling prologue{restore_options, scaling};
  // A skipped scaling applies the identity map to the input, so the loops need no branch.
  if (mask == nullptr) {
    map_elements(
        launch_target, input.shape.get_voxel_count(), output,
        [*this] AUG_DEVICE() {
          const bool is_skipped = scaling->skip_reason != SkipReason::None;
          return [source = is_skipped ? input.data : transformed_values,
                  applied_scaling = is_skipped ? Scaling{.offset = -0.0F} : *scaling](int i) {
            return apply_scaling(applied_scaling, source[i]);
          };
        },
        prologue);
    return;
  }
  map_elements(
      launch_target, input.shape.get_voxel_count(), output,
      [*this] AUG_DEVICE() {
        const float enable_weight = scaling->skip_reason == SkipReason::None ? 1 : 0;
        return [enable_weight, applied_scaling = *scaling, input_data = input.data,
                transformed_data = transformed_values, weights = mask](int i) {
          const float weight = enable_weight * weights[i];
          const float input_value = input_data[i];
          const float blended_value =
              weight * apply_scaling(applied_scaling, transformed_data[i]) + (1 - weight) * input_value;
          return weight > 0 ? blended_value : input_value;
        };
      },
      prologue);
}

}  // namespace augscope::kernels
