// Batches in the network's NCDHW layout, and functions that run a pipeline on a batch.
#pragma once

#include "pipeline/pipeline.h"

namespace augscope {

struct Batch {
  int size = 0;
  int channels = 0;
  Shape shape;
  Buffer<float> image;                    ///< The image voxels, with dimensions [size, channels, shape].
  Labels labels;                          ///< The label maps, with dimensions [size, shape].
  std::vector<std::optional<Box>> kept;   ///< Sample::visible_box of each sample. Empty until run_batch() sets it.
  std::vector<Buffer<Label>> kept_masks;  ///< Sample::visibility_mask of each sample. Empty until run_batch() sets it.
  std::vector<Anatomy> anatomies;  ///< Sample::anatomy of each sample. If empty, every sample has the default Anatomy.

  /// Returns a view of sample `index` that shares the batch's memory.
  [[nodiscard]] Sample get_sample(int index) const;
  /// Returns this host batch with its buffers accessible to `device`. See Device::from_host().
  [[nodiscard]] Batch to_device(const Device& device) const;
  /// Returns a batch with uninitialized host memory for the image and labels. Fill the batch with store_sample() and
  /// transfer it to `device` with upload_staging().
  [[nodiscard]] static Batch allocate_staging(const Device& device, int batch_size, int channel_count, Shape shape);
  /// Transfers a batch from allocate_staging() to `device`. On a GPU, the copy overlaps with previously enqueued
  /// operations.
  [[nodiscard]] Batch upload_staging(const Device& device) const;
  /// Copies the voxels of `source` to sample `index`. Does not update `labels.values` or `anatomies`.
  void store_sample(const Device& device, int index, const Sample& source) const;
  /// Copies `samples`, which must have equal shapes, into a new batch.
  [[nodiscard]] static Batch from_samples(const Device& device, const std::vector<Sample>& samples);
};

/// Selects the stages to run: the CPU section, the shared geometric stages of the GPU section, and the remainder of the
/// GPU section. The selected ranges must be contiguous.
struct StageRange {
  bool include_cpu_section = false;
  bool include_shared_geometry = true;
  bool include_gpu_remainder = true;
};

/// Returns a description of the batch dimensions for error messages, such as "a batch of 2 with a patch of 40 x 56 x 40
/// and 1 channel".
[[nodiscard]] std::string describe_batch(int batch_size, int channel_count, Shape patch_shape);

/// Runs `pipeline` on `input`. The key of sample i is `first_key` with i added to `sample_index`. Does not modify
/// `input` or synchronize the device; the result may share memory with `input`. Throws GpuMemoryError if the GPU runs
/// out of memory.
[[nodiscard]] Batch run_batch(const Pipeline& pipeline, const Device& device, const Batch& input, SampleKey first_key,
                              StageRange stage_range = {});

/// Calls body(index, device) for each sample. On the CPU, small samples run in parallel with one thread each, and large
/// samples run sequentially with all threads.
void for_each_sample(const Device& device, int sample_count, Shape shape,
                     const std::function<void(int, const Device&)>& body);

}  // namespace augscope
