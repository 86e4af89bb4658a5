#pragma once

#include "ops/scan_conversion.h"
#include "pipeline/pipeline.h"

namespace augscope {

/// The parameters of a preview other than its scan and its config.
struct PreviewOptions {
  Overrides overrides;
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  int batch_size = 1;
  int sample_index = 0;
  std::optional<Shape> patch_shape;
  NormalizationMode normalization_mode = NormalizationMode::ZScore;
  std::string device_name = "auto";
  int thread_count = 0;
  std::array<std::string, 2> visible_stage_ids;  ///< IDs of stages A and B, which are never subsampled.

  [[nodiscard]] SampleKey get_sample_key() const { return {seed, step, sample_index}; }
  /// Sets the override of `transform_name` to `override_mode`. Forcing a normalization clears any other forced
  /// normalization.
  void set_override(const std::string& transform_name, Override override_mode);
};

}  // namespace augscope
