#include "ui/pipeline/models/normalization_frequencies.h"

#include "base/progress.h"

namespace augscope {
namespace {

using FrequencyRow = NormalizationFrequencies::Row;

constexpr int kIdleDelayMs = 400;
constexpr double kUpdateIntervalSeconds = 0.25;

std::vector<FrequencyRow> make_frequency_rows(const PreviewRequest& request) {
  const Config& config = *request.config;
  const bool has_forced_scheme = std::ranges::any_of(request.overrides, [&](const auto& override_entry) {
    return override_entry.second == Override::Force &&
           config.transforms[config.get_transform_index(override_entry.first)].is_normalization_scheme();
  });
  std::vector<FrequencyRow> rows;
  double remaining_probability = 1;
  for (int transform_index = 0; transform_index < std::ssize(config.transforms); ++transform_index) {
    if (!config.transforms[transform_index].is_normalization_scheme()) continue;
    const TransformDescriptor& descriptor = *config.transforms[transform_index].descriptor;
    const Override override_mode =
        request.overrides.contains(descriptor.name) ? request.overrides.at(descriptor.name) : Override::None;
    const double probability = override_mode == Override::Force ? 1
                               : override_mode == Override::Skip || has_forced_scheme
                                   ? 0
                                   : config.compute_apply_probability(transform_index);
    rows.push_back({descriptor.title, transform_index, probability});
    remaining_probability -= probability;
  }
  rows.push_back({"None", -1, remaining_probability < 1e-6 ? 0 : remaining_probability});
  return rows;
}

/// Adds the outcome of the draw `request` to `rows`. Reads no voxels if the draw samples no scheme.
void count_draw_outcome(const PreviewRequest& request, std::vector<FrequencyRow>& rows,
                        const std::function<void()>& check_cancelled) {
  const Trace trace = request.sample_trace();
  const auto scheme_step = std::ranges::find_if(trace.steps, [&](const TraceStep& step) {
    return step.is_applied && step.descriptor != nullptr &&
           request.config->transforms[step.transform_index].is_normalization_scheme();
  });
  if (scheme_step != trace.steps.end()) {
    FrequencyRow& row = *std::ranges::find(rows, scheme_step->transform_index, &FrequencyRow::transform_index);
    const std::string skip_reason = describe_skip_reason(
        PipelineResult::from_request(request, check_cancelled).statuses[scheme_step - trace.steps.begin()]);
    if (skip_reason.empty()) {
      ++row.applied_count;
      return;
    }
    ++row.skipped_count;
    row.skip_reason = skip_reason;
  }
  ++rows.back().applied_count;
}

}  // namespace

NormalizationFrequencies::NormalizationFrequencies(const PreviewController& preview_controller,
                                                   JobTracker& job_tracker) {
  idle_timer_.setSingleShot(true);
  idle_timer_.setInterval(kIdleDelayMs);
  const auto pause_counting = [this] {
    idle_timer_.stop();
    worker_.cancel_jobs();
  };
  connect(&idle_timer_, &QTimer::timeout, this, &NormalizationFrequencies::resume_counting);
  connect(&job_tracker, &JobTracker::jobs_cancelled, this, pause_counting);
  connect(&preview_controller, &PreviewController::request_changed, this, pause_counting);
  connect(&preview_controller, &PreviewController::preview_changed, this,
          [this, &preview_controller] { set_request(preview_controller.get_preview()->request); });
  connect(&background_job_tracker_, &JobTracker::job_failed, this, [&job_tracker](const QString& message) {
    Q_EMIT job_tracker.job_failed(tr("Cannot count the normalization outcomes: %1").arg(message));
  });
}

void NormalizationFrequencies::set_request(const PreviewRequest& request) {
  const auto tie_outcome_fields = [](const PreviewRequest& preview_request) {
    return std::tie(preview_request.config, preview_request.overrides, preview_request.scan,
                    preview_request.patch_source, preview_request.patch_shape, preview_request.normalization_mode,
                    preview_request.batch_size);
  };
  if (tie_outcome_fields(request) != tie_outcome_fields(request_)) {
    table_ = {make_frequency_rows(request)};
    Q_EMIT table_changed();
  }
  request_ = request;
  if (!table_.is_complete()) idle_timer_.start();
}

void NormalizationFrequencies::resume_counting() {
  worker_.replace_jobs([this, request = request_, table = table_](const Worker::JobContext& job_context) mutable {
    request.seed = 0;
    for (Stopwatch update_stopwatch; !table.is_complete();) {
      const Stopwatch draw_stopwatch;
      request.step = table.draw_count;
      // The sample index determines whether the loader centers a patch on the foreground.
      request.sample_index = table.draw_count % request.batch_size;
      job_context.throw_if_cancelled();
      count_draw_outcome(request, table.rows, [&] { job_context.throw_if_cancelled(); });
      ++table.draw_count;
      table.elapsed_seconds += draw_stopwatch.get_elapsed_seconds();
      if (!table.is_complete() && update_stopwatch.get_elapsed_seconds() < kUpdateIntervalSeconds) continue;
      update_stopwatch = {};
      job_context.post_result([this, table] {
        table_ = table;
        Q_EMIT table_changed();
      });
    }
  });
}

}  // namespace augscope
