#include "analysis/audit/case_identity.h"

#include <map>

#include "base/error.h"
#include "base/parallel_jobs.h"
#include "base/text.h"
#include "datasets/preprocessed/manifest.h"
#include "datasets/voxel_digest.h"
#include "formats/file_identity.h"
#include "formats/sha256.h"
#include "image/label_values.h"
#include "io/file_formats.h"

namespace augscope {

std::vector<CaseIdentity> identify_cases(const std::vector<RawCase>& cases, int thread_count) {
  std::vector<CaseIdentity> identities(cases.size());
  const auto identify_case = [&](std::size_t case_index, int job_thread_count) {
    CaseIdentity& identity = identities[case_index];
    identity.raw_case = cases[case_index];
    try {
      identity.image_checksum = Manifest::compute_image_checksum(identity.raw_case);
      identity.files_digest = compute_files_digest(identity.raw_case);
      Scan scan = identity.raw_case.read_scan();
      identity.voxel_digest = compute_voxel_digest(scan.image);
      scan.image.voxels =
          convert_labels_to_floats(scan.labels.voxels.get(), scan.image.grid.shape.get_voxel_count(), job_thread_count);
      identity.label_digest = compute_voxel_digest(scan.image);
      identity.label_values = scan.labels.values;
    } catch (const Error& error) {
      identity.error = error.what();
    }
  };
  run_jobs("Checking", cases.size(), thread_count, kCaseMemoryBytes, identify_case);
  std::map<std::string, int> case_count_by_label_digest;
  for (const CaseIdentity& identity : identities) ++case_count_by_label_digest[identity.label_digest];
  for (CaseIdentity& identity : identities)
    identity.has_unique_labels =
        identity.label_values.size() > 1 && case_count_by_label_digest[identity.label_digest] == 1;
  return identities;
}

std::string compute_files_digest(const RawCase& raw_case) {
  std::string checksums;
  for (const Path& volume_path : raw_case.list_files()) {
    for (const Path& file_path : list_volume_files(volume_path)) {
      const FileIdentity identity = FileIdentity::from_file(file_path);
      checksums += fmt::format("{} {}\n", identity.size_bytes, identity.crc32);
    }
  }
  return compute_sha256(checksums).substr(0, 16);
}

}  // namespace augscope
