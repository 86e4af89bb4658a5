// The sampled transforms and parameters of one sample, in execution order. Applying a trace is deterministic.
#pragma once

#include "base/sample_key.h"
#include "transforms/transform.h"

namespace augscope {

struct TraceStep {
  enum class Role : std::uint8_t { Transform, CropOrPad, Snapshot, Restore };
  Role role = Role::Transform;
  int transform_index = -1;  ///< The index into Config::transforms, or -1 if `role` is not Role::Transform.
  /// The transform's descriptor, or null if `role` is not Role::Transform.
  const TransformDescriptor* descriptor = nullptr;
  bool is_applied = false;
  SampledTransform sampled_transform;

  [[nodiscard]] std::string get_name() const;
};

/// The result of one step for one channel: the measured scaling, or the reason the step was skipped.
struct ChannelStatus {
  int channel_index;
  kernels::Scaling scaling;
};

using ChannelStatusList = std::vector<ChannelStatus>;

/// Copies `device_statuses` to the host. Synchronizes the device.
[[nodiscard]] ChannelStatusList download_statuses(const Device& device,
                                                  const std::vector<DeviceChannelStatus>& device_statuses);
/// Returns the skip reason if the step was skipped for all channels, or an empty string if the step modified at least
/// one channel.
[[nodiscard]] std::string describe_skip_reason(const ChannelStatusList& statuses);

/// Returns `anatomy` in the format of the `anatomy` field of trace.json.
[[nodiscard]] Json anatomy_to_json(const Anatomy& anatomy);
/// Parses the output of anatomy_to_json(). Throws InputError or Json::exception if `json` is invalid.
[[nodiscard]] Anatomy parse_anatomy(const Json& json);

struct Trace {
  static constexpr int kFormatVersion = 2;

  SampleKey sample_key;
  std::string config_hash;
  Anatomy anatomy;  ///< The anatomy that the steps were sampled for, with Pipeline::get_label_pairs().
  std::vector<TraceStep> steps;
  std::size_t gpu_begin_index = 0;   ///< The index of the first step of the GPU section.
  std::size_t shared_end_index = 0;  ///< The steps before this index produce the shared geometric output.

  /// Runs step `step_index` on `sample` if the step's `is_applied` is true. Never modifies the sample's existing voxel
  /// buffers.
  std::vector<DeviceChannelStatus> apply(std::size_t step_index, const Device& device, Sample& sample) const;
  /// Applies the steps in [begin_index, end_index) to `sample`.
  void apply(std::size_t begin_index, std::size_t end_index, const Device& device, Sample& sample) const;

  /// Returns the label pairs that are exchanged after the steps in [0, end_index). Two left-right flips cancel.
  [[nodiscard]] LabelPairs find_exchanged_pairs(std::size_t end_index) const;
  /// Returns the index of the last applied normalization step. If `statuses` is non-empty, it has one list per step,
  /// and steps that were skipped for all channels are excluded.
  [[nodiscard]] std::optional<std::size_t> find_normalization_step(
      const std::vector<ChannelStatusList>& statuses = {}) const;
  /// Returns the trace in the format of trace.json. If `statuses` is empty, the result contains only the sampled
  /// parameters.
  [[nodiscard]] Json to_json(const std::vector<ChannelStatusList>& statuses = {}) const;
};

}  // namespace augscope
