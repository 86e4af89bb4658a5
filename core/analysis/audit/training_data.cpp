#include "analysis/audit/training_data.h"

#include <set>

#include "base/parallel_jobs.h"
#include "base/text.h"
#include "datasets/planning/case_groups.h"
#include "datasets/planning/splits.h"
#include "datasets/voxel_digest.h"
#include "formats/json_file.h"
#include "io/scan_io.h"
#include "runs/run_directory.h"

namespace augscope {
namespace {

/// A subsample of a preprocessed image, which identifies it despite the rounding differences between preprocessors.
struct ImageSignature {
  Shape shape;
  std::vector<float> values;  ///< Evenly spaced values of the central slice. Empty if unavailable or constant.

  static ImageSignature from_central_slice(Shape shape, const float* slice_values) {
    constexpr std::ptrdiff_t kValueCount = 509;
    ImageSignature signature{shape, {}};
    for (std::ptrdiff_t i = 0; i < kValueCount; ++i)
      signature.values.push_back(slice_values[i * shape.get_row_offset(1, 0) / kValueCount]);
    if (std::ranges::min(signature.values) == std::ranges::max(signature.values)) signature.values.clear();
    return signature;
  }

  [[nodiscard]] bool is_close_to(const ImageSignature& other) const {
    const auto are_close = [](float a, float b) { return std::abs(a - b) <= 2e-3F * (1 + std::abs(a)); };
    return !values.empty() && shape == other.shape && std::ranges::equal(values, other.values, are_close);
  }
};

/// What is known about a training case. Each member except `folds` is empty if it is unknown.
struct TrainingCase {
  std::string id;
  std::string image_checksum;
  std::string voxel_digest;
  ImageSignature signature;  ///< Set only if `voxel_digest` is unknown.
  Path label_path;
  std::vector<std::string> folds;
};

std::vector<std::string> read_training_split(const Path& path, const std::string& fold) {
  return with_json_error_context(path, [&] {
    const Json splits = read_json(path);
    return select_split(splits, fold, list_split_cases(splits)).train_ids;
  });
}

/// Returns the directory of the model's dataset under the environment variable `variable_name`, or an empty string.
std::string find_nnunet_directory(const Model& model, const char* variable_name) {
  const char* root_directory = std::getenv(variable_name);
  return root_directory != nullptr ? Path(root_directory) / model.get_plans().document.value("dataset_name", "") : "";
}

/// Returns the run record of `fold`. Missing training cases and dataset paths are taken from nnU-Net's directories.
RunRecord read_completed_record(const Model& model, const std::string& fold, const Path& splits_path) {
  const RunDirectory run_directory{model.get_directory() / ("fold_" + fold)};
  RunRecord record = run_directory.find_record().value_or(RunRecord{});
  if (!exists(Path(record.dataset_source))) record.dataset_source = find_nnunet_directory(model, "nnUNet_raw");
  if (!exists(Path(record.preprocessed_directory)))
    record.preprocessed_directory = splits_path.empty() ? find_nnunet_directory(model, "nnUNet_preprocessed")
                                                        : absolute(splits_path).parent_path().string();
  if (record.training_case_ids) return record;
  const Path default_splits_path = Path(record.preprocessed_directory) / "splits_final.json";
  if (splits_path.empty() && (record.preprocessed_directory.empty() || !exists(default_splits_path)))
    throw InputError(
        fmt::format("{}: the training cases are unknown. Pass the model's splits_final.json with --splits or, if the "
                    "model was trained on none of these cases, add --all-cases",
                    run_directory.path.string()));
  record.training_case_ids = read_training_split(splits_path.empty() ? default_splits_path : splits_path, fold);
  return record;
}

std::vector<TrainingCase> list_recorded_cases(const RunRecord& record) {
  const std::vector<std::string>& case_ids = *record.training_case_ids;
  std::vector<TrainingCase> training_cases;
  for (const std::string& case_id : case_ids) training_cases.push_back({.id = case_id});
  // An incomplete list cannot be aligned with the case IDs, so each of its values becomes a case without an ID.
  const auto assign_values = [&](const std::vector<std::string>& values, std::string TrainingCase::* member) {
    for (std::size_t i = 0; i < values.size(); ++i)
      (values.size() == case_ids.size() ? training_cases[i] : training_cases.emplace_back()).*member = values[i];
  };
  assign_values(record.training_image_checksums, &TrainingCase::image_checksum);
  assign_values(record.training_voxel_digests.value_or(std::vector<std::string>{}), &TrainingCase::voxel_digest);
  return training_cases;
}

/// The raw and preprocessed datasets of a run, as far as they still exist and hold its training cases.
class TrainingSources {
 public:
  TrainingSources(const Model& model, const RunRecord& record) {
    Path raw_path = record.dataset_source;
    try {
      if (!record.preprocessed_directory.empty()) {
        Dataset dataset = Dataset::open(record.preprocessed_directory,
                                        {model.get_plans().name, model.get_plans().configuration_name});
        const Manifest manifest = dataset.read_manifest();
        if (manifest.exists_on_disk() && !RawDataset::is_raw_dataset(raw_path)) raw_path = manifest.get_source_path();
        if (record.training_data_digest.empty() ||
            record.training_data_digest == manifest.compute_digest(*record.training_case_ids))
          preprocessed_dataset_ = std::move(dataset);
      }
    } catch (const Error&) {
      preprocessed_dataset_.reset();
    }
    try {
      if (raw_path.empty()) return;
      for (const RawCase& raw_case : RawDataset::open(raw_path).cases) {
        raw_cases_by_id_[raw_case.id] = raw_case;
        if (!raw_case.positional_id.empty()) raw_cases_by_id_.try_emplace(raw_case.positional_id, raw_case);
      }
    } catch (const Error&) {
      raw_cases_by_id_.clear();
    }
  }

