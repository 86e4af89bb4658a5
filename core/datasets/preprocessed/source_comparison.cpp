#include "datasets/preprocessed/source_comparison.h"

#include <sys/stat.h>
#include <unistd.h>

#include <numeric>

#include "base/interrupt.h"
#include "base/parallel_jobs.h"
#include "base/progress.h"
#include "base/text.h"
#include "datasets/preprocessed/dataset_splits.h"

namespace augscope {
namespace {

/// The maximum difference between a stored and a recomputed voxel, relative to the larger of 1 and its magnitude.
constexpr float kVoxelTolerance = 1e-2F;
/// The maximum fraction of stored labels that may differ, because resampling breaks ties differently in nnU-Net.
constexpr double kLabelTolerance = 1e-3;

/// Returns true if preprocessing `raw_case` reproduces its arrays in `dataset`, up to rounding.
bool reproduces_stored_arrays(const Dataset& dataset, const RawCase& raw_case, int thread_count) try {
  const Scan scan = preprocess_scan(raw_case.read_scan(), dataset.plans, thread_count, true).scan;
  const Sample sample = dataset.open_case(raw_case.id).read_full_sample();
  if (sample.shape != scan.image.grid.shape || std::ssize(sample.channels) != scan.image.channel_count) return false;
  const std::ptrdiff_t voxel_count = sample.shape.size();
  const auto is_close = [](float a, float b) {
    return std::abs(a - b) <= kVoxelTolerance * std::max(1.0F, std::abs(a));
  };
  for (int channel = 0; channel < scan.image.channel_count; ++channel) {
    const float* voxels = scan.image.voxels.get() + channel * voxel_count;
    if (!std::equal(voxels, voxels + voxel_count, sample.channels[channel].data(), is_close)) return false;
  }
  const double mismatch_count =
      std::transform_reduce(scan.labels.voxels.get(), scan.labels.voxels.get() + voxel_count,
                            sample.labels.voxels.get(), 0.0, std::plus{}, std::not_equal_to{});
  return mismatch_count <= kLabelTolerance * static_cast<double>(voxel_count);
} catch (const InputError&) {
  return false;
}

/// Returns true if no file of `raw_case` was written, copied, moved or linked since `output_path` was written.
bool predates_output(const RawCase& raw_case, const Path& output_path) {
  struct stat output_status{};
  if (stat(output_path.c_str(), &output_status) != 0) return false;
  const auto is_older = [&](const Path& path, const auto& read_status) {
    struct stat status{};
    return read_status(path.c_str(), &status) == 0 &&
           std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) <
               std::pair(output_status.st_mtim.tv_sec, output_status.st_mtim.tv_nsec);
  };
  return std::ranges::all_of(raw_case.list_files(), [&](const Path& file_path) {
    return std::ranges::all_of(list_volume_files(file_path),
                               [&](const Path& path) { return is_older(path, stat) && is_older(path, lstat); });
  });
}

}  // namespace

SourceComparison::SourceComparison(RawDataset raw_dataset, Path directory, int thread_count)
    : raw_dataset_(std::move(raw_dataset)),
      directory_(std::move(directory)),
      thread_count_(thread_count),
      identity_cache_(directory_ / ".file-identities.json") {
  if (raw_dataset_.is_data_list()) adopt_stored_case_ids();
}

std::vector<Manifest::Entry> SourceComparison::compute_current_entries() {
  std::vector<Manifest::Entry> entries(raw_dataset_.cases.size());
  run_jobs("Comparing files", entries.size(), thread_count_, 0, [&](std::size_t case_index, int /*thread_count*/) {
    entries[case_index] = Manifest::Entry::from_raw_case(raw_dataset_.cases[case_index], identity_cache_);
  });
  return entries;
}

