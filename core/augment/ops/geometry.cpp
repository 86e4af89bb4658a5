#include "ops/geometry.h"

#include <algorithm>

#include "ops/visible_region.h"

namespace augscope {
namespace {

/// Modifies `labels.voxels` in place, so no other sample may share that buffer.
void exchange_labels(const Device& device, Labels& labels, Shape shape, const LabelPairs& label_pairs) {
  std::vector<Label> table;
  for (const auto& [first_label, second_label] : label_pairs) {
    if (!std::ranges::binary_search(labels.values, first_label) &&
        !std::ranges::binary_search(labels.values, second_label))
      continue;
    while (std::ssize(table) <= std::max(first_label, second_label)) table.push_back(static_cast<Label>(table.size()));
    std::swap(table[first_label], table[second_label]);
    labels.add_value(first_label);
    labels.add_value(second_label);
  }
  if (table.empty()) return;
  device.run(kernels::RemapLabels{labels.voxels.get(), shape.get_voxel_count(), device.upload(table).get(),
                                  static_cast<int>(table.size())});
}

}  // namespace

void copy_box(const Device& device, Sample& sample, Shape output_shape, const AxisCopies& axis_mappings,
              Padding image_padding, Padding label_padding) {
  for (std::size_t channel_index = 0; ChannelBuffer& channel : sample.channels)
    channel = {output_shape,
               copy_box(device, channel.data(), sample.shape, output_shape, axis_mappings, image_padding,
                        sample.acquire_output_buffer(device, channel_index++, output_shape)),
               nullptr};
  if (sample.labels) {
    sample.labels.voxels =
        copy_box<Label>(device, sample.labels.voxels.get(), sample.shape, output_shape, axis_mappings, label_padding,
                        sample.acquire_label_buffer(device, output_shape));
    sample.labels.add_value(static_cast<int>(label_padding.fill_value.constant_value));
  }
  copy_visible_region(device, sample, output_shape, axis_mappings);
  sample.shape = output_shape;
  sample.partition_cache.clear();
}

void flip_sample(const Device& device, Sample& sample, const std::vector<int>& flip_axes,
                 const LabelPairs& exchanged_pairs) {
  if (flip_axes.empty()) return;
  AxisCopies axis_mappings;
  for (const int axis : flip_axes) axis_mappings.at(axis) = {sample.shape[axis] - 1, true};
  copy_box(device, sample, sample.shape, axis_mappings, {});
  if (sample.labels) exchange_labels(device, sample.labels, sample.shape, exchanged_pairs);
}

void crop_or_pad(const Device& device, Sample& sample, const Index3& start_index, Shape output_shape,
                 Padding image_padding, Padding label_padding) {
  if (output_shape == sample.shape && start_index == Index3{}) return;
  copy_box(device, sample, output_shape, {{{start_index[0]}, {start_index[1]}, {start_index[2]}}}, image_padding,
           label_padding);
  for (int axis = 0; axis < 3; ++axis) sample.origin[axis] += start_index[axis];
}

void center_crop_or_pad(const Device& device, Sample& sample, Shape output_shape) {
  const Shape input_shape = sample.shape;
  crop_or_pad(device, sample,
              {input_shape.d / 2 - output_shape.d / 2, input_shape.h / 2 - output_shape.h / 2,
               input_shape.w / 2 - output_shape.w / 2},
              output_shape);
}

void zero_outside_mask(const Device& device, Sample& sample) {
  const Label* labels = sample.labels.voxels.get();
  const auto make_masked_copy = [&]<class T>(const Buffer<T>& source) {
    Buffer<T> destination = device.allocate<T>(sample.shape.size());
    device.run(kernels::ZeroOutsideMask<T>{source.get(), labels, sample.shape.get_voxel_count(), destination.get()});
    return destination;
  };
  for (const int channel_index : *sample.masked_channels)
    sample.channels[channel_index].voxels = make_masked_copy(sample.channels[channel_index].voxels);
  sample.labels.voxels = make_masked_copy(sample.labels.voxels);
  std::erase(sample.labels.values, -1);
  sample.masked_channels.reset();
}

Vector compute_center(Shape shape) { return {(shape.d - 1) / 2.0, (shape.h - 1) / 2.0, (shape.w - 1) / 2.0}; }

ChannelBuffer Warp::resample_image(const Device& device, const ChannelBuffer& input,
                                   kernels::BoundaryCondition boundary, bool use_nearest) const {
  ChannelBuffer output = ChannelBuffer::allocate(device, output_shape);
  device.run(kernels::WarpImage{input.data(), output.as_output(), make_sampling_transform(input.shape), boundary,
                                use_nearest});
  return output;
}

Buffer<Label> Warp::resample_labels(const Device& device, const Label* label_map, Shape input_shape,
                                    kernels::BoundaryCondition boundary,
                                    kernels::WarpLabels::Interpolation interpolation, int default_label) const {
  Buffer<Label> output = device.allocate<Label>(output_shape.size());
  device.run(kernels::WarpLabels{label_map, output.get(), make_sampling_transform(input_shape), boundary, interpolation,
                                 static_cast<Label>(default_label)});
  return output;
}

kernels::SamplingTransform Warp::make_sampling_transform(Shape input_shape) const {
  kernels::SamplingTransform sampling_transform{input_shape, output_shape};
  for (int axis = 0; axis < 3; ++axis) {
    for (int j = 0; j < 4; ++j)
      sampling_transform.matrix[axis][j] =
          is_single_slice(input_shape, axis) ? 0.0F : static_cast<float>(output_to_input.rows[axis][j]);
    if (!displacement_fields.empty()) sampling_transform.displacement[axis] = displacement_fields[axis].data();
  }
  return sampling_transform;
}

}  // namespace augscope
