#include "pipeline/batch.h"

#include <exception>

#include "base/text.h"
#include "kernels/copy.h"

namespace augscope {
namespace {

/// Above this voxel count, one sample's kernels saturate all threads, and sequential processing has better cache
/// locality.
constexpr std::ptrdiff_t kMaxSmallSampleVoxels = 1 << 20;

template <class T>
Buffer<T> slice_buffer(const Buffer<T>& buffer, std::ptrdiff_t volume_index, Shape shape) {
  return buffer ? Buffer<T>(buffer, buffer.get() + volume_index * shape.size()) : nullptr;
}

template <class T>
void copy_volume(const Device& device, const Buffer<T>& source, const Buffer<T>& destination, Shape shape) {
  // The CPU kernel is fastest with a small number of long rows, whereas the GPU kernel assigns only one warp to each
  // row.
  const Shape copy_shape = device.is_cuda() ? shape : Shape{1, shape.d, shape.h * shape.w};
  if (source != destination) device.run(kernels::CopyBox<T>{source.get(), copy_shape, destination.get(), copy_shape});
}

void copy_sample(const Device& device, const Sample& sample, const Sample& output_sample) {
  for (std::size_t channel_index = 0; channel_index < sample.channels.size(); ++channel_index)
    copy_volume(device, sample.channels[channel_index].voxels, output_sample.channels[channel_index].voxels,
                sample.shape);
  if (sample.labels) copy_volume(device, sample.labels.voxels, output_sample.labels.voxels, sample.shape);
}

/// Applies the steps of `trace` in `stage_range` to `sample`. To avoid a copy, the last applied transform writes into
/// `output_sample.channels`, and the first transform that resamples labels writes into `output_sample.labels`.
void apply_trace_to_output(const Sample& output_sample, const Trace& trace, StageRange stage_range,
                           const Device& device, Sample& sample) {
  const std::size_t begin_index = stage_range.include_cpu_section       ? 0
                                  : stage_range.include_shared_geometry ? trace.gpu_begin_index
                                                                        : trace.shared_end_index;
  const std::size_t end_index = stage_range.include_gpu_remainder     ? trace.steps.size()
                                : stage_range.include_shared_geometry ? trace.shared_end_index
                                                                      : trace.gpu_begin_index;
  std::size_t last_applied_index = begin_index;
  for (std::size_t step_index = begin_index; step_index < end_index; ++step_index) {
    if (trace.steps[step_index].is_applied && trace.steps[step_index].role != TraceStep::Role::CropOrPad)
      last_applied_index = step_index;
  }
  sample.output_buffers = {output_sample.shape, {}, output_sample.labels.voxels};
  trace.apply(begin_index, last_applied_index, device, sample);
  for (const ChannelBuffer& channel : output_sample.channels) sample.output_buffers.channels.push_back(channel.voxels);
  trace.apply(last_applied_index, end_index, device, sample);
}

Batch allocate_batch_like(const Device& device, const Sample& sample, int batch_size) {
  const auto channel_count = static_cast<int>(sample.channels.size());
  return {batch_size,
          channel_count,
          sample.shape,
          device.allocate<float>(sample.shape.size() * batch_size * channel_count),
          {sample.labels ? device.allocate<Label>(sample.shape.size() * batch_size) : nullptr, {}}};
}

Batch transform_batch(const Pipeline& pipeline, const Device& device, const Batch& input, SampleKey first_key,
                      StageRange stage_range) {
  Batch output = allocate_batch_like(device, input.get_sample(0), input.size);
  output.kept.resize(input.size);
  output.kept_masks.resize(input.size);
  output.anatomies = input.anatomies;
  std::vector<Labels> sample_labels(input.size);
  const Device queued_device = device.with_launch_queue();
  for_each_sample(queued_device, input.size, input.shape, [&](int sample_index, const Device& sample_device) {
    Sample sample = input.get_sample(sample_index);
    const Trace trace = pipeline.sample_trace({first_key.seed, first_key.step, first_key.sample_index + sample_index},
                                              input.shape, input.channels, sample.anatomy);
    apply_trace_to_output(output.get_sample(sample_index), trace, stage_range, sample_device, sample);
    output.kept[sample_index] = sample.visible_box;
    output.kept_masks[sample_index] = sample.visibility_mask;
    sample_labels[sample_index] = std::exchange(sample.labels, {});
    output.store_sample(sample_device, sample_index, sample);
    sample_device.submit();
  });
  bool have_labels_changed = false;
  for (int sample_index = 0; sample_index < input.size; ++sample_index) {
    have_labels_changed = have_labels_changed || sample_labels[sample_index].voxels !=
                                                     slice_buffer(input.labels.voxels, sample_index, input.shape);
    for (const int label_value : sample_labels[sample_index].values) output.labels.add_value(label_value);
  }
  if (!have_labels_changed) output.labels = input.labels;
  for (int sample_index = 0; have_labels_changed && sample_index < input.size; ++sample_index) {
    copy_volume(device, sample_labels[sample_index].voxels,
                slice_buffer(output.labels.voxels, sample_index, input.shape), input.shape);
  }
  return output;
}

}  // namespace

Sample Batch::get_sample(int index) const {
  Sample sample_view{shape, {}, {slice_buffer(labels.voxels, index, shape), labels.values}};
  for (int channel_index = 0; channel_index < channels; ++channel_index)
    sample_view.channels.push_back(
        {shape, slice_buffer(image, std::ptrdiff_t{index} * channels + channel_index, shape), nullptr});
  if (!anatomies.empty()) sample_view.anatomy = anatomies.at(index);
  if (!kept.empty()) sample_view.visible_box = kept.at(index);
  if (!kept_masks.empty()) sample_view.visibility_mask = kept_masks.at(index);
  return sample_view;
}

Batch Batch::to_device(const Device& device) const {
  Batch batch = *this;
  batch.image = device.from_host(image, shape.size() * size * channels);
  batch.labels.voxels = device.from_host(labels.voxels, shape.size() * size);
  for (Buffer<Label>& mask : batch.kept_masks) mask = device.from_host(mask, shape.size());
  return batch;
}

Batch Batch::allocate_staging(const Device& device, int batch_size, int channel_count, Shape shape) {
  return {batch_size,
          channel_count,
          shape,
          device.allocate_staging<float>(shape.size() * batch_size * channel_count),
          {device.allocate_staging<Label>(shape.size() * batch_size), {}}};
}

Batch Batch::upload_staging(const Device& device) const {
  Batch batch = *this;
  batch.image = device.from_staging(image, shape.size() * size * channels);
  batch.labels.voxels = device.from_staging(labels.voxels, shape.size() * size);
  return batch;
}

void Batch::store_sample(const Device& device, int index, const Sample& source) const {
  copy_sample(device, source, get_sample(index));
}

Batch Batch::from_samples(const Device& device, const std::vector<Sample>& samples) {
  Batch batch = allocate_batch_like(device, samples.front(), static_cast<int>(samples.size()));
  batch.anatomies.resize(samples.size());
  for (int sample_index = 0; sample_index < batch.size; ++sample_index) {
    batch.store_sample(device, sample_index, samples[sample_index]);
    batch.anatomies[sample_index] = samples[sample_index].anatomy;
    for (const int label_value : samples[sample_index].labels.values) batch.labels.add_value(label_value);
  }
  return batch;
}

std::string describe_batch(int batch_size, int channel_count, Shape patch_shape) {
  return fmt::format("a batch of {} with a patch of {} x {} x {} and {} channel{}", batch_size, patch_shape.d,
                     patch_shape.h, patch_shape.w, channel_count, channel_count == 1 ? "" : "s");
}

Batch run_batch(const Pipeline& pipeline, const Device& device, const Batch& input, SampleKey first_key,
                StageRange stage_range) {
  return device.with_memory_context(
      [&] { return transform_batch(pipeline, device, input, first_key, stage_range); },
      [&] {
        return fmt::format(
            "while augmenting {}. Free the GPU of other processes, or use a smaller batch, a smaller patch or the CPU",
            describe_batch(input.size, input.channels, input.shape));
      });
}

void for_each_sample(const Device& device, int sample_count, Shape shape,
                     const std::function<void(int, const Device&)>& body) {
  if (device.is_cuda() || sample_count == 1 || device.get_thread_count() == 1 || shape.size() > kMaxSmallSampleVoxels) {
    for (int index = 0; index < sample_count; ++index) body(index, device);
    return;
  }
  const Device single_thread_device = device.with_single_thread();
  std::vector<std::exception_ptr> exceptions(sample_count);
#pragma omp parallel for num_threads(device.get_thread_count()) schedule(dynamic)
  for (int index = 0; index < sample_count; ++index) {
    try {
      body(index, single_thread_device);
    } catch (...) {
      exceptions[index] = std::current_exception();
    }
  }
  for (const std::exception_ptr& exception : exceptions) {
    if (exception) std::rethrow_exception(exception);
  }
}

}  // namespace augscope
