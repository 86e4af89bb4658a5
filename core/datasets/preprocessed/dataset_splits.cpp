#include "datasets/preprocessed/dataset_splits.h"

#include "base/bytes.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "formats/zip.h"

namespace augscope {
namespace {

/// Returns the shape of a stored case and the CRC-32 of its first channel, or of that channel's central slice.
std::string compute_array_key(const Dataset& dataset, const std::string& case_id, bool use_central_slice) {
  return with_error_context("case " + case_id, [&] {
    const StoredCase stored_case = dataset.open_case(case_id);
    const Shape shape = stored_case.get_shape();
    const Sample sample = use_central_slice ? stored_case.read({{shape.d / 2, 0, 0}, {1, shape.h, shape.w}})
                                            : stored_case.read_full_sample();
    return fmt::format("{} {} {} {}", shape.d, shape.h, shape.w,
                       compute_crc32(view_as_bytes(sample.channels[0].data(), sample.shape.size())));
  });
}

/// Returns one description for each validation case of `split` whose nonempty key equals that of a training case.
template <class KeyFunction>
std::vector<std::string> describe_overlaps(const Split& split, const KeyFunction& get_key) {
  std::map<std::string, std::string> train_id_by_key;
  for (const std::string& case_id : split.train_ids) train_id_by_key.emplace(get_key(case_id), case_id);
  train_id_by_key.erase("");
  std::vector<std::string> descriptions;
  for (const std::string& case_id : split.validation_ids) {
    if (const auto match = train_id_by_key.find(get_key(case_id)); match != train_id_by_key.end())
      descriptions.push_back(match->second == case_id ? case_id : fmt::format("{} and {}", match->second, case_id));
  }
  return descriptions;
}

}  // namespace

DatasetSplits::DatasetSplits(const Dataset& dataset)
    : dataset_(dataset),
      manifest_(dataset.read_manifest()),
      record_(dataset.directory),
      path_(dataset.directory / "splits_final.json") {
  if (!exists(path_)) return;
  stored_splits_ = read_json(path_);
  origin_ = record_.get_origin(stored_splits_);
  // A directory of an earlier release has no record. Its generated splits are recognized by their exact bytes, because
  // users also apply nnU-Net's algorithm to a subset of the cases, to hold out the others.
  std::error_code ignored_error;
  if (origin_ == CacheRecord::Origin::Foreign && manifest_.exists_on_disk() && has_nnunet_default_splits() &&
      file_content_equals(path_, dump_python_json(stored_splits_)) &&
      !exists(Path(manifest_.get_source_path()) / path_.filename(), ignored_error))
    origin_ = CacheRecord::Origin::Generated;
}

bool DatasetSplits::equals_stored_splits(const Json& splits) const {
  return nlohmann::json(splits) == nlohmann::json(stored_splits_);
}

bool DatasetSplits::has_nnunet_default_splits() const {
  try {
    const std::vector<std::string> case_ids = list_split_cases(stored_splits_);
    return !case_ids.empty() && equals_stored_splits(make_default_splits(case_ids));
  } catch (const Json::exception&) {
    return false;
  }
}

const std::map<std::string, std::string>& DatasetSplits::get_image_keys() const {
  if (!image_key_by_case_.empty()) return image_key_by_case_;
  const std::vector<std::string> voxel_digests = manifest_.get_voxel_digests(dataset_.case_ids);
  if (voxel_digests.size() == dataset_.case_ids.size()) {
    for (std::size_t i = 0; i < voxel_digests.size(); ++i) image_key_by_case_[dataset_.case_ids[i]] = voxel_digests[i];
    return image_key_by_case_;
  }
  // Equal images give equal arrays. Only cases with equal central slices are read completely.
  std::map<std::string, std::vector<std::string>> case_ids_by_slice;
  for (const std::string& case_id : dataset_.case_ids)
    case_ids_by_slice[compute_array_key(dataset_, case_id, true)].push_back(case_id);
  for (const auto& [slice_key, case_ids] : case_ids_by_slice) {
    for (const std::string& case_id : case_ids)
      image_key_by_case_[case_id] = case_ids.size() == 1 ? slice_key : compute_array_key(dataset_, case_id, false);
  }
  return image_key_by_case_;
}

const Json& DatasetSplits::get_current_splits() const {
  if (!current_splits_)
    current_splits_ = !is_generated() || list_split_cases(stored_splits_) == dataset_.case_ids
                          ? stored_splits_
                          : make_grouped_splits(group_related_cases(get_image_keys()), stored_splits_);
  return *current_splits_;
}

bool DatasetSplits::is_extra_fold(const std::string& fold_name) const {
  return fold_name != "all" && std::stoul(fold_name) >= get_current_splits().size() && !dataset_.case_ids.empty();
}

Split DatasetSplits::load_split(const std::string& fold_name) const {
  if (!is_extra_fold(fold_name))
    return with_json_error_context(path_,
                                   [&] { return select_split(get_current_splits(), fold_name, dataset_.case_ids); });
  Split split =
      make_seeded_split(group_related_cases(get_image_keys()), static_cast<std::uint32_t>(std::stoul(fold_name)));
  split.warnings.push_back(fmt::format("only {} folds are defined, so fold {} uses a seeded 80:20 split",
                                       get_current_splits().size(), fold_name));
  return split;
}

Split DatasetSplits::load_checked_split(const std::string& fold_name, const DatasetOverrides& overrides) const {
  Split split = load_split(fold_name);
  if (fold_name == "all") return split;
  const auto report_finding = [&](const char* finding, const std::vector<std::string>& items, bool is_allowed,
                                  const std::string& remedy) {
    if (items.empty()) return;
    const std::string message = fmt::format("fold {} {}: {}", fold_name, finding, join_truncated(items));
    if (!is_allowed) throw InputError(fmt::format("{}: {}. {}", path_.string(), message, remedy));
    split.warnings.push_back(message);
  };
  const char* edit_remedy = origin_ == CacheRecord::Origin::Copied
                                ? "Correct the splits of the raw dataset"
                                : "Correct that file, or remove it to generate new splits";
  report_finding("does not use these cases",
                 subtract_case_ids(subtract_case_ids(dataset_.case_ids, split.train_ids), split.validation_ids),
                 overrides.allow_unused_cases,
                 fmt::format("{}. To train without these cases, add --allow-unused-cases", edit_remedy));

  const std::string overlap_remedy = fmt::format(
      "{}. To accept an overestimated validation score, add --allow-split-overlap",
      group_related_cases(get_image_keys()).size() == 1 ? "A split requires at least 2 subjects, so use --fold all"
                                                        : edit_remedy);
  report_finding("has the same image in training and validation",
                 describe_overlaps(split, [&](const std::string& case_id) { return get_image_keys().at(case_id); }),
                 overrides.allow_split_overlap, overlap_remedy);
  // A user may divide a subject's scans on purpose, for example to validate on a later session.
  const bool is_user_defined = !is_generated() && !is_extra_fold(fold_name) && !has_nnunet_default_splits();
  report_finding("has the same subject in training and validation", describe_overlaps(split, find_bids_subject),
                 overrides.allow_split_overlap || is_user_defined, overlap_remedy);
  return split;
}

Split DatasetSplits::restore_split(const std::string& fold_name, const ResumedRun& run) const {
  const auto contains_cases = [](const std::vector<std::string>& case_ids, const std::vector<std::string>& subset) {
    return subtract_case_ids(subset, case_ids).empty();
  };
  if (fold_name == "all" || run.train_ids.empty() || !(is_generated() || is_extra_fold(fold_name)))
    return load_split(fold_name);
  Split split{run.train_ids, run.validation_ids};
  if (split.validation_ids.empty()) {
    // Such a run predates any extension of the splits, and validates on all other cases of its split.
    std::vector<std::string> initial_ids = record_.get_initial_split_cases();
    if (initial_ids.empty()) initial_ids = list_split_cases(stored_splits_);
    const bool is_initial_fold =
        std::stoul(fold_name) < make_default_splits(initial_ids).size() && contains_cases(initial_ids, run.train_ids);
    const bool has_initial_size = run.train_ids.size() == initial_ids.size() * 4 / 5;
    split.validation_ids = subtract_case_ids(
        is_generated() && (is_initial_fold || has_initial_size) ? initial_ids : dataset_.case_ids, run.train_ids);
  }
  if (split.validation_ids.empty() || !contains_cases(dataset_.case_ids, split.train_ids) ||
      !contains_cases(dataset_.case_ids, split.validation_ids))
    return load_split(fold_name);
  if (const std::vector<std::string> unused_ids =
          subtract_case_ids(subtract_case_ids(dataset_.case_ids, split.train_ids), split.validation_ids);
      !unused_ids.empty())
    split.warnings.push_back(fmt::format("the run was started without these cases, and continues without them: {}",
                                         join_truncated(unused_ids)));
  return split;
}

bool DatasetSplits::has_source_changed(const Json& source_splits) const {
  if (source_splits.is_null()) return origin_ == CacheRecord::Origin::Copied;
  return origin_ != CacheRecord::Origin::Foreign && !equals_stored_splits(source_splits);
}

void DatasetSplits::check_source_conflict(const Json& source_splits) const {
  if (origin_ == CacheRecord::Origin::Foreign && !source_splits.is_null() && !equals_stored_splits(source_splits))
    throw InputError(fmt::format(
        "{} differs from the splits of the raw dataset, and may have been edited. Remove the outdated splits",
        path_.string()));
}

bool DatasetSplits::is_file_outdated(const Json& source_splits) const {
  if (has_source_changed(source_splits)) return true;
  return is_generated() && manifest_.exists_on_disk() && is_writable_directory(dataset_.directory) &&
         (!source_splits.is_null() || list_split_cases(stored_splits_) != dataset_.case_ids);
}

void DatasetSplits::update_file(const Json& source_splits, const std::function<void(const std::string&)>& log_message) {
  if (!is_file_outdated(source_splits)) return;
  if (has_source_changed(source_splits) && !stored_splits_.is_null())
    log_message(fmt::format("Replacing {}, because the splits of the raw dataset changed", path_.string()));
  if (!source_splits.is_null()) {
    record_.write_document(path_, source_splits, CacheRecord::Origin::Copied);
    return;
  }
  const Json previous_splits = is_generated() ? stored_splits_ : Json();
  const CaseGroups groups = group_related_cases(get_image_keys());
  if (!previous_splits.is_null()) {
    const std::vector<std::string> previous_ids = list_split_cases(previous_splits);
    if (record_.get_initial_split_cases().empty()) record_.set_initial_split_cases(previous_ids);
    log_message(
        fmt::format("Updating {} from {} to {} cases", path_.string(), previous_ids.size(), dataset_.case_ids.size()));
  } else if (groups.size() > 1 && groups.size() < dataset_.case_ids.size()) {
    log_message(fmt::format("Splitting {} cases as {} groups, to keep each subject and equal images in one fold",
                            dataset_.case_ids.size(), groups.size()));
  }
  record_.write_document(path_, make_grouped_splits(groups, previous_splits), CacheRecord::Origin::Generated);
}

}  // namespace augscope
