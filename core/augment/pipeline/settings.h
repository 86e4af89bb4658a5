// The `pipeline` and `loss` sections of a config.
#pragma once

#include "transforms/retain_stats.h"

namespace augscope {

struct PipelineSettings {
  enum class Mode : std::uint8_t { Sequential, RandomOrder, RandomOrderTa };
  struct Bucket {
    float probability = 1;
    bool random_order = true;
  };

  Mode mode = Mode::Sequential;
  bool use_config_order = false;
  bool same_on_batch = true;
  std::vector<Group> shuffled_groups;
  Bucket ta_bucket;
  Bucket ge_bucket;
  float norm_probability = 1;
  std::optional<RetainStats> retain_stats;
  std::optional<LabelPairs> label_pairs;  ///< If set, replaces the label pairs of every sample's Anatomy.

  /// Reads the `pipeline` section. `normalization_count` is the number of normalizations in the GPU section;
  /// norm_probability has no effect if `normalization_count` is less than 2.
  [[nodiscard]] static PipelineSettings from_params(Params& params, int normalization_count);
};

struct ConsistencySettings {
  bool enabled = false;
  float weight = 0.5;
  bool detach_reference = true;
  bool mask_occluded = true;

  /// Reads the settings from `params`, which is the `loss` section.
  [[nodiscard]] static ConsistencySettings from_params(Params& params);
};

}  // namespace augscope
