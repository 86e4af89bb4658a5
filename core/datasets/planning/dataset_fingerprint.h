// Validates all files of a dataset and computes nnU-Net's fingerprint in a single pass.
#pragma once

#include <functional>

#include "datasets/raw/raw_dataset.h"

namespace augscope {

struct DatasetFingerprint {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  /// The result of compute_voxel_digest() for each case. Empty unless `should_compute_fingerprint` is true.
  std::map<std::string, std::string> voxel_digest_by_case;
  int channel_count = 0;
  int max_label = 0;
  double max_element_count = 0;  ///< The maximum of voxel count x channel count over all cases.
  /// The content of dataset_fingerprint.json. Null unless `should_compute_fingerprint` is true and all cases are valid.
  Json fingerprint_json;

  struct Options {
    bool should_compute_fingerprint = false;
    /// The reader whose arrays the fingerprint describes. Required if `should_compute_fingerprint` is true.
    std::string reader_name;
    int thread_count = 1;
    /// Optional callback, invoked from any thread after each case. It may throw an exception to cancel the analysis.
    std::function<void()> case_callback;
    bool allow_degenerate = false;  ///< If false, a constant image is an error.
  };
  [[nodiscard]] static DatasetFingerprint from_cases(const RawDataset& dataset, const std::vector<RawCase>& cases,
                                                     const Options& options);
};

}  // namespace augscope
