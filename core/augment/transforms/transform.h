// The transform interface. A TransformDescriptor parses a config block into a Transform. The Transform samples all
// random parameters for one sample on the host. Applying the resulting SampledTransform is deterministic.
#pragma once

#include <functional>

#include "config/params.h"
#include "kernels/scaling.h"
#include "ops/random.h"
#include "ops/sample.h"
#include "transforms/anatomy_params.h"

namespace augscope {

enum class Section : std::uint8_t { Cpu, Gpu };
enum class Group : std::uint8_t { Geo, Occ, Ta, Ge, Norm };

[[nodiscard]] std::string_view get_section_name(Section section);
[[nodiscard]] std::string_view get_group_name(Group group);

/// The RNG streams of one transform for one sample, and the data dimensions available during sampling.
struct SamplingContext {
  Random sample_rng;           ///< The RNG stream specific to this sample and transform.
  Random batch_rng;            ///< The RNG stream shared by all samples of the batch.
  Random cross_transform_rng;  ///< The RNG stream specific to this sample and shared by all transforms.
  bool same_on_batch;          ///< If true, parameters are sampled once per batch.
  Shape patch_shape;           ///< The output shape of the CPU section.
  int channel_count;
  const Anatomy& anatomy;  ///< The sample's anatomy, with the label pairs that a left-right flip exchanges.

  /// Returns the RNG for parameters that are shared across the batch when `same_on_batch` is set.
  [[nodiscard]] Random make_value_rng() const {
    return (same_on_batch ? batch_rng : sample_rng).derive_stream("values");
  }
};

/// The data-dependent scaling and skip reason of one channel, stored in device memory until download_statuses() copies
/// them to the host.
struct DeviceChannelStatus {
  int channel_index;
  Buffer<kernels::Scaling> scaling;
};

/// The device and sample that a SampledTransform is applied to, and the resulting channel statuses.
struct ApplyContext {
  const Device& device;
  Sample& sample;
  std::vector<DeviceChannelStatus> channel_statuses;

  template <class Kernel>
  void run_kernel(const Kernel& kernel) const {
    device.run(kernel);
  }
  /// Returns the buffer of channel `channel_index`, computing the moments if they are not cached.
  [[nodiscard]] ChannelBuffer get_input_channel(int channel_index) const {
    return sample.channels.at(channel_index).ensure_moments(device);
  }
  [[nodiscard]] ChannelBuffer allocate_channel() const {
    return ChannelBuffer::allocate_with_moments(device, sample.shape);
  }
  /// Returns an uninitialized buffer with storage for moments, for the output voxels of channel `channel_index`.
  [[nodiscard]] ChannelBuffer acquire_output_channel(int channel_index) const {
    return {sample.shape, sample.acquire_output_buffer(device, channel_index, sample.shape),
            device.allocate<kernels::Moments>(1)};
  }
  /// Records that the transform was skipped because the sample has no labels.
  void record_missing_labels() {
    channel_statuses.push_back({0, device.upload<kernels::Scaling>({{.skip_reason = kernels::SkipReason::NoLabels}})});
  }
};

/// The sampled parameters of a transform for one sample, and the deterministic function that applies them.
struct SampledTransform {
  Json parameters;  ///< The sampled parameters, recorded in the trace.
  std::function<void(ApplyContext&)> apply;
  bool is_center_crop = false;    ///< True if `apply` only crops the central patch.
  bool exchanges_labels = false;  ///< True if `apply` exchanges the label pairs of SamplingContext::anatomy.
};

/// A parameter sampler, with static properties of the transform for config validation and warnings.
struct Transform {
  std::function<SampledTransform(const SamplingContext&)> sample_parameters;
  /// The indices of the modified channels; nullopt denotes all channels.
  std::optional<std::vector<int>> modified_channels;
  std::string channels_config_key = "apply_to_channel";
  std::optional<int> max_label;           ///< The maximum supported label; voxels with a higher label are unchanged.
  bool second_channel_is_labels = false;  ///< If true, channel 1 of a two-channel image is a label map.
  std::vector<FlipAxis> flip_axes;        ///< The axes that may be flipped.
  Space space = Space::Voxel;             ///< The space in which the transform rotates.
  /// Returns the array axes about which the transform may rotate a patch in Space::Voxel. May be null.
  std::function<std::vector<int>(Shape patch_shape)> get_rotation_axes;
};

/// Specifies which probability-related config keys a transform declares, and their defaults.
struct ProbabilityOptions {
  double default_probability = 1;
  bool default_keepdim = true;
  bool has_same_on_batch = true;          ///< If true, the transform declares the config key same_on_batch.
  bool is_always_per_sample = false;      ///< If true, the transform ignores pipeline.same_on_batch.
  bool is_always_applied = false;         ///< If true, the transform does not declare the config key p.
  bool is_excluded_from_buckets = false;  ///< If true, the transform is neither assigned to a bucket nor shuffled.
};

/// The registry record of a transform: its name, classification and factory.
struct TransformDescriptor {
  std::string name;
  Section section;
  Group group;
  std::string operation_name;  ///< The identifier shared by the CPU and GPU variants of a transform.
  std::string title;           ///< Short display name.
  std::string summary;
  std::function<Transform(Params&)> create_transform;
  ProbabilityOptions probability_options;
};

using TransformDescriptorList = std::vector<TransformDescriptor>;

/// A transform configured by one config block.
struct ConfiguredTransform {
  const TransformDescriptor* descriptor = nullptr;
  float p = 1;
  float p_batch = 1;
  bool same_on_batch = false;
  Transform transform;

  /// Returns whether the transform is a GPU-section normalization. At most one such normalization is applied per
  /// sample.
  [[nodiscard]] bool is_normalization_scheme() const {
    return descriptor->section == Section::Gpu && descriptor->group == Group::Norm;
  }
  /// Parses the probability keys from `params`, then the transform-specific keys.
  [[nodiscard]] static ConfiguredTransform from_params(const TransformDescriptor& descriptor, Params& params);
};

}  // namespace augscope
