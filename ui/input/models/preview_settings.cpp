#include "ui/input/models/preview_settings.h"

namespace augscope {

PreviewSettings::PreviewSettings(PreviewOptions options, const ConfigDocument& document)
    : options_(std::move(options)) {
  connect(&document, &ConfigDocument::config_opened, this, [this] { options_.overrides.clear(); });
  connect(&document, &ConfigDocument::validation_finished, this, [this, &document] {
    if (const std::shared_ptr<const Config>& config = document.get_validation_result().config)
      remove_stale_overrides(*config);
  });
}

void PreviewSettings::remove_stale_overrides(const Config& config) {
  std::erase_if(options_.overrides, [&](const auto& override_entry) {
    return std::ranges::none_of(config.transforms, [&](const ConfiguredTransform& transform) {
      return transform.descriptor->name == override_entry.first;
    });
  });
}

void PreviewSettings::set_seed_and_step(std::uint64_t seed, std::uint64_t step) {
  if (seed == options_.seed && step == options_.step) return;
  options_.seed = seed;
  options_.step = step;
  Q_EMIT seed_or_step_changed();
}

void PreviewSettings::set_batch_size_and_index(int batch_size, int sample_index) {
  if (is_batch_size_locked_) batch_size = options_.batch_size;
  sample_index = std::clamp(sample_index, 0, batch_size - 1);
  if (batch_size == options_.batch_size && sample_index == options_.sample_index) return;
  options_.batch_size = batch_size;
  options_.sample_index = sample_index;
  Q_EMIT batch_changed();
}

void PreviewSettings::reset_batch_size(int batch_size, bool is_locked) {
  options_.batch_size = batch_size;
  options_.sample_index = std::min(options_.sample_index, batch_size - 1);
  is_batch_size_locked_ = is_locked;
}

void PreviewSettings::set_override(const std::string& transform_name, Override override_mode) {
  options_.set_override(transform_name, override_mode);
  Q_EMIT processing_changed();
}

void PreviewSettings::clear_overrides() {
  options_.overrides.clear();
  Q_EMIT processing_changed();
}

void PreviewSettings::set_patch_shape(std::optional<Shape> patch_shape) {
  if (std::exchange(options_.patch_shape, patch_shape) != patch_shape) Q_EMIT processing_changed();
}

void PreviewSettings::set_normalization_mode(NormalizationMode normalization_mode) {
  if (std::exchange(options_.normalization_mode, normalization_mode) != normalization_mode) Q_EMIT processing_changed();
}

void PreviewSettings::set_device(const std::string& device_name) {
  if (std::exchange(options_.device_name, device_name) != device_name) Q_EMIT processing_changed();
}

void PreviewSettings::set_visible_stages(const std::array<std::string, 2>& stage_ids, bool is_subsampled) {
  if (std::exchange(options_.visible_stage_ids, stage_ids) != stage_ids && is_subsampled) Q_EMIT processing_changed();
}

}  // namespace augscope
