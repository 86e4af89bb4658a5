// The state of one sample in a pipeline. Copies are shallow, and later transforms do not modify a copy's voxels.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "image/anatomy.h"
#include "ops/partition.h"

namespace augscope {

/// A partition whose first `background_region_count` regions cover the background and whose other regions cover the
/// labeled voxels.
struct RegionPartition {
  Partition regions;
  int background_region_count = 1;
  /// Each voxel's connected component, numbered from 1; 0 in the background. Null unless seg_unit is "component".
  Buffer<int> component_ids;
  Buffer<int> component_count;  ///< One element; null if `component_ids` is null.
};

/// The statistics of one channel that pipeline.retain_stats saves for restoring later.
struct StatisticsSnapshot {
  ChannelBuffer reference_channel;  ///< The channel's saved voxels; set only for VoxelSelection::Source::Nonzero.
  Buffer<kernels::Moments> moments;
  Buffer<float> percentiles;
};

/// Caller-provided buffers for a sample's result. A step that writes into them avoids a final copy.
struct OutputBuffers {
  Shape shape;
  std::vector<Buffer<float>> channels;
  Buffer<Label> labels;
};

struct Sample {
  Shape shape;
  std::vector<ChannelBuffer> channels;
  Labels labels;
  Index3 origin{};  ///< The input-grid index of voxel 0, after cropping and padding.
  Anatomy anatomy;  ///< The value to pass to Pipeline::sample_trace() for this sample.
  /// The region that an occlusion left visible, or a box that contains it if `visibility_mask` is set. It moves with
  /// the voxels, and is empty once all of them have left the sample.
  std::optional<Box> visible_box;
  /// 1 for each visible voxel and 0 elsewhere. Null unless a warp has followed the occlusion.
  Buffer<Label> visibility_mask;
  /// The indices of the channels that are zeroed outside the scan at the end of the CPU section. Set only for a
  /// training patch, in which label -1 marks the voxels outside the scan until then.
  std::optional<std::vector<int>> masked_channels;
  std::map<int, StatisticsSnapshot> snapshots;
  /// Cached partitions, keyed by (foreground mode, background class count). Must be cleared when the labels change.
  std::map<std::pair<int, int>, RegionPartition> partition_cache;

  OutputBuffers output_buffers;  ///< Preallocated result buffers; each is acquired at most once.

  /// Returns uninitialized memory for a channel's new voxels: the buffer in `output_buffers` if it is available and has
  /// `output_shape`, and otherwise a new allocation. acquire_label_buffer() is the equivalent for labels.
  [[nodiscard]] Buffer<float> acquire_output_buffer(const Device& device, std::size_t channel_index,
                                                    Shape output_shape) {
    const bool is_preallocated = output_shape == output_buffers.shape &&
                                 channel_index < output_buffers.channels.size() &&
                                 output_buffers.channels[channel_index];
    return is_preallocated ? std::exchange(output_buffers.channels[channel_index], nullptr)
                           : device.allocate<float>(output_shape.size());
  }
  [[nodiscard]] Buffer<Label> acquire_label_buffer(const Device& device, Shape output_shape) {
    const bool is_preallocated = output_shape == output_buffers.shape && output_buffers.labels;
    return is_preallocated ? std::exchange(output_buffers.labels, nullptr)
                           : device.allocate<Label>(output_shape.size());
  }

  /// Returns this host sample with its buffers accessible to `device`. See Device::from_host().
  [[nodiscard]] Sample to_device(const Device& device) const {
    Sample copy = *this;
    for (ChannelBuffer& channel : copy.channels)
      channel = {shape, device.from_host(channel.voxels, shape.size()), nullptr};
    copy.labels.voxels = device.from_host(labels.voxels, shape.size());
    copy.visibility_mask = device.from_host(visibility_mask, shape.size());
    return copy;
  }

  /// Discards the cached moments and partitions.
  void invalidate_caches() {
    for (ChannelBuffer& channel : channels) channel.moments = nullptr;
    partition_cache.clear();
  }
};

}  // namespace augscope