void SourceComparison::adopt_stored_case_ids() {
  std::map<std::string, Manifest::Entry> stored_entries;
  for (const Manifest& manifest : Manifest::read_manifests(directory_))
    stored_entries.insert(manifest.get_entries().begin(), manifest.get_entries().end());
  if (stored_entries.empty()) return;
  std::multimap<std::uint32_t, std::string> stored_ids_by_image_crc;
  for (const auto& [case_id, entry] : stored_entries) stored_ids_by_image_crc.emplace(entry.files[0].crc32, case_id);

  const std::vector<Manifest::Entry> entries = compute_current_entries();
  std::vector<std::string> case_ids(entries.size());
  std::set<std::string> used_ids;
  // Several cases can have equal images, so the passes go from the most to the least specific match.
  enum class Match : std::uint8_t { IdAndImage, PositionalIdAndFiles, Files, Image };
  for (const Match match : {Match::IdAndImage, Match::PositionalIdAndFiles, Match::Files, Match::Image}) {
    for (std::size_t case_index = 0; case_index < entries.size(); ++case_index) {
      const RawCase& raw_case = raw_dataset_.cases[case_index];
      if (entries[case_index].files.empty()) continue;
      const auto [begin, end] = stored_ids_by_image_crc.equal_range(entries[case_index].files[0].crc32);
      for (auto iterator = begin; iterator != end && case_ids[case_index].empty(); ++iterator) {
        const std::string& stored_id = iterator->second;
        const bool is_match =
            match == Match::IdAndImage
                ? stored_id == raw_case.id
                : stored_id.find(get_scan_stem(raw_case.image_paths[0].filename())) != std::string::npos &&
                      (match == Match::Image || stored_entries.at(stored_id).has_same_files(entries[case_index])) &&
                      (match != Match::PositionalIdAndFiles || stored_id == raw_case.positional_id);
        if (is_match && used_ids.insert(stored_id).second) case_ids[case_index] = stored_id;
      }
    }
  }
  for (std::size_t case_index = 0; case_index < case_ids.size(); ++case_index) {
    if (!case_ids[case_index].empty()) continue;
    for (case_ids[case_index] = raw_dataset_.cases[case_index].id; !used_ids.insert(case_ids[case_index]).second;)
      case_ids[case_index] += "_";
  }
  raw_dataset_.rename_cases(case_ids);
}

bool SourceComparison::matches_dataset_json(const Json& stored_dataset_json) const {
  const Json& dataset_json = raw_dataset_.dataset_json;
  if (raw_dataset_.is_data_list())
    return ChannelNormalization::get_scheme_for_channel(parse_channel_names(stored_dataset_json)[0]) ==
           ChannelNormalization::get_scheme_for_channel(dataset_json["contrast"]);
  // The key order of "labels" is significant, because it is the order of the regions.
  const auto has_equal_value = [&](const char* key) {
    return dump_json(stored_dataset_json.value(key, Json())) == dump_json(dataset_json.value(key, Json()));
  };
  return has_equal_value("labels") && has_equal_value("regions_class_order") && has_equal_value("file_ending") &&
         parse_channel_names(stored_dataset_json) == parse_channel_names(dataset_json) &&
         get_requested_reader_name(stored_dataset_json) == get_requested_reader_name(dataset_json);
}

bool SourceComparison::matches_any_case(const Manifest& manifest) {
  return std::ranges::any_of(raw_dataset_.cases, [&](const RawCase& raw_case) {
    const Manifest::Entry* entry = manifest.find_entry(raw_case.id);
    return entry != nullptr && entry->has_same_files(Manifest::Entry::from_raw_case(raw_case, identity_cache_));
  });
}

bool SourceComparison::matches_reference_file(const Dataset& dataset, const RawCase& raw_case) {
  const Path reference_path = dataset.get_reference_path(raw_case.id);
  return !exists(reference_path) || identity_cache_.get_identity(reference_path)
                                        .has_same_content(identity_cache_.get_identity(raw_case.label_path));
}

