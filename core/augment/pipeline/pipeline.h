// Samples a Trace from a config and a SampleKey. Sampling runs on the host and never reads voxel data.
#pragma once

#include "pipeline/config.h"
#include "pipeline/trace.h"

namespace augscope {

enum class Override : std::uint8_t { None, Skip, Force };

/// Maps a transform name to its Override.
using Overrides = std::map<std::string, Override>;

class Pipeline {
 public:
  /// Throws InputError if `overrides` names a transform that is not in `config`, or forces more than one normalization.
  explicit Pipeline(std::shared_ptr<const Config> config, const Overrides& overrides = {});

  [[nodiscard]] const Config& get_config() const { return *config_; }

  /// Samples the transforms and parameters for one sample. `patch_shape` is the output shape of the CPU section. Throws
  /// InputError if a transform references a channel index >= `channel_count`. Pass Sample::anatomy as `anatomy`.
  [[nodiscard]] Trace sample_trace(SampleKey sample_key, Shape patch_shape, int channel_count,
                                   const Anatomy& anatomy = {}) const;

  /// Returns the pairs that a left-right flip exchanges: pipeline.label_pairs if it is set, and otherwise those of
  /// `anatomy`.
  [[nodiscard]] LabelPairs get_label_pairs(const Anatomy& anatomy) const {
    return config_->pipeline.label_pairs.value_or(anatomy.label_pairs);
  }
  /// Returns whether the transform can be applied, and can then flip the left-right axis of `anatomy`.
  [[nodiscard]] bool can_flip_left_right(int transform_index, const Anatomy& anatomy) const;
  /// Throws InputError if pipeline.label_pairs contains a label above `max_label`, the dataset's largest class.
  void check_max_label(int max_label) const;

  /// Returns warnings about settings that are valid but probably unintended for data with `channel_count` and `labels`.
  [[nodiscard]] std::vector<std::string> collect_warnings(int channel_count, const Labels& labels) const;
  [[nodiscard]] bool can_apply(int transform_index) const;

 private:
  class TraceSampler;

  void check_channels(int channel_count) const;

  std::shared_ptr<const Config> config_;
  std::vector<Override> overrides_;  ///< The override of each transform, in the order of Config::transforms.
};

}  // namespace augscope