  /// Sets the label path of `training_case` and, if its voxel digest is unknown, that digest or else its signature.
  /// Throws Error if a file is unreadable.
  void complete_case(TrainingCase& training_case) const {
    const bool is_preprocessed =
        preprocessed_dataset_ && std::ranges::binary_search(preprocessed_dataset_->case_ids, training_case.id);
    if (is_preprocessed) training_case.label_path = preprocessed_dataset_->get_reference_path(training_case.id);
    if (is_preprocessed && !training_case.voxel_digest.empty()) return;
    if (const auto match = raw_cases_by_id_.find(training_case.id);
        match != raw_cases_by_id_.end() &&
        (training_case.image_checksum.empty() ||
         training_case.image_checksum == Manifest::compute_image_checksum(match->second))) {
      if (!is_preprocessed) training_case.label_path = match->second.label_path;
      if (training_case.voxel_digest.empty())
        training_case.voxel_digest = compute_voxel_digest(read_volume(match->second.image_paths[0]));
    } else if (is_preprocessed) {
      const StoredCase stored_case = preprocessed_dataset_->open_case(training_case.id);
      const Shape shape = stored_case.get_shape();
      training_case.signature = ImageSignature::from_central_slice(
          shape, stored_case.read({{shape.d / 2, 0, 0}, {1, shape.h, shape.w}}).channels[0].data());
    }
  }

 private:
  std::optional<Dataset> preprocessed_dataset_;
  std::map<std::string, RawCase> raw_cases_by_id_;
};

/// Returns the training cases of all folds of `model`. A case of several folds is read and listed once.
std::vector<TrainingCase> read_training_cases(const Model& model, const Path& splits_path,
                                              const std::vector<CaseIdentity>& audited_cases, int thread_count) {
  std::map<std::string, std::string> voxel_digest_by_checksum;
  for (const CaseIdentity& identity : audited_cases)
    voxel_digest_by_checksum[identity.image_checksum] = identity.voxel_digest;
  std::vector<TrainingCase> training_cases;
  std::map<std::array<std::string, 3>, std::size_t> index_by_recorded_identity;
  for (const std::string& fold : model.get_folds()) {
    const RunRecord record = read_completed_record(model, fold, splits_path);
    const std::size_t first_new_index = training_cases.size();
    for (TrainingCase& recorded_case : list_recorded_cases(record)) {
      const auto [entry, is_new] = index_by_recorded_identity.try_emplace(
          {recorded_case.id, recorded_case.image_checksum, recorded_case.voxel_digest}, training_cases.size());
      if (recorded_case.voxel_digest.empty())
        recorded_case.voxel_digest = voxel_digest_by_checksum[recorded_case.image_checksum];
      if (is_new) training_cases.push_back(std::move(recorded_case));
      training_cases[entry->second].folds.push_back(fold);
    }
    const TrainingSources sources(model, record);
    run_jobs("Reading the training cases", training_cases.size() - first_new_index, thread_count, kCaseMemoryBytes,
             [&](std::size_t job_index, int /*thread_count*/) {
               TrainingCase& training_case = training_cases[first_new_index + job_index];
               try {
                 sources.complete_case(training_case);
               } catch (const Error&) {
                 training_case.signature = {};  // Without a digest or signature, the case is compared by name.
               }
             });
  }
  return training_cases;
}

std::vector<ImageSignature> compute_signatures(const Model& model, const std::vector<CaseIdentity>& cases,
                                               int thread_count) {
  std::vector<ImageSignature> signatures(cases.size());
  run_jobs("Comparing with the training cases", cases.size(), thread_count, kCaseMemoryBytes,
           [&](std::size_t case_index, int job_thread_count) {
             try {
               const Volume image =
                   model.preprocess_input(cases[case_index].raw_case.read_scan(), job_thread_count).scan.image;
               const Shape shape = image.grid.shape;
               signatures[case_index] =
                   ImageSignature::from_central_slice(shape, image.voxels.get() + shape.get_row_offset(shape.d / 2, 0));
             } catch (const Error&) {
               signatures[case_index] = {};  // Scoring the case reports the error.
             }
           });
  return signatures;
}

/// A case ID, split for comparison across datasets.
struct ParsedCaseId {
  std::string subject;    ///< The BIDS subject, or an empty string.
  std::string scan_name;  ///< The ID from its subject on, without the directory names that a data list prepends.

