#include "ui/viewer/models/stage_exporter.h"

#include "base/error.h"
#include "base/text.h"
#include "datasets/sampling/patch_sampler.h"
#include "io/file_formats.h"
#include "io/scan_io.h"
#include "ops/scan_conversion.h"

namespace augscope {
namespace {

void write_stage(const Preview& preview, const std::string& stage_id, const Path& path) {
  const auto stage = std::ranges::find(preview.stages, stage_id, &StageImage::id);
  if (stage == preview.stages.end())
    throw InputError(fmt::format("cannot export stage {}: the current preview has no such stage", stage_id));
  if (stage->stride > 1)
    throw InputError(
        fmt::format("stage {} is subsampled: select it as A or B and wait for the preview, then export it", stage_id));
  std::error_code ignored_error;
  if (equivalent(path, preview.request.scan->image.name, ignored_error))
    throw InputError(fmt::format("cannot overwrite the open scan {}: choose another file name", path.string()));
  Sample sample = stage->sample;
  sample.origin = stage->box.start;
  const ScanMetadata& metadata = preview.request.metadata;
  Scan scan = to_scan(Device(), sample, preview.grid);
  if (preview.request.patch_source) {
    scan = restore_ignore_label(std::move(scan),
                                metadata.label_scheme ? metadata.label_scheme->ignore_label : std::nullopt);
  } else if (metadata.stored_grid) {
    scan = restore_axis_order(std::move(scan), *metadata.stored_grid);
  }
  const int thread_count = Device("cpu", preview.request.thread_count).get_thread_count();
  const Path labels_path = get_scan_stem(path.string()) + "_labels" + get_scan_extension(path.string());
  // A new image beside the label map of an earlier export would form a mismatched pair.
  if (exists(labels_path))
    throw InputError(fmt::format("cannot export to {}: {} already exists. Remove it or choose another file name",
                                 path.string(), labels_path.string()));
  write_image(path, scan.image, thread_count);
  if (scan.labels) write_labels(labels_path, scan, thread_count);
}

}  // namespace

void StageExporter::export_stage(const std::shared_ptr<const Preview>& preview, const std::string& stage_id,
                                 const Path& path) {
  worker_.enqueue_job([=](const Worker::JobContext& /*job_context*/) { write_stage(*preview, stage_id, path); });
}

}  // namespace augscope