std::vector<std::string> SourceComparison::find_changed_cases(const Dataset& dataset, const Manifest& manifest) {
  // nnU-Net records no checksums, and an entry of an earlier release lacks those of detached voxel data. Such a case is
  // compared by preprocessing it again, once: `verified_cases` records the result.
  Manifest verified_cases(directory_ / fmt::format(".{}.verified.json", dataset.plans.data_identifier),
                          dataset.get_preprocessing_config());
  std::map<std::string, Manifest::Entry> verified_entries;
  std::vector<std::size_t> unverified_indices;
  std::vector<std::string> changed_ids;
  const std::vector<Manifest::Entry> entries = compute_current_entries();
  for (std::size_t case_index = 0; case_index < entries.size(); ++case_index) {
    const RawCase& raw_case = raw_dataset_.cases[case_index];
    const Manifest::Entry& entry = entries[case_index];
    const Manifest::Entry* stored_entry = manifest.find_entry(raw_case.id);
    const Manifest::Entry* verified_entry = verified_cases.find_entry(raw_case.id);
    if (entry.files.empty() || !std::ranges::binary_search(dataset.case_ids, raw_case.id) ||
        (manifest.exists_on_disk() ? stored_entry == nullptr || !stored_entry->has_same_files(entry)
                                   : !matches_reference_file(dataset, raw_case))) {
      changed_ids.push_back(raw_case.id);
    } else if (stored_entry != nullptr && stored_entry->data_files.size() == entry.data_files.size()) {
      continue;
    } else if (verified_entry != nullptr && verified_cases.has_same_config() && verified_entry->has_same_files(entry)) {
      verified_entries[raw_case.id] = entry;
    } else if (verified_entry != nullptr ||
               !predates_output(raw_case, dataset.get_array_directory() / (raw_case.id + ".pkl"))) {
      unverified_indices.push_back(case_index);
    }
  }
  if (unverified_indices.empty()) return changed_ids;
  const std::size_t previous_count = verified_entries.size();
  for (ProgressBar progress("Comparing arrays", unverified_indices.size());
       const std::size_t case_index : unverified_indices) {
    throw_if_interrupted();
    const RawCase& raw_case = raw_dataset_.cases[case_index];
    if (reproduces_stored_arrays(dataset, raw_case, thread_count_)) {
      verified_entries[raw_case.id] = entries[case_index];
    } else {
      changed_ids.push_back(raw_case.id);
    }
    progress.advance();
  }
  if (verified_entries.size() > previous_count && is_writable_directory(directory_))
    verified_cases.begin_update(raw_dataset_.source_path, std::move(verified_entries));
  std::ranges::sort(changed_ids);
  return changed_ids;
}

void check_source_unchanged(const Dataset& dataset, int thread_count) {
  const Manifest manifest = dataset.read_manifest();
  if (!manifest.exists_on_disk() || !manifest.is_complete()) return;
  std::optional<RawDataset> raw_dataset;
  try {
    raw_dataset = RawDataset::open(manifest.get_source_path());
  } catch (const std::exception&) {
    // A preprocessed directory is also used where its raw dataset is not accessible.
    return;
  }
  if (std::ranges::none_of(raw_dataset->cases,
                           [](const RawCase& raw_case) { return access(raw_case.image_paths[0].c_str(), R_OK) == 0; }))
    return;
  SourceComparison comparison(*std::move(raw_dataset), dataset.directory, thread_count);
  std::vector<std::string> changes;
  if (const std::vector<std::string> case_ids = comparison.find_changed_cases(dataset, manifest); !case_ids.empty())
    changes.push_back("new or modified cases: " + join_truncated(case_ids));
  if (const std::vector<std::string> case_ids =
          subtract_case_ids(dataset.case_ids, comparison.get_raw_dataset().list_case_ids());
      !case_ids.empty())
    changes.push_back("removed cases: " + join_truncated(case_ids));
  const CacheRecord record(dataset.directory);
  const bool is_dataset_json_edited = record.find_data_profile(dataset.plans_path.stem()) &&
                                      record.get_origin(dataset.dataset_json) == CacheRecord::Origin::Foreign;
  if (!is_dataset_json_edited && !comparison.matches_dataset_json(dataset.dataset_json))
    changes.emplace_back("dataset.json");
  if (DatasetSplits(dataset).has_source_changed(comparison.get_raw_dataset().splits))
    changes.emplace_back("the splits");
  comparison.get_identity_cache().save();
  if (!changes.empty())
    throw InputError(fmt::format(
        "{} was preprocessed from {}, which has changed since ({}). Preprocess the raw dataset again or, to use the "
        "outdated directory, add --allow-outdated-cache",
        dataset.directory.string(), manifest.get_source_path(), join(changes, "; ")));
}

}  // namespace augscope
