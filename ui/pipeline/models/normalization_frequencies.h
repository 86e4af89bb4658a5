// How often each normalization scheme takes effect on the previewed scan.
#pragma once

#include <QTimer>

#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

/// Runs the pipeline on the previewed scan for many draws and counts the outcomes, because a guard's decision depends
/// on the voxels that reach it. Counting runs on a worker thread, pauses while previews are requested, and does not
/// mark the explorer as busy.
class NormalizationFrequencies : public QObject {
  Q_OBJECT

 public:
  /// Counting ends after kMaxDrawCount draws, or after kTimeLimitSeconds once it has kMinDrawCount draws.
  static constexpr int kMinDrawCount = 20;
  static constexpr int kMaxDrawCount = 1000;
  static constexpr double kTimeLimitSeconds = 5;

  struct Row {
    std::string title;
    int transform_index = -1;  ///< The index into Config::transforms, or -1 for the outcome without a normalization.
    double probability = 0;    ///< The probability of being sampled, from the config and the overrides.
    int applied_count = 0;
    int skipped_count = 0;    ///< The number of draws that sampled the scheme and in which its guard skipped it.
    std::string skip_reason;  ///< The reason of the last skip.
  };
  struct Table {
    /// One row per scheme of the config, followed by the row of the draws that were not normalized.
    std::vector<Row> rows;
    int draw_count = 0;
    double elapsed_seconds = 0;

    [[nodiscard]] bool is_complete() const {
      return draw_count >= kMaxDrawCount || (draw_count >= kMinDrawCount && elapsed_seconds >= kTimeLimitSeconds);
    }
  };

  /// Errors are reported through `job_tracker`.
  NormalizationFrequencies(const PreviewController& preview_controller, JobTracker& job_tracker);

  [[nodiscard]] const Table& get_table() const { return table_; }
  [[nodiscard]] bool is_counting() const { return idle_timer_.isActive() || background_job_tracker_.is_busy(); }

 Q_SIGNALS:
  void table_changed();

 private:
  void set_request(const PreviewRequest& request);
  void resume_counting();

  PreviewRequest request_;
  Table table_;
  QTimer idle_timer_;
  JobTracker background_job_tracker_;
  Worker worker_{background_job_tracker_};
};

}  // namespace augscope
