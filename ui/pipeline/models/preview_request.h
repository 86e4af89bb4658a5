// All inputs that determine one preview in the explorer.
#pragma once

#include "ui/input/models/preview_input.h"
#include "ui/input/models/preview_options.h"

namespace augscope {

struct PreviewRequest : PreviewOptions {
  std::shared_ptr<const Scan> scan;
  std::shared_ptr<const PatchSource> patch_source;  ///< If set, determines the patch and the normalization.
  std::shared_ptr<const Config> config;
  ConfigText config_text;  ///< The text that `config` was parsed from.
  ScanMetadata metadata;   ///< Changes only together with `scan`.

  [[nodiscard]] Shape get_patch_shape() const {
    return patch_source ? patch_source->plans.patch_size : patch_shape.value_or(scan->image.grid.shape);
  }
  /// Samples the pipeline's parameters. Throws InputError if the config is incompatible with the scan.
  [[nodiscard]] Trace sample_trace() const;
  /// Returns the context message for a GPU out-of-memory error; see Device::with_memory_context.
  [[nodiscard]] std::string describe_memory_remedy() const;
  /// Returns the input of the first transform, on `target_device`.
  [[nodiscard]] Sample make_input(const Device& target_device) const;
};

/// The result of a full pipeline run, without intermediate stages.
struct PipelineResult {
  Trace trace;
  std::vector<ChannelStatusList> statuses;
  Sample sample;  ///< The output sample, on the request's device.

  /// Runs the pipeline. `check_cancelled` is called before each step and may throw to abort.
  [[nodiscard]] static PipelineResult from_request(const PreviewRequest& request,
                                                   const std::function<void()>& check_cancelled);
};

}  // namespace augscope
