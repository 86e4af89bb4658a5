// The stages of a pipeline and their order, before any random sampling.
#pragma once

#include "pipeline/settings.h"

namespace augscope {

struct Stage {
  enum class Kind : std::uint8_t {
    Single,
    Bucket,
    CropOrPad,  ///< Crops or pads the sample to the patch shape if the shapes differ.
    Snapshot,
    Restore,
  };
  Kind kind = Kind::Single;
  std::vector<int> transform_indices;  ///< Indices into Config::transforms.
  std::string bucket_name;             ///< "ta", "ge" or "norm" for Kind::Bucket; otherwise empty.
  float probability = 1;
  bool random_order = false;
  bool select_one = false;
};

struct PipelineLayout {
  std::vector<Stage> stages;
  std::size_t gpu_begin_index = 0;   ///< The index of the first stage of the GPU section.
  std::size_t shared_end_index = 0;  ///< The stages before this index produce the shared geometric output.

  /// Builds the layout of `transforms`, which must be ordered like Config::transforms, with the CPU section first.
  [[nodiscard]] static PipelineLayout from_transforms(const std::vector<ConfiguredTransform>& transforms,
                                                      const PipelineSettings& settings);

  /// Returns the stage that contains `transform_index`.
  [[nodiscard]] const Stage& find_stage(int transform_index) const;
  /// Returns a human-readable listing with one line per stage.
  [[nodiscard]] std::string describe_stages(const std::vector<ConfiguredTransform>& transforms) const;
};

}  // namespace augscope
