// Identifies the cases of an audited dataset by their content.
#pragma once

#include "datasets/raw/raw_dataset.h"

namespace augscope {

/// The estimated memory of one case, which limits the number of cases that are read concurrently.
inline constexpr double kCaseMemoryBytes = 2e9;

struct CaseIdentity {
  RawCase raw_case;
  std::string error;  ///< Why the case could not be read. If it is not empty, the following members may be empty.
  std::string files_digest;    ///< Result of compute_files_digest().
  std::string image_checksum;  ///< Result of Manifest::compute_image_checksum().
  std::string voxel_digest;    ///< Result of compute_voxel_digest() for the image.
  std::string label_digest;    ///< Result of compute_voxel_digest() for the label map.
  std::vector<int> label_values;
  /// True if the label map has foreground and equals that of no other case, so that it identifies a subject.
  bool has_unique_labels = false;
};

/// Reads `cases` with up to `thread_count` threads, and returns their identities in the same order.
[[nodiscard]] std::vector<CaseIdentity> identify_cases(const std::vector<RawCase>& cases, int thread_count);

/// Returns a hash of the bytes of all image and label files of `raw_case`. Throws InputError if one is unreadable.
[[nodiscard]] std::string compute_files_digest(const RawCase& raw_case);

}  // namespace augscope