  explicit ParsedCaseId(const std::string& case_id)
      : subject(find_bids_subject(case_id)), scan_name(case_id.substr(case_id.find(subject))) {}
};

bool have_same_image(const CaseIdentity& identity, const ImageSignature& signature, const TrainingCase& training_case) {
  return (!identity.voxel_digest.empty() && identity.voxel_digest == training_case.voxel_digest) ||
         (!identity.image_checksum.empty() && identity.image_checksum == training_case.image_checksum) ||
         signature.is_close_to(training_case.signature);
}

/// Returns the overlap of two cases that have the same name and are not known to have the same image.
TrainingOverlap compare_cases_with_same_name(const CaseIdentity& identity, const TrainingCase& training_case,
                                             bool has_same_contrast) {
  std::string label_digest;
  try {
    if (!training_case.label_path.empty()) label_digest = compute_voxel_digest(read_volume(training_case.label_path));
  } catch (const Error&) {
    label_digest.clear();
  }
  if (identity.has_unique_labels && identity.label_digest == label_digest) return TrainingOverlap::SameSubject;
  // Signatures also differ if the preprocessing has changed, so the label maps must differ too.
  const bool has_other_voxels =
      !training_case.voxel_digest.empty() ||
      (!training_case.signature.values.empty() && !label_digest.empty() && identity.label_digest != label_digest);
  // In another contrast, the same subject has other voxels too.
  return identity.error.empty() && has_same_contrast && has_other_voxels ? TrainingOverlap::ReusedName
                                                                         : TrainingOverlap::UnverifiedName;
}

}  // namespace

std::vector<OverlapByFold> find_training_overlaps(const Model& model, const Path& splits_path,
                                                  const std::vector<CaseIdentity>& cases,
                                                  const std::string& contrast_name, int thread_count) {
  const std::vector<TrainingCase> training_cases = read_training_cases(model, splits_path, cases, thread_count);
  const bool has_same_contrast =
      to_lower_case(contrast_name) == to_lower_case(parse_channel_names(model.get_dataset_json())[0]);
  const bool needs_signatures = std::ranges::any_of(
      training_cases, [](const TrainingCase& training_case) { return !training_case.signature.values.empty(); });
  const std::vector<ImageSignature> signatures =
      needs_signatures ? compute_signatures(model, cases, thread_count) : std::vector<ImageSignature>(cases.size());
  std::vector<ParsedCaseId> training_ids;
  for (const TrainingCase& training_case : training_cases) training_ids.emplace_back(training_case.id);

  std::vector<OverlapByFold> overlaps(cases.size());
  const auto add_overlap = [&](std::size_t case_index, const TrainingCase& training_case, TrainingOverlap overlap) {
    for (const std::string& fold : training_case.folds)
      overlaps[case_index][fold] = std::max(overlaps[case_index][fold], overlap);
  };
  // A BIDS subject is unique only within a dataset. A reused scan name shows that the subject is another person.
  std::set<std::string> reused_subjects;
  std::set<std::string> confirmed_subjects;
  std::vector<std::pair<std::size_t, std::size_t>> same_subject_indices;
  for (std::size_t case_index = 0; case_index < cases.size(); ++case_index) {
    const CaseIdentity& identity = cases[case_index];
    const ParsedCaseId case_id(identity.raw_case.id);
    for (std::size_t training_index = 0; training_index < training_cases.size(); ++training_index) {
      const TrainingCase& training_case = training_cases[training_index];
      // Splits without checksums may hold the names that release fe6b0d3 gave to the cases of a data list.
      const bool has_same_name = case_id.scan_name == training_ids[training_index].scan_name ||
                                 (training_case.image_checksum.empty() && !training_case.id.empty() &&
                                  identity.raw_case.positional_id == training_case.id);
      const TrainingOverlap overlap =
          have_same_image(identity, signatures[case_index], training_case) ? TrainingOverlap::SameImage
          : has_same_name ? compare_cases_with_same_name(identity, training_case, has_same_contrast)
                          : TrainingOverlap::None;
      if (overlap != TrainingOverlap::None) add_overlap(case_index, training_case, overlap);
      if (case_id.subject.empty() || case_id.subject != training_ids[training_index].subject) continue;
      same_subject_indices.emplace_back(case_index, training_index);
      if (overlap == TrainingOverlap::ReusedName) reused_subjects.insert(case_id.subject);
      if (overlap >= TrainingOverlap::SameSubject) confirmed_subjects.insert(case_id.subject);
    }
  }
  for (const auto& [case_index, training_index] : same_subject_indices) {
    const std::string& subject = training_ids[training_index].subject;
    add_overlap(case_index, training_cases[training_index],
                reused_subjects.contains(subject) && !confirmed_subjects.contains(subject)
                    ? TrainingOverlap::ReusedName
                    : TrainingOverlap::SameSubject);
  }
  return overlaps;
}

}  // namespace augscope
