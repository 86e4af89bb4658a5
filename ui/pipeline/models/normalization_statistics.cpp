#include "ui/pipeline/models/normalization_statistics.h"

#include "base/text.h"
#include "ui/pipeline/models/captions.h"

namespace augscope {

NormalizationReport NormalizationReport::from_trace(const Config& config, const Trace& trace,
                                                    const std::vector<ChannelStatusList>& statuses, const Grid& grid,
                                                    int channel_index) {
  const std::optional<std::size_t> applied_index = trace.find_normalization_step(statuses);
  const std::optional<std::size_t> selected_index = applied_index ? applied_index : trace.find_normalization_step();
  if (!selected_index)
    return {.detail_text = std::ranges::any_of(config.transforms, &ConfiguredTransform::is_normalization_scheme)
                               ? "no normalization was sampled"
                               : "the config has no normalization"};
  const TraceStep& step = trace.steps[*selected_index];
  ChannelStatusList channel_statuses = statuses[*selected_index];
  if (std::ranges::count(channel_statuses, channel_index, &ChannelStatus::channel_index) > 0)
    std::erase_if(channel_statuses, [=](const ChannelStatus& status) { return status.channel_index != channel_index; });
  const std::string caption = format_step_caption(step, channel_statuses, grid);
  if (!applied_index)
    return {.detail_text = fmt::format("{} was sampled but {}", get_step_title(step), caption),
            .transform_name = step.get_name()};
  const bool has_scaling = channel_statuses.size() == 1 && channel_statuses[0].channel_index == channel_index &&
                           describe_skip_reason(channel_statuses).empty();
  return {get_step_title(step), caption, has_scaling ? std::optional(channel_statuses[0].scaling) : std::nullopt,
          step.get_name()};
}

NormalizationStatistics::NormalizationStatistics(const PreviewController& preview_controller,
                                                 const InputModel& input_model, JobTracker& job_tracker,
                                                 QObject* parent)
    : QObject(parent), input_model_(input_model), sample_worker_(job_tracker) {
  connect(&preview_controller, &PreviewController::request_changed, this, [this] { sample_worker_.cancel_jobs(); });
  connect(&preview_controller, &PreviewController::preview_changed, this,
          [this, &preview_controller] { update_sample_reports(*preview_controller.get_preview()); });
}

void NormalizationStatistics::update_sample_reports(const Preview& preview) {
  const PreviewRequest& preview_request = preview.request;
  sample_reports_.assign(preview_request.batch_size, std::nullopt);
  sample_reports_[preview_request.sample_index] =
      NormalizationReport::from_trace(*preview_request.config, preview.trace, preview.statuses, preview.grid);
  Q_EMIT statistics_changed();
  if (preview_request.batch_size == 1) return;
  sample_worker_.replace_jobs(
      [this, preview_request, replay = input_model_.get_source().replay](const Worker::JobContext& job_context) {
        for (PreviewRequest sample_request = preview_request;
             const int sample_index : std::views::iota(0, preview_request.batch_size)) {
          if (sample_index == preview_request.sample_index) continue;
          sample_request.sample_index = sample_index;
          PipelineResult pipeline_result{sample_request.sample_trace()};
          if (pipeline_result.trace.find_normalization_step()) {
            if (replay) sample_request.patch_source = replay->load_input(sample_index).patch_source;
            pipeline_result = PipelineResult::from_request(sample_request, [&] { job_context.throw_if_cancelled(); });
          }
          job_context.post_result(
              [this, sample_index,
               report = NormalizationReport::from_trace(*sample_request.config, pipeline_result.trace,
                                                        pipeline_result.statuses, sample_request.scan->image.grid)] {
                sample_reports_.at(sample_index) = report;
                Q_EMIT statistics_changed();
              });
        }
      });
}

}  // namespace augscope
