// Sliding-window inference in bounded memory. The windows advance along axis 0, and a ring buffer holds only the logit
// slices that later windows overlap; each completed slice is immediately resampled and converted to labels. If the ring
// buffer would exceed the memory limit, the scan is split into row ranges along axis 1, and windows that cross a
// boundary are computed for both ranges.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <bit>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "inference/model.h"
#include "nn/differentiable.h"
#include "nn/kernels/prediction.h"
#include "nn/network.h"
#include "ops/geometry.h"

namespace augscope {
namespace {

using InterpolationTable = std::vector<VolumeResizer::SourceIndices>;
using MirroredAxes = std::array<bool, 3>;

/// Maximum total voxel count of the mirrored copies of a window that are batched into one forward pass.
constexpr std::ptrdiff_t kMaxBatchVoxels = 1 << 20;

struct AxisWindow {
  int start_index;        ///< Index of the window's first voxel; negative if the axis is shorter than the patch.
  Buffer<float> weights;  ///< Blending weight per voxel; a voxel's weights sum to 1 over all windows.
};

std::vector<AxisWindow> compute_axis_windows(int axis_length, int patch_length, const Device& device) {
  const int max_start = std::max(0, axis_length - patch_length);
  const int step_count = (2 * max_start + patch_length - 1) / patch_length;
  const auto get_window_start = [&](int window_index) {
    return step_count == 0 ? 0 : static_cast<int>(std::rint(1.0 * max_start / step_count * window_index));
  };
  const auto compute_gaussian_weight = [patch_length](int offset) {
    return std::exp(-32 * std::pow((offset - std::floor(patch_length / 2.0)) / patch_length, 2));
  };
  std::vector<double> weight_sums(max_start + patch_length);
  for (int window_index = 0; window_index <= step_count; ++window_index) {
    for (int offset = 0; offset < patch_length; ++offset)
      weight_sums[get_window_start(window_index) + offset] += compute_gaussian_weight(offset);
  }
  std::vector<AxisWindow> windows;
  for (int window_index = 0; window_index <= step_count; ++window_index) {
    std::vector<float> weights;
    for (int offset = 0; offset < patch_length; ++offset)
      weights.push_back(
          static_cast<float>(compute_gaussian_weight(offset) / weight_sums[get_window_start(window_index) + offset]));
    windows.push_back(
        {get_window_start(window_index) - std::max(0, patch_length - axis_length) / 2, device.upload(weights)});
  }
  return windows;
}

/// Returns every subset of `axes`, starting with the empty set.
std::vector<MirroredAxes> list_mirrorings(const std::vector<int>& axes) {
  std::vector<MirroredAxes> mirrorings(1U << axes.size());
  for (unsigned subset_mask = 0; subset_mask < mirrorings.size(); ++subset_mask) {
    for (std::size_t bit = 0; bit < axes.size(); ++bit)
      mirrorings[subset_mask][axes[bit]] = (subset_mask >> bit & 1U) != 0;
  }
  return mirrorings;
}

Buffer<kernels::LinearTaps> upload_taps(const Device& device, const InterpolationTable& interpolation_table) {
  std::vector<kernels::LinearTaps> taps;
  for (const VolumeResizer::SourceIndices& entry : interpolation_table)
    taps.push_back({{entry.lower_index, entry.upper_index},
                    {static_cast<float>(1 - entry.upper_weight), static_cast<float>(entry.upper_weight)}});
  return device.upload(taps);
}

/// Returns the `channels` of `logits` in channels-last layout, or `logits` if `channels` is empty.
Tensor select_channels(const Tensor& logits, const std::vector<std::int64_t>& channels) {
  if (channels.empty()) return logits;
  std::vector<std::int64_t> sizes = logits.sizes().vec();
  sizes[1] = std::ssize(channels);
  Tensor selected_logits = at::empty(sizes, logits.options(), at::MemoryFormat::ChannelsLast3d);
  for (std::int64_t target_channel = 0; const std::int64_t source_channel : channels)
    selected_logits.narrow(1, target_channel++, 1).copy_(logits.narrow(1, source_channel, 1));
  return selected_logits;
}

}  // namespace

class Model::SlidingWindowPredictor {
 public:
  SlidingWindowPredictor(const Model& model, const Sample& input, const VolumeResizer& resizer,
                         const std::function<void()>& check_cancellation)
      : model_(model),
        device_(model.device_),
        input_(input),
        patch_shape_(model.plans_.patch_size),
        output_shape_(resizer.get_target_shape()),
        check_cancellation_(check_cancellation),
        mirrorings_(list_mirrorings(model.mirror_axes_)),
        labels_(device_.allocate<Label>(output_shape_.size())),
        is_finite_(device_.upload<int>({1})) {
    input_.labels = {};
    input_ = input_.to_device(device_);
    if (model.scheme_.has_regions()) region_labels_ = device_.upload(model.scheme_.region_output_labels);
    for (int axis = 0; axis < 3; ++axis) {
      windows_[axis] = compute_axis_windows(input.shape[axis], patch_shape_[axis], device_);
      interpolation_tables_[axis] = resizer.compute_source_indices(axis);
      taps_[axis] = upload_taps(device_, interpolation_tables_[axis]);
    }
  }

