// Writes stages of a preview to image files on a worker thread. Exports are not cancellable.
#pragma once

#include "ui/common/models/worker.h"
#include "ui/pipeline/models/preview.h"

namespace augscope {

class StageExporter {
 public:
  explicit StageExporter(JobTracker& job_tracker) : worker_(job_tracker, false) {}
  /// Completes the queued exports.
  ~StageExporter() { worker_.wait_for_jobs(); }

  /// Writes stage `stage_id` of `preview` to `path`, and its labels to a sibling file with the suffix "_labels", in the
  /// axis order of a raw scan's file. Writes nothing if that sibling file exists. Reports errors through
  /// JobTracker::job_failed.
  void export_stage(const std::shared_ptr<const Preview>& preview, const std::string& stage_id, const Path& path);

 private:
  Worker worker_;
};

}  // namespace augscope
