#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

PreviewController::PreviewController(std::shared_ptr<const Config> config, const ConfigDocument& document,
                                     const PreviewSettings& settings, const InputModel& input_model,
                                     JobTracker& job_tracker)
    : settings_(settings), input_model_(input_model), config_(std::move(config)), worker_(job_tracker) {
  connect(&document, &ConfigDocument::validation_finished, this, [this, &document] {
    if (!document.get_validation_result().config) return;
    config_ = document.get_validation_result().config;
    config_text_ = document.make_snapshot();
    schedule_preview();
  });
  connect(&input_model, &InputModel::source_changed, this, &PreviewController::schedule_preview);
  connect(&settings, &PreviewSettings::processing_changed, this, &PreviewController::schedule_preview);
  // If the step or the sample index selects the case, `input_model` loads that case and then emits source_changed().
  connect(&settings, &PreviewSettings::seed_or_step_changed, this, [this] {
    if (!input_model_.get_source().depends_on_step()) schedule_preview();
  });
  connect(&settings, &PreviewSettings::batch_changed, this, [this] {
    if (!input_model_.get_source().depends_on_sample_index()) schedule_preview();
  });
  schedule_preview();
}

PreviewRequest PreviewController::make_request() const {
  const PreviewInput& preview_input = input_model_.get_preview_input();
  return {settings_.get_options(), preview_input.scan, preview_input.patch_source, config_, config_text_,
          preview_input.metadata};
}

void PreviewController::schedule_preview() {
  Q_EMIT request_changed();
  if (!input_model_.get_preview_input().scan || !config_) return;
  worker_.replace_jobs([this, request = make_request()](const Worker::JobContext& job_context) {
    job_context.post_result(
        [this, preview = engine_.compute_preview(request, [&] { job_context.throw_if_cancelled(); })] {
          preview_ = preview;
          Q_EMIT preview_changed();
        });
  });
}

}  // namespace augscope
