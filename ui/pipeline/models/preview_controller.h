// Observes the inputs of a preview and recomputes it on a worker thread. A new request cancels the previous one.
#pragma once

#include "ui/editor/models/config_document.h"
#include "ui/input/models/input_model.h"
#include "ui/input/models/preview_settings.h"
#include "ui/pipeline/models/preview.h"

namespace augscope {

class PreviewController : public QObject {
  Q_OBJECT

 public:
  /// `config` is used until `document` has a valid config, and may be null.
  PreviewController(std::shared_ptr<const Config> config, const ConfigDocument& document,
                    const PreviewSettings& settings, const InputModel& input_model, JobTracker& job_tracker);

  /// Returns the document's last valid config, or null.
  [[nodiscard]] const std::shared_ptr<const Config>& get_config() const { return config_; }
  /// Suspends previews until the document's next successful validation.
  void discard_config() { config_.reset(); }
  /// Builds a request from the current settings, input and config. The request's scan and config may be null.
  [[nodiscard]] PreviewRequest make_request() const;
  /// Returns the most recently completed preview, or null.
  [[nodiscard]] const std::shared_ptr<const Preview>& get_preview() const { return preview_; }

 Q_SIGNALS:
  /// Emitted once for each change of the inputs, before the preview is computed.
  void request_changed();
  void preview_changed();

 private:
  void schedule_preview();

  const PreviewSettings& settings_;
  const InputModel& input_model_;
  std::shared_ptr<const Config> config_;
  ConfigText config_text_;
  std::shared_ptr<const Preview> preview_;
  PreviewEngine engine_;  ///< Accessed only from the `worker_` thread.
  Worker worker_;
};

}  // namespace augscope