  /// Predicts all windows and returns the label map in host memory.
  Buffer<Label> run() {
    const int class_count = model_.scheme_.get_output_count();
    const int ring_depth = std::min(input_.shape.d, patch_shape_.d + 1);
    const std::int64_t values_per_row = std::int64_t{ring_depth} * input_.shape.w * class_count;
    const auto max_row_count = static_cast<int>(std::min(
        std::max(2.0, model_.logit_memory_bytes_ / (4.0 * static_cast<double>(values_per_row))), 1.0 * input_.shape.h));
    logit_buffer_ = at::empty({max_row_count * values_per_row + kernels::kPackSize},
                              at::dtype<float>().device(get_tensor_device(device_)));
    for (first_row_ = 0; first_row_ < output_shape_.h; first_row_ = end_row_) {
      const int first_input_row = interpolation_tables_[1][first_row_].lower_index;
      for (end_row_ = first_row_; end_row_ < output_shape_.h &&
                                  interpolation_tables_[1][end_row_].upper_index - first_input_row < max_row_count;)
        ++end_row_;
      ring_buffer_ = {
          logit_buffer_.data_ptr<float>(),
          {ring_depth, interpolation_tables_[1][end_row_ - 1].upper_index - first_input_row + 1, input_.shape.w},
          first_input_row,
          class_count};
      predict_row_range();
    }
    return device_.to_host(labels_, output_shape_.size());
  }

 private:
  /// Returns a batch with one copy of the window at `origin` per element of `mirrorings`.
  [[nodiscard]] Tensor extract_window(const Index3& origin, std::span<const MirroredAxes> mirrorings) const {
    const auto channel_count = static_cast<int>(input_.channels.size());
    const auto sample_count = static_cast<int>(mirrorings.size());
    const Batch batch{sample_count, channel_count, patch_shape_,
                      device_.allocate<float>(patch_shape_.size() * sample_count * channel_count)};
    for (int sample_index = 0; sample_index < sample_count; ++sample_index) {
      AxisCopies axis_copies;
      for (int axis = 0; axis < 3; ++axis)
        axis_copies[axis] = {origin[axis] + (mirrorings[sample_index][axis] ? patch_shape_[axis] - 1 : 0),
                             mirrorings[sample_index][axis]};
      const Sample target_sample = batch.get_sample(sample_index);
      for (int channel = 0; channel < channel_count; ++channel)
        std::ignore = copy_box(device_, input_.channels[channel].data(), input_.shape, patch_shape_, axis_copies, {},
                               target_sample.channels[channel].voxels);
    }
    return view_image_tensor(batch, device_);
  }

  /// Accumulates the weighted logits of every fold and mirroring in `ring_buffer_`.
  void blend_window(const std::array<const AxisWindow*, 3>& axis_windows) const {
    kernels::BlendWindow kernel{.patch_shape = patch_shape_, .ring_buffer = ring_buffer_};
    const Index3 region_begin{0, ring_buffer_.first_row, 0};
    const Index3 region_end{input_.shape.d, ring_buffer_.first_row + ring_buffer_.shape.h, input_.shape.w};
    Index3 origin{};
    for (int axis = 0; axis < 3; ++axis) {
      kernel.window_origin[axis] = origin[axis] = axis_windows[axis]->start_index;
      kernel.weights[axis] = axis_windows[axis]->weights.get();
      kernel.overlap_origin[axis] = std::max(origin[axis], region_begin[axis]);
      kernel.overlap_shape[axis] =
          std::min(origin[axis] + patch_shape_[axis], region_end[axis]) - kernel.overlap_origin[axis];
      if (kernel.overlap_shape[axis] <= 0) return;
    }
    const std::size_t batch_size =
        std::min(mirrorings_.size(),
                 std::bit_floor<std::size_t>(std::max<std::ptrdiff_t>(1, kMaxBatchVoxels / patch_shape_.size())));
    for (std::size_t first_index = 0; first_index < mirrorings_.size(); first_index += batch_size) {
      const auto mirrorings = std::span(mirrorings_).subspan(first_index, batch_size);
      const Tensor image = extract_window(origin, mirrorings);
      for (const Fold& fold : model_.folds_) {
        check_cancellation_();
        const Tensor logits = select_channels(fold.network->forward(image, 1)[0], fold.region_channels);
        kernel.precision = get_precision(logits);
        for (int sample_index = 0; const MirroredAxes& mirrored_axes : mirrorings) {
          kernel.logits = get_matrix(logits.narrow(0, sample_index++, 1));
          std::ranges::copy(mirrored_axes, kernel.is_mirrored);
          device_.run(kernel);
        }
      }
    }
  }

