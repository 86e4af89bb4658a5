// The saved inputs of a run's first non-finite step, sufficient to rerun that step without the dataset.
#pragma once

#include "datasets/sampling/batch_source.h"
#include "runs/run_directory.h"

namespace augscope {

struct NonFiniteStepRecord {
  static constexpr int kVersion = 1;

  RunDirectory run_directory;
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  std::vector<std::string> case_ids;
  std::string cause;
  std::string precision_name;

  /// Reads the record in `path`, which is a run directory or its nonfinite/ subdirectory. Throws InputError if the
  /// record is missing or incomplete.
  [[nodiscard]] static NonFiniteStepRecord open(const Path& path);

  [[nodiscard]] Path get_record_path() const { return run_directory.get_non_finite_directory() / "fault.json"; }
  [[nodiscard]] Path get_weights_path() const { return run_directory.get_non_finite_directory() / "weights.pth"; }
  /// Writes the untransformed patches and their traces, and then fault.json, which marks the record as complete.
  void save(const BatchSource& batch_source, const Pipeline& pipeline, Shape patch_shape) const;
  /// Reads the saved patch at `sample_index`, before any transform.
  [[nodiscard]] Sample load_patch(int sample_index) const;
};

}  // namespace augscope
