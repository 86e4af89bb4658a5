#include "ui/shell/models/session.h"

#include <fstream>

#include "base/text.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope {

Session::Session(PreviewOptions options, std::shared_ptr<const Scan> scan, std::shared_ptr<const Config> config)
    : settings_(std::move(options), document_),
      input_model_(std::move(scan), settings_, job_tracker_),
      preview_controller_(std::move(config), document_, settings_, input_model_, job_tracker_) {
  connect(&input_model_, &InputModel::source_loaded, this, [this](std::optional<int> batch_size) {
    settings_.reset_batch_size(batch_size.value_or(settings_.get_options().batch_size),
                               input_model_.get_source().replay.has_value());
  });
}

Session::FileKind Session::detect_file_kind(const Path& path) {
  std::error_code ignored_error;
  if (path.filename() == AuditReport::kFileName || exists(path / AuditReport::kFileName, ignored_error))
    return FileKind::Report;
  if (is_directory(path, ignored_error))
    return RunDirectory{path}.has_run_record()          ? FileKind::Run
           : exists(path / "plans.json", ignored_error) ? FileKind::Model
                                                        : FileKind::Dataset;
  if (to_lower_case(path.extension().string()) != ".json") return FileKind::Volume;
  std::string file_prefix(1 << 16, '\0');
  std::ifstream(path).read(file_prefix.data(), std::ssize(file_prefix));
  const auto has_key = [&](const char* key) { return file_prefix.find(key) != std::string::npos; };
  return path.filename() == "dataset.json" || has_key("\"IMAGE\"") ? FileKind::Dataset
         : has_key("\"data_identifier\"")                          ? FileKind::Plans
                                                                   : FileKind::Config;
}

void Session::open_files(const std::vector<Path>& paths) {
  std::vector<Path> volume_paths;
  std::ranges::copy_if(paths, std::back_inserter(volume_paths),
                       [](const Path& path) { return detect_file_kind(path) == FileKind::Volume; });
  input_model_.open_volumes(volume_paths);
  for (const Path& path : paths) {
    const FileKind file_kind = detect_file_kind(path);
    if (file_kind == FileKind::Config) document_.open_config(path);
    if (file_kind == FileKind::Dataset) input_model_.open_dataset(path);
    if (file_kind == FileKind::Plans) input_model_.open_plans(path);
    if (file_kind == FileKind::Model) input_model_.open_model_directory(path);
    if (file_kind == FileKind::Report) audit_model_.open_report(path);
    if (file_kind == FileKind::Run) Q_EMIT run_dropped(to_qstring(path));
  }
}

InputModel::RecordedSampleCallback Session::make_recorded_sample_callback() {
  return [this, discarded_text = document_.get_text()](std::uint64_t seed, std::uint64_t step,
                                                       const ConfigText& config_text) {
    // The input is already loaded for this step, and InputModel::source_changed follows.
    const QSignalBlocker signal_blocker(settings_);
    settings_.set_seed_and_step(seed, step);
    if (document_.open_copy(config_text, discarded_text)) preview_controller_.discard_config();
  };
}

void Session::open_replay(const RunDirectory& run_directory, std::optional<std::uint64_t> step) {
  input_model_.open_replay(run_directory, step, make_recorded_sample_callback());
}

void Session::open_audited_case(const AuditSelection& selection) {
  input_model_.open_audited_case(selection, make_recorded_sample_callback());
}

void Session::advance_seed_or_step(int offset) {
  const auto apply_offset = [offset](std::uint64_t value) { return offset < 0 && value == 0 ? 0 : value + offset; };
  const PreviewOptions& options = settings_.get_options();
  if (input_model_.get_source().depends_on_step()) {
    settings_.set_seed_and_step(options.seed, apply_offset(options.step));
  } else {
    settings_.set_seed(apply_offset(options.seed));
  }
}

void Session::write_overrides() {
  if (document_.get_root_node() == nullptr) {
    Q_EMIT job_tracker_.job_failed(tr("Cannot write the overrides: the config is not a valid JSON object"));
    return;
  }
  document_.write_overrides(settings_.get_options().overrides);
  settings_.clear_overrides();
}

}  // namespace augscope
