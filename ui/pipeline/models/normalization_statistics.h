// The normalization that was applied to each sample of the previewed batch.
#pragma once

#include "ui/pipeline/models/preview_controller.h"

namespace augscope {

/// The result of normalization for one sample.
struct NormalizationReport {
  std::string title = "None";
  std::string detail_text;  ///< Center, scale and clip range, or why no normalization was applied.
  std::optional<kernels::Scaling> scaling;
  std::string transform_name;  ///< The selected transform's name, even if a guard skipped it.

  [[nodiscard]] static NormalizationReport from_trace(const Config& config, const Trace& trace,
                                                      const std::vector<ChannelStatusList>& statuses, const Grid& grid,
                                                      int channel_index = 0);
};

/// Recomputes the sample reports on a worker thread when the preview changes, and emits
/// statistics_changed().
class NormalizationStatistics : public QObject {
  Q_OBJECT

 public:
  NormalizationStatistics(const PreviewController& preview_controller, const InputModel& input_model,
                          JobTracker& job_tracker, QObject* parent = nullptr);

  /// Returns one report per sample of the batch; a report is nullopt until it has been computed.
  [[nodiscard]] const std::vector<std::optional<NormalizationReport>>& get_sample_reports() const {
    return sample_reports_;
  }

 Q_SIGNALS:
  void statistics_changed();

 private:
  void update_sample_reports(const Preview& preview);

  const InputModel& input_model_;
  std::vector<std::optional<NormalizationReport>> sample_reports_;
  Worker sample_worker_;
};

}  // namespace augscope
