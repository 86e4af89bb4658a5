#include "ui/pipeline/models/stage_image.h"

#include <numbers>

#include "kernels/pointwise.h"
#include "ops/label_counts.h"

namespace augscope {
namespace {

std::shared_ptr<const ChannelSummary> compute_channel_summary(const ChannelBuffer& channel_buffer, int thread_count) {
  constexpr std::ptrdiff_t kMaxSampleCount = 20000;
  const auto summary = std::make_shared<ChannelSummary>();
  Device("cpu", thread_count).run(kernels::Identity{channel_buffer, {.moments = &summary->moments, .skip_nan = true}});
  const std::ptrdiff_t voxel_count = channel_buffer.shape.size();
  std::vector<float>& values = summary->sampled_values;
  // A golden-ratio low-discrepancy sequence covers any volume size evenly and does not alias with the row length.
  double relative_offset = 0;
  for (std::ptrdiff_t i = 0; i < std::min(voxel_count, kMaxSampleCount); ++i) {
    relative_offset += std::numbers::phi - (relative_offset + std::numbers::phi < 2 ? 1 : 2);
    const float value =
        channel_buffer.data()[voxel_count > kMaxSampleCount
                                  ? static_cast<std::ptrdiff_t>(relative_offset * static_cast<double>(voxel_count))
                                  : i];
    if (std::isfinite(value)) values.push_back(value);
  }
  const auto select_by_rank = [&](std::size_t rank) {
    std::ranges::nth_element(values, values.begin() + static_cast<std::ptrdiff_t>(rank));
    return values[rank];
  };
  Range& intensity_window = summary->intensity_window;
  if (!values.empty())
    intensity_window = {select_by_rank(values.size() / 200), select_by_rank(values.size() - 1 - values.size() / 200)};
  if (intensity_window.low == intensity_window.high && summary->moments.is_finite() && !summary->moments.is_constant())
    intensity_window = {summary->moments.min, summary->moments.max};
  if (intensity_window.low == intensity_window.high)
    intensity_window = {intensity_window.low - 1 - std::abs(intensity_window.low),
                        intensity_window.low + 1 + std::abs(intensity_window.low)};
  return summary;
}

template <class T>
Buffer<T> subsample_buffer(int stride, const Buffer<T>& values, Shape input_shape, Shape output_shape) {
  if (!values) return nullptr;
  Buffer<T> output = Device().allocate<T>(output_shape.size());
  T* destination = output.get();
  for (int row_index = 0; row_index < output_shape.d * output_shape.h; ++row_index) {
    const T* source_row = values.get() + input_shape.get_row_offset(row_index / output_shape.h * stride,
                                                                    row_index % output_shape.h * stride);
    for (int x = 0; x < input_shape.w; x += stride) *destination++ = source_row[x];
  }
  return output;
}

}  // namespace

StageImage StageImage::from_sample(const Device& device, const Sample& sample, const Sample& previous_sample,
                                   const StageImage* previous_image) {
  const Shape shape = sample.shape;
  StageImage image{.box = {sample.origin, {shape.d, shape.h, shape.w}},
                   .visible_box = sample.visible_box,
                   .sample = {.shape = shape}};
  for (int axis = 0; image.visible_box && axis < 3; ++axis) image.visible_box->start[axis] += sample.origin[axis];
  const bool can_share_buffers = previous_image != nullptr && previous_image->stride == 1;
  const bool has_same_labels = can_share_buffers && sample.labels.voxels == previous_sample.labels.voxels;
  image.sample.labels = has_same_labels
                            ? previous_image->sample.labels
                            : Labels{device.to_host(sample.labels.voxels, shape.size()), sample.labels.values};
  image.label_voxel_counts = has_same_labels ? previous_image->label_voxel_counts : count_labels(device, sample);
  image.sample.visibility_mask = can_share_buffers && sample.visibility_mask == previous_sample.visibility_mask
                                     ? previous_image->sample.visibility_mask
                                     : device.to_host(sample.visibility_mask, shape.size());
  for (std::size_t channel = 0; channel < sample.channels.size(); ++channel) {
    const bool is_unchanged =
        can_share_buffers && sample.channels[channel].voxels == previous_sample.channels[channel].voxels;
    image.sample.channels.push_back(
        is_unchanged ? previous_image->sample.channels[channel]
                     : ChannelBuffer{shape, device.to_host(sample.channels[channel].voxels, shape.size()), nullptr});
    image.channel_summaries.push_back(
        is_unchanged ? previous_image->channel_summaries[channel]
                     : compute_channel_summary(image.sample.channels[channel], device.get_thread_count()));
  }
  return image;
}

StageImage StageImage::make_subsampled(double max_voxel_count) const {
  const Shape input_shape = sample.shape;
  const auto compute_strided_shape = [input_shape](int stride_factor) {
    return Shape{(input_shape.d - 1) / stride_factor + 1, (input_shape.h - 1) / stride_factor + 1,
                 (input_shape.w - 1) / stride_factor + 1};
  };
  int stride_factor = 1;
  while (static_cast<double>(compute_strided_shape(stride_factor).size()) > max_voxel_count) ++stride_factor;
  StageImage subsampled_image = *this;
  if (stride_factor == 1) return subsampled_image;
  subsampled_image.stride *= stride_factor;
  subsampled_image.sample.shape = compute_strided_shape(stride_factor);
  for (ChannelBuffer& channel : subsampled_image.sample.channels)
    channel = {subsampled_image.sample.shape,
               subsample_buffer(stride_factor, channel.voxels, input_shape, subsampled_image.sample.shape), nullptr};
  subsampled_image.sample.labels.voxels =
      subsample_buffer(stride_factor, sample.labels.voxels, input_shape, subsampled_image.sample.shape);
  subsampled_image.sample.visibility_mask =
      subsample_buffer(stride_factor, sample.visibility_mask, input_shape, subsampled_image.sample.shape);
  return subsampled_image;
}

bool StageImage::is_voxel_visible(const Index3& voxel) const {
  const std::ptrdiff_t voxel_offset = compute_voxel_offset(voxel);
  if (voxel_offset < 0) return false;
  if (sample.visibility_mask) return sample.visibility_mask.get()[voxel_offset] != 0;
  for (int axis = 0; visible_box && axis < 3; ++axis) {
    const int box_offset = voxel[axis] - visible_box->start[axis];
    if (box_offset < 0 || box_offset >= visible_box->size[axis]) return false;
  }
  return true;
}

void StageImage::shift_origin(const Index3& origin) {
  for (int axis = 0; axis < 3; ++axis) {
    box.start[axis] -= origin[axis];
    if (visible_box) visible_box->start[axis] -= origin[axis];
  }
}

Index3 StageImage::find_focus_voxel() const {
  const StageImage subsampled_image = make_subsampled(3e5);
  const Shape shape = subsampled_image.sample.shape;
  std::vector<Vector> foreground_voxels;
  Vector centroid{};
  for (int i = 0; subsampled_image.sample.labels && i < shape.get_voxel_count(); ++i) {
    if (subsampled_image.sample.labels.voxels.get()[i] <= 0) continue;
    const Index3 voxel{i / shape.w / shape.h, i / shape.w % shape.h, i % shape.w};
    centroid = centroid - -1.0 * foreground_voxels.emplace_back(Vector{1.0 * voxel[0], 1.0 * voxel[1], 1.0 * voxel[2]});
  }
  Index3 focus_voxel = box.start;
  if (!foreground_voxels.empty()) {
    centroid = 1 / static_cast<double>(foreground_voxels.size()) * centroid;
    centroid =
        std::ranges::min(foreground_voxels, {}, [&](const Vector& voxel) { return compute_norm(voxel - centroid); });
  }
  for (int axis = 0; axis < 3; ++axis)
    focus_voxel[axis] +=
        foreground_voxels.empty() ? box.size[axis] / 2 : static_cast<int>(centroid[axis]) * subsampled_image.stride;
  return focus_voxel;
}

}  // namespace augscope
