#include "inference/prediction_directory.h"

#include <set>

#include "base/interrupt.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "image/label_alignment.h"
#include "io/file_formats.h"
#include "io/scan_io.h"

namespace augscope {
namespace {

/// Maximum fraction of the foreground voxels in which two predictions of one scan differ by rounding on other devices.
constexpr double kMaxRoundingFraction = 0.01;

bool matches_model_identity(const Json& record, const Model& model) {
  return dump_python_json(record.value("model", Json())) == dump_python_json(model.get_identity());
}

std::vector<Path> list_image_files(const RawCase& raw_case) {
  std::vector<Path> file_paths;
  for (const Path& image_path : raw_case.image_paths)
    std::ranges::move(list_volume_files(image_path), std::back_inserter(file_paths));
  return file_paths;
}

Path get_input_directory(const RawCase& raw_case) { return canonical(absolute(raw_case.image_paths[0]).parent_path()); }

bool have_same_content(const Json& identities, const Json& other_identities) {
  return std::ranges::equal(identities, other_identities, [](const Json& identity, const Json& other_identity) {
    return FileIdentity::from_json(identity).has_same_content(FileIdentity::from_json(other_identity));
  });
}

/// Returns true if the file at `path` is a label map on the grid of `prediction` that equals it except for rounding.
bool matches_prediction(const Path& path, const Scan& prediction) {
  try {
    Volume image = prediction.image;
    const Labels labels = align_label_map(image, read_volume(path));
    double foreground_count = 0;
    double difference_count = 0;
    for (std::ptrdiff_t i = 0; i < image.grid.shape.size(); ++i) {
      foreground_count += prediction.labels.voxels.get()[i] != 0 ? 1 : 0;
      difference_count += prediction.labels.voxels.get()[i] != labels.voxels.get()[i] ? 1 : 0;
    }
    return difference_count <= kMaxRoundingFraction * foreground_count;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Json identify_image_files(const RawCase& raw_case, const Json& previous_identities) {
  Json identities = Json::array();
  for (const Path& file_path : list_image_files(raw_case)) {
    const FileIdentity previous_identity = identities.size() < previous_identities.size()
                                               ? FileIdentity::from_json(previous_identities[identities.size()])
                                               : FileIdentity{};
    identities.push_back(FileIdentity::from_file(file_path, &previous_identity).to_json());
  }
  return identities;
}

PredictionDirectory::PredictionDirectory(Path path, const Model& model, const std::vector<RawCase>& cases,
                                         bool overwrite)
    : path_(std::move(path)),
      model_(model),
      model_digest_(model.compute_digest()),
      record_path_(path_ / "augscope_predict.json"),
      journal_(path_ / ".augscope_predict.jsonl") {
  check_inputs_preserved(cases);
  const Json previous_record = read_record();
  const bool has_same_model = matches_model_identity(previous_record, model);
  std::map<std::string, Json> completed_entries;
  for (const RawCase& raw_case : cases) {
    throw_if_interrupted();
    if (std::optional<Json> entry = classify_case(raw_case, has_same_model, overwrite))
      completed_entries[get_output_path(raw_case).filename()] = *std::move(entry);
  }
  completed_count_ = completed_entries.size();
  create_directory_tree(path_);
  write_model_metadata(previous_record, get_input_directory(cases.at(0)), has_same_model && !overwrite);
  // Record new locations and inode stamps, so that the next job need not read the files again.
  for (const auto& key_and_entry : completed_entries) {
    Json recorded_entry = *journal_.find_entry(key_and_entry.first);
    recorded_entry.erase("key");
    if (recorded_entry == key_and_entry.second) continue;
    try {
      journal_.append_entry(key_and_entry.first, [&] { return key_and_entry.second; });
    } catch (const EnvironmentError&) {
      break;  // The completed cases of a read-only directory are still recognized.
    }
  }
}

Path PredictionDirectory::get_output_path(const RawCase& raw_case) const {
  return path_ / (raw_case.id + get_output_extension(model_.get_dataset_json().value("file_ending", ".nii.gz")));
}

void PredictionDirectory::check_inputs_preserved(const std::vector<RawCase>& cases) const {
  std::set<Path> input_paths;
  std::error_code ignored_error;
  for (const RawCase& raw_case : cases) {
    for (const Path& file_path : list_image_files(raw_case)) input_paths.insert(canonical(file_path, ignored_error));
  }
  for (const RawCase& raw_case : cases) {
    if (const Path output_path = get_output_path(raw_case);
        exists(output_path) && input_paths.contains(canonical(output_path)))
      throw InputError(fmt::format("output {} would overwrite an input image. Choose a different directory with -o",
                                   output_path.string()));
  }
}

std::optional<Json> PredictionDirectory::classify_case(const RawCase& raw_case, bool has_same_model, bool overwrite) {
  const Path output_path = get_output_path(raw_case);
  const auto add_pending_case = [&](std::optional<FileIdentity> replaceable_output) -> std::optional<Json> {
    pending_cases_.push_back({raw_case, std::move(replaceable_output)});
    return std::nullopt;
  };
  const auto make_conflict_error = [&](const std::string& origin) {
    return InputError(
        fmt::format("{}: the file exists and {}. Add --overwrite, or choose a different directory with -o",
                    output_path.string(), origin));
  };
  if (!exists(output_path)) return add_pending_case(std::nullopt);
  if (overwrite) return add_pending_case(FileIdentity::from_file(output_path));
  const Json* entry = journal_.find_entry(output_path.filename());
  if (entry == nullptr && !has_same_model) throw make_conflict_error("was not predicted by this model");
  // The origin of a label map without an entry is unknown, so write_prediction() compares it with a new prediction.
  if (entry == nullptr) return add_pending_case(std::nullopt);

  return with_json_error_context(output_path, [&]() -> std::optional<Json> {
    const FileIdentity recorded_output = FileIdentity::from_json(entry->at("output"));
    const FileIdentity output_identity = FileIdentity::from_file(output_path, &recorded_output);
    if (!output_identity.has_same_content(recorded_output)) return add_pending_case(std::nullopt);
    if (entry->at("model") != model_digest_)
      throw make_conflict_error("was predicted by another model or with other options");
    Json input_identities;
    try {
      input_identities = identify_image_files(raw_case, entry->at("inputs"));
    } catch (const InputError&) {
      return add_pending_case(std::nullopt);  // Reading the scan reports the error.
    }
    Json current_entry = make_journal_entry(raw_case, input_identities, output_identity);
    if (have_same_content(input_identities, entry->at("inputs"))) return current_entry;
    // A scan in another directory, or beside the recorded scan, does not replace the recorded scan.
    const auto has_same_value = [&](const char* key) {
      return dump_json(current_entry[key]) == dump_json(entry->at(key));
    };
    const std::string recorded_name = entry->at("input_name");
    if ((!has_same_value("input_directory") && !has_same_value("relative_input_directory")) ||
        (!has_same_value("input_name") && exists(get_input_directory(raw_case) / recorded_name)))
      throw make_conflict_error(fmt::format("was predicted from another scan, {}/{}",
                                            entry->at("input_directory").get<std::string>(), recorded_name));
    return add_pending_case(output_identity);
  });
}

Json PredictionDirectory::make_journal_entry(const RawCase& raw_case, const Json& input_identities,
                                             const FileIdentity& output_identity) const {
  const Path input_directory = get_input_directory(raw_case);
  return {{"model", model_digest_},
          {"input_directory", input_directory.string()},
          {"relative_input_directory", relative(input_directory, path_).string()},
          {"input_name", raw_case.image_paths[0].filename().string()},
          {"inputs", input_identities},
          {"output", output_identity.to_json()}};
}

Json PredictionDirectory::read_record() const {
  return exists(record_path_) ? read_json(record_path_) : Json::object();
}

void PredictionDirectory::write_model_metadata(const Json& previous_record, const Path& input_directory,
                                               bool is_resuming) const {
  const std::map<std::string, Json> metadata_files{{"dataset.json", model_.get_dataset_json()},
                                                   {"plans.json", model_.get_plans().document}};
  const auto previous_names = previous_record.value("written", std::set<std::string>{});
  std::set<std::string> written_names = previous_names;
  for (const auto& [file_name, json] : metadata_files) {
    if (!exists(path_ / file_name)) {
      written_names.insert(file_name);
    } else if (!is_resuming && previous_names.contains(file_name)) {
      write_json(path_ / file_name, json);
    }
  }
  if (!is_resuming || written_names != previous_names)
    write_json(record_path_,
               {{"model", model_.get_identity()}, {"input", input_directory.string()}, {"written", written_names}});
  for (const auto& [file_name, json] : metadata_files) {
    if (!exists(path_ / file_name)) write_json(path_ / file_name, json);
  }
}

bool PredictionDirectory::write_prediction(const PendingCase& pending_case, const Json& input_identities,
                                           const Scan& prediction, int thread_count) const {
  const Path output_path = get_output_path(pending_case.raw_case);
  return journal_.append_entry(output_path.filename(), [&] {
    if (!matches_model_identity(read_record(), model_))
      throw InputError(
          fmt::format("{} is in use by another job. Choose a different directory with -o", path_.string()));
    if (!exists(output_path) || (pending_case.replaceable_output && pending_case.replaceable_output->has_same_content(
                                                                        FileIdentity::from_file(output_path)))) {
      write_labels(output_path, prediction, thread_count);
    } else if (!matches_prediction(output_path, prediction)) {
      return Json();
    }
    return make_journal_entry(pending_case.raw_case, input_identities, FileIdentity::from_file(output_path));
  });
}

}  // namespace augscope
