// Produces the samples of a run. Each sample is a pure function of its SampleKey.
#pragma once

#include "datasets/preprocessed/dataset.h"
#include "pipeline/batch.h"

namespace augscope {

class BatchSource {
 public:
  /// `dataset` and `pipeline` must outlive this object. If `pipeline` is null, the BatchSource produces validation
  /// patches. Throws InputError if the pipeline's label pairs contain a label that is not a class of `dataset`.
  BatchSource(const Dataset& dataset, std::vector<std::string> case_ids, int batch_size, const Pipeline* pipeline);

  [[nodiscard]] const std::string& get_case_id(SampleKey sample_key) const {
    return case_ids_[sampler_.sample_case_index(sample_key, case_ids_.size())];
  }
  /// Returns the case id of every sample in the global batch of `step`.
  [[nodiscard]] std::vector<std::string> get_batch_case_ids(std::uint64_t seed, std::uint64_t step) const;
  /// Returns the anatomy of the case `case_id`, with the label pairs from the dataset's label names.
  [[nodiscard]] Anatomy read_anatomy(const std::string& case_id) const;
  /// Returns the unaugmented patch for `sample_key`, with its anatomy. Throws InputError, prefixed with the case ID, if
  /// the case cannot be read.
  [[nodiscard]] Sample sample_patch(SampleKey sample_key) const;
  /// Returns the patch for `sample_key` after applying the CPU section of the pipeline.
  [[nodiscard]] Sample load_sample(SampleKey sample_key) const;
  /// Allocates host memory for `sample_count` loaded samples; see Batch::allocate_staging.
  [[nodiscard]] Batch allocate_staging(const Device& device, int sample_count) const {
    return Batch::allocate_staging(device, sample_count, static_cast<int>(dataset_.plans.channel_normalizations.size()),
                                   dataset_.plans.patch_size);
  }

 private:
  [[nodiscard]] Anatomy read_anatomy(const StoredCase& stored_case) const;

  const Dataset& dataset_;
  std::vector<std::string> case_ids_;
  int batch_size_;
  const Pipeline* pipeline_;
  PatchSampler sampler_;
  LabelPairs label_pairs_;
};

}  // namespace augscope
