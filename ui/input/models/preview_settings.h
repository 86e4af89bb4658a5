// The current PreviewOptions, as an observable model.
#pragma once

#include "ui/editor/models/config_document.h"
#include "ui/input/models/preview_options.h"

namespace augscope {

/// Each setter emits at most one signal, so that one user action causes one preview request.
class PreviewSettings : public QObject {
  Q_OBJECT

 public:
  /// Updates the overrides when `document` changes, without emitting a signal: opening a config clears all overrides,
  /// and validation removes the overrides of transforms that are not in the config.
  PreviewSettings(PreviewOptions options, const ConfigDocument& document);

  [[nodiscard]] const PreviewOptions& get_options() const { return options_; }

  void set_seed_and_step(std::uint64_t seed, std::uint64_t step);
  void set_seed(std::uint64_t seed) { set_seed_and_step(seed, options_.step); }
  /// Clamps `sample_index` to [0, batch_size - 1]. Ignores `batch_size` while the batch size is locked.
  void set_batch_size_and_index(int batch_size, int sample_index);
  void set_sample_index(int sample_index) { set_batch_size_and_index(options_.batch_size, sample_index); }
  /// Sets the batch size for a newly loaded input and clamps the sample index. Emits no signal, because
  /// InputModel::source_changed follows.
  void reset_batch_size(int batch_size, bool is_locked);

  void set_override(const std::string& transform_name, Override override_mode);
  void clear_overrides();
  void set_patch_shape(std::optional<Shape> patch_shape);
  void set_normalization_mode(NormalizationMode normalization_mode);
  void set_device(const std::string& device_name);
  /// Sets the IDs of the visible stages. Emits processing_changed() only if `is_subsampled` is true, because subsampled
  /// stages must be recomputed at full resolution.
  void set_visible_stages(const std::array<std::string, 2>& stage_ids, bool is_subsampled);

 Q_SIGNALS:
  void seed_or_step_changed();
  /// Emitted when the batch size or the sample index changes.
  void batch_changed();
  /// Emitted when the overrides, the patch shape, the normalization, the device or the visible stages change.
  void processing_changed();

 private:
  void remove_stale_overrides(const Config& config);

  PreviewOptions options_;
  bool is_batch_size_locked_ = false;
};

}  // namespace augscope
