#include "ui/pipeline/models/preview_request.h"

#include "base/text.h"
#include "ops/scan_conversion.h"
#include "pipeline/batch.h"

namespace augscope {

Trace PreviewRequest::sample_trace() const {
  const Shape shape = get_patch_shape();
  check_volume_size("the patch", shape.d, shape.h, shape.w, scan->image.channel_count);
  const Pipeline pipeline(config, overrides);
  if (patch_source && metadata.label_scheme) pipeline.check_max_label(metadata.label_scheme->max_label);
  return pipeline.sample_trace(get_sample_key(), shape, scan->image.channel_count, metadata.anatomy);
}

Sample PreviewRequest::make_input(const Device& target_device) const {
  return patch_source ? patch_source->sample_patch(get_sample_key(), batch_size).to_device(target_device)
                      : to_sample(target_device, *scan, normalization_mode);
}

std::string PreviewRequest::describe_memory_remedy() const {
  return fmt::format(
      "while previewing {}. Stop other GPU processes, preview a training patch, or select the CPU device",
      describe_batch(1, scan->image.channel_count, get_patch_shape()));
}

PipelineResult PipelineResult::from_request(const PreviewRequest& request,
                                            const std::function<void()>& check_cancelled) {
  const Device device(request.device_name, request.thread_count);
  const auto run_steps = [&] {
    PipelineResult pipeline_result{request.sample_trace(), {}, request.make_input(device)};
    for (std::size_t step_index = 0; step_index < pipeline_result.trace.steps.size(); ++step_index) {
      check_cancelled();
      pipeline_result.statuses.push_back(
          download_statuses(device, pipeline_result.trace.apply(step_index, device, pipeline_result.sample)));
    }
    return pipeline_result;
  };
  return device.with_memory_context(run_steps, [&] { return request.describe_memory_remedy(); });
}

}  // namespace augscope