  void clear_slices(int begin_slice, int end_slice) const {
    const std::int64_t slice_size = ring_buffer_.shape.get_row_offset(1, 0) * ring_buffer_.class_count;
    while (begin_slice < end_slice) {
      const int slot_index = begin_slice % ring_buffer_.shape.d;
      const int slice_count = std::min(end_slice - begin_slice, ring_buffer_.shape.d - slot_index);
      logit_buffer_.narrow(0, slot_index * slice_size, slice_count * slice_size).zero_();
      begin_slice += slice_count;
    }
  }

  void write_labels(int begin_slice, int end_slice) const {
    if (begin_slice == end_slice) return;
    device_.run(kernels::ResampleToLabels{.ring_buffer = ring_buffer_,
                                          .taps = {taps_[0].get(), taps_[1].get(), taps_[2].get()},
                                          .region_labels = region_labels_.get(),
                                          .labels = labels_.get(),
                                          .label_shape = output_shape_,
                                          .first_slice = begin_slice,
                                          .slice_count = end_slice - begin_slice,
                                          .first_row = first_row_,
                                          .row_count = end_row_ - first_row_,
                                          .is_finite = is_finite_.get()});
    if (*device_.to_host(is_finite_, 1) == 0) throw InputError("the network output contains non-finite values");
  }

  void predict_row_range() const {
    int cleared_end_slice = 0;
    int slice_index = 0;
    for (std::size_t window_index = 0; window_index < windows_[0].size(); ++window_index) {
      const AxisWindow& z_window = windows_[0][window_index];
      const int window_end = std::min(z_window.start_index + patch_shape_.d, input_.shape.d);
      clear_slices(std::exchange(cleared_end_slice, window_end), window_end);
      for (const AxisWindow& y_window : windows_[1]) {
        for (const AxisWindow& x_window : windows_[2]) blend_window({&z_window, &y_window, &x_window});
      }
      const int completed_end_slice =
          window_index + 1 < windows_[0].size() ? windows_[0][window_index + 1].start_index : input_.shape.d;
      const int first_slice = slice_index;
      while (slice_index < output_shape_.d && interpolation_tables_[0][slice_index].upper_index < completed_end_slice)
        ++slice_index;
      write_labels(first_slice, slice_index);
    }
  }

  const Model& model_;
  const Device& device_;
  Sample input_;
  Shape patch_shape_;
  Shape output_shape_;
  const std::function<void()>& check_cancellation_;
  std::vector<MirroredAxes> mirrorings_;
  Buffer<Label> labels_;
  Buffer<int> is_finite_;
  Buffer<int> region_labels_;
  std::array<std::vector<AxisWindow>, 3> windows_;
  std::array<InterpolationTable, 3> interpolation_tables_;
  std::array<Buffer<kernels::LinearTaps>, 3> taps_;
  Tensor logit_buffer_;
  kernels::LogitRingBuffer ring_buffer_{};
  int first_row_ = 0;  ///< Index of the first output row of the current row range.
  int end_row_ = 0;
};

Labels Model::predict_labels(const Sample& input, const VolumeResizer& resizer,
                             const std::function<void()>& check_cancellation) const {
  const at::NoGradGuard no_grad_guard;
  const auto describe_memory_error = [&] {
    const Shape patch_shape = plans_.patch_size;
    return fmt::format(
        "while predicting {} x {} x {} voxels with a patch of {} x {} x {} and {} outputs. Free the GPU of other "
        "processes, lower --memory, or use --device cpu",
        input.shape.d, input.shape.h, input.shape.w, patch_shape.d, patch_shape.h, patch_shape.w,
        scheme_.get_output_count());
  };
  Labels labels{device_.with_memory_context(
                    [&] { return SlidingWindowPredictor(*this, input, resizer, check_cancellation).run(); },
                    describe_memory_error),
                {}};
  for (int label = 0; label <= scheme_.max_label; ++label) labels.add_value(label);
  for (const int label : scheme_.region_output_labels) labels.add_value(label);
  return labels;
}

}  // namespace augscope
