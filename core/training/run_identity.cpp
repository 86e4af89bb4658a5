#include "training/run_identity.h"

#include "base/parallel_jobs.h"
#include "base/text.h"
#include "formats/file_identity.h"
#include "formats/json_file.h"
#include "formats/sha256.h"

namespace augscope {
namespace {

constexpr const char* kLabelPairsKey = "the label pairs";

}  // namespace

RunIdentity::RunIdentity(const RunSettings& settings, const Dataset& dataset, const Split& split,
                         const RunRecord& record, const RunDirectory& run_directory, int thread_count)
    : values_(settings.to_json()), array_identities_path_(run_directory.path / ".array_identities.json") {
  const Manifest manifest = dataset.read_manifest();
  values_["the training data"] = record.training_data_digest;
  values_["the validation cases"] = compute_sha256(join(split.validation_ids, "\n")).substr(0, 16);
  values_["the validation data"] = manifest.compute_digest(split.validation_ids);
  values_.update(compute_model_digests(dataset.plans, dataset.dataset_json));
  values_["the domain transfer bank"] = record.bank_digest.value_or("");
  values_[kLabelPairsKey] = record.label_pairs.value_or(LabelPairs());
  if (manifest.exists_on_disk()) return;
  if (exists(array_identities_path_))
    with_json_error_context(array_identities_path_,
                            [this] { read_json(array_identities_path_).get_to(array_identities_); });
  values_["the training arrays"] = compute_array_digest(dataset, split.train_ids, thread_count);
  values_["the validation arrays"] = compute_array_digest(dataset, split.validation_ids, thread_count);
}

std::string RunIdentity::compute_array_digest(const Dataset& dataset, const std::vector<std::string>& case_ids,
                                              int thread_count) {
  std::vector<std::string> relative_paths;
  for (const std::string& case_id : case_ids) {
    std::vector<Path> paths{dataset.get_reference_path(case_id)};
    for (const char* suffix : {".b2nd", "_seg.b2nd", ".npz"})
      paths.push_back(dataset.get_array_directory() / (case_id + suffix));
    // nnU-Net unpacks .npz files into .npy files at any time, so a .npy file counts only without its .npz file.
    if (!exists(paths.back())) {
      for (const char* suffix : {".npy", "_seg.npy"})
        paths.push_back(dataset.get_array_directory() / (case_id + suffix));
    }
    for (const Path& path : paths) {
      if (exists(path)) relative_paths.push_back(path.lexically_relative(dataset.directory));
    }
  }
  std::vector<FileIdentity> identities(relative_paths.size());
  run_jobs("Computing the checksums of the arrays", identities.size(), thread_count, 0,
           [&](std::size_t file_index, int /*threads_per_job*/) {
             const auto saved_entry = array_identities_.find(relative_paths[file_index]);
             const FileIdentity saved_identity =
                 saved_entry != array_identities_.end() ? FileIdentity::from_json(saved_entry->second) : FileIdentity();
             identities[file_index] =
                 FileIdentity::from_file(dataset.directory / relative_paths[file_index], &saved_identity);
           });
  std::string hash_input;
  for (std::size_t file_index = 0; file_index < identities.size(); ++file_index) {
    array_identities_[relative_paths[file_index]] = identities[file_index].to_json();
    hash_input += fmt::format("{} {}\n", identities[file_index].size_bytes, identities[file_index].crc32);
  }
  return compute_sha256(hash_input).substr(0, 16);
}

void RunIdentity::check_resumable(const Json& saved_values) const {
  std::vector<std::string> change_descriptions;
  for (const auto& [key, saved_value] : saved_values.items()) {
    if (const Json current_value = values_.value(key, Json()); current_value != saved_value)
      change_descriptions.push_back(
          key.starts_with("the ")
              ? key + " changed"
              : fmt::format("--{} was {} and is now {}", key, dump_json(saved_value), dump_json(current_value)));
  }
  // A checkpoint without this key was trained without exchanging labels.
  if (!saved_values.contains(kLabelPairsKey) && !values_[kLabelPairsKey].empty())
    change_descriptions.emplace_back("the label pairs changed");
  if (!change_descriptions.empty())
    throw InputError(fmt::format(
        "cannot resume with different settings: {}. Restore them to resume, or add --tag to start a new run",
        join(change_descriptions)));
}

void RunIdentity::save_array_identities() const {
  if (!array_identities_.empty()) write_json(array_identities_path_, array_identities_);
}

}  // namespace augscope
