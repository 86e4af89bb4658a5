#include "analysis/audit/audit.h"

#include <regex>
#include <set>

#include "analysis/audit/case_selection.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/progress.h"
#include "base/text.h"
#include "config/suggestions.h"
#include "datasets/preprocessed/dataset_preparation.h"
#include "formats/sha256.h"
#include "inference/result_journal.h"
#include "metrics/segmentation_metrics.h"
#include "ops/scan_conversion.h"
#include "pipeline/pipeline.h"
#include "runs/run_directory.h"

namespace augscope {
namespace {

RawDataset open_labeled_dataset(const Path& dataset_path) {
  if (is_preprocessed(dataset_path))
    throw InputError(
        fmt::format("{} is a preprocessed dataset; an audit requires the raw dataset", dataset_path.string()));
  RawDataset raw_dataset = RawDataset::open(dataset_path);
  if (raw_dataset.cases.empty()) throw_if_errors(dataset_path, raw_dataset.errors);
  return raw_dataset;
}

std::vector<Shift> select_shifts(const std::vector<std::string>& shift_names) {
  std::vector<Shift> shifts = Shift::get_all_shifts();
  std::vector<std::string> known_names;
  for (const Shift& shift : shifts) known_names.push_back(to_lower_case(shift.name));
  std::set<std::string> requested_names{known_names[0]};
  for (const std::string& shift_name : shift_names) {
    if (std::ranges::count(known_names, to_lower_case(shift_name)) == 0)
      throw InputError(fmt::format("unknown shift {}{}\nAvailable shifts: {}", quote_text(shift_name),
                                   format_suggestions(find_closest_names(to_lower_case(shift_name), known_names)),
                                   join(known_names)));
    requested_names.insert(to_lower_case(shift_name));
  }
  std::erase_if(shifts, [&](const Shift& shift) {
    return !shift_names.empty() && !requested_names.contains(to_lower_case(shift.name));
  });
  return shifts;
}

/// Removes the default trainer prefix and plans suffix from `directory_name`.
std::string shorten_model_name(const std::string& directory_name) {
  return std::regex_replace(directory_name, std::regex("^nnUNetTrainerNoMirroring-|__nnUNetPlans__3d_fullres$"), "");
}

/// Loads the config that `model` was trained with. Returns null if its run directory contains no readable config.
std::shared_ptr<const Config> load_training_config(const Model& model) {
  try {
    return load_config(RunDirectory{model.get_directory() / ("fold_" + model.get_folds()[0])}.read_config());
  } catch (const Error&) {
    return nullptr;
  }
}

/// Preprocesses `scan` for `model`, and converts its labels to the model's numbering.
PreprocessResult preprocess_labeled_scan(const Scan& scan, const Model& model,
                                         const std::optional<ClassMatching>& class_matching, int thread_count) {
  PreprocessResult result = model.preprocess_input(scan, thread_count);
  if (class_matching)
    result.scan.labels =
        class_matching->renumber_reference_labels(result.scan.labels, result.scan.image.grid.shape.size());
  return result;
}

RawCase find_audited_case(const AuditReport& report, std::size_t case_index) {
  const RawDataset raw_dataset = open_labeled_dataset(report.dataset_path);
  const AuditReport::Case& audit_case = report.cases.at(case_index);
  auto match = std::ranges::find(raw_dataset.cases, audit_case.name, &RawCase::id);
  if (match == raw_dataset.cases.end())
    match = std::ranges::find(raw_dataset.cases, audit_case.name, &RawCase::positional_id);
  if (match == raw_dataset.cases.end())
    throw InputError(fmt::format("dataset {} no longer contains case {}", report.dataset_path, audit_case.name));
  if (!audit_case.files_digest.empty() && audit_case.files_digest != compute_files_digest(*match))
    throw InputError(fmt::format("the files of case {} in {} have changed since the audit; run the audit again",
                                 audit_case.name, report.dataset_path));
  return *match;
}

std::map<std::string, std::uint32_t> get_checkpoint_checksums(const Model& model) {
  const Json checksums = model.get_identity().at("checkpoints");
  std::map<std::string, std::uint32_t> checksum_by_fold;
  for (std::size_t fold_index = 0; const std::string& fold : model.get_folds())
    checksum_by_fold[fold] = checksums.at(fold_index++).get<std::uint32_t>();
  return checksum_by_fold;
}

/// Returns the entry of `report` for `model`. Throws InputError if the model's weights have changed since the audit.
const AuditReport::ModelInfo& find_audited_model(const AuditReport& report, const Model& model) {
  const auto checksums = get_checkpoint_checksums(model);
  const auto match = std::ranges::find_if(report.models, [&](const AuditReport::ModelInfo& model_info) {
    const auto& recorded_checksums = model_info.checkpoint_checksums;
    return recorded_checksums.empty() || std::ranges::includes(recorded_checksums, checksums);
  });
  if (match == report.models.end())
    throw InputError(fmt::format("the checkpoints in {} have changed since the audit; run the audit again",
                                 model.get_directory().string()));
  return *match;
}

class AuditRunner {
 public:
  AuditRunner(const AuditOptions& options, Device device, const AuditOptions::MessageCallback& on_warning)
      : options_(options),
        on_warning_(on_warning),
        device_(std::move(device)),
        raw_dataset_(open_labeled_dataset(options.dataset_path)),
        report_{canonical(Path(options.dataset_path)), options.seed, !options.use_all_cases, {}, {}, {}} {
    const std::vector<Shift> shifts = select_shifts(options.shift_names);
    add_warnings(options.dataset_path, raw_dataset_.warnings);
    report_.errors = raw_dataset_.errors;
    for (const std::string& directory : options.model_directories) add_model(directory);
    scheme_ = raw_dataset_.is_data_list() ? models_[0].get_label_scheme()
                                          : LabelScheme::from_file(raw_dataset_.source_path / "dataset.json");
    for (std::size_t model_index = 0; model_index < models_.size(); ++model_index) {
      check_channels(models_[model_index]);
      match_classes(models_[model_index], report_.models[model_index]);
    }
    selection_ = CaseSelection::from_dataset(raw_dataset_, models_, options, device_.get_thread_count());
    add_warnings(options.dataset_path, selection_.warnings);
    check_labels_declared();
    initialize_shift_results(shifts);
  }

  AuditReport run(const AuditOptions::MessageCallback& on_start) && {
    on_start(fmt::format("Scoring {} of {} cases{} under {}{}{})", selection_.cases.size(), raw_dataset_.cases.size(),
                         report_.is_held_out ? ", which no model was trained on," : "", pipelines_.size(),
                         pipelines_.size() == 1 ? " condition (" : " conditions (", device_.get_description()));
    if (!options_.journal_path.empty()) journal_.emplace(options_.journal_path);
    ProgressBar progress_bar("Auditing", selection_.cases.size() * models_.size() * pipelines_.size());
    for (const CaseSelection::SelectedCase& selected_case : selection_.cases) {
      try {
        add_case(selected_case, progress_bar);
      } catch (const InputError& error) {
        report_.errors.push_back(fmt::format("case {}: {}", selected_case.identity.raw_case.id, error.what()));
      }
    }
    if (report_.cases.empty()) throw_if_errors(options_.dataset_path, report_.errors);
    return std::move(report_);
  }

 private:
  void add_warnings(const std::string& source_name, const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      report_.warnings.push_back(fmt::format("{}: {}", source_name, warning));
      on_warning_(fmt::format("{}: warning: {}", source_name, warning));
    }
  }

  void add_model(const Path& directory) {
    ModelOptions model_options = options_.model_options;
    model_options.directory = directory;
    const Model& model = models_.emplace_back(model_options, device_);
    add_warnings(directory, model.get_warnings());
    const std::size_t model_index = report_.models.size();
    const Path canonical_directory = canonical(model.get_directory());
    std::string model_name = model_index < options_.model_names.size()
                                 ? options_.model_names[model_index]
                                 : shorten_model_name(canonical_directory.filename());
    if (std::ranges::count(report_.models, model_name, &AuditReport::ModelInfo::name) > 0)
      model_name += fmt::format(" ({})", model_index + 1);
    report_.models.push_back({.name = model_name,
                              .directory = canonical_directory,
                              .checkpoint_name = model_options.checkpoint_name,
                              .use_mirroring = !model.get_mirror_axes().empty(),
                              .training_orientation = model.get_plans().training_orientation.value_or(""),
                              .allow_degenerate = model_options.allow_degenerate,
                              .checkpoint_checksums = get_checkpoint_checksums(model)});
  }

  /// Returns the name of the dataset or, for a data list, which declares no labels or channels, of the first model.
  [[nodiscard]] std::string describe_reference() const {
    return raw_dataset_.is_data_list() ? models_[0].get_directory().string() : options_.dataset_path;
  }

  void check_channels(const Model& model) const {
    if (const std::size_t channel_count = model.get_plans().channel_normalizations.size();
        channel_count != get_channel_count())
      throw InputError(fmt::format("{} has {} input channels, but {} has {}", model.get_directory().string(),
                                   channel_count, describe_reference(), get_channel_count()));
    if (raw_dataset_.is_data_list()) return;
    const std::vector<std::string> model_channels = parse_channel_names(model.get_dataset_json());
    const std::vector<std::string> dataset_channels = parse_channel_names(raw_dataset_.dataset_json);
    if (model_channels != dataset_channels && std::ranges::is_permutation(model_channels, dataset_channels))
      throw InputError(fmt::format("{} has the channel order {}, but {} has {}. Renumber the dataset's channels",
                                   model.get_directory().string(), join(model_channels), describe_reference(),
                                   join(dataset_channels)));
  }

  void match_classes(const Model& model, AuditReport::ModelInfo& model_info) {
    const std::string context =
        fmt::format("{} has different labels than {}", model.get_directory().string(), describe_reference());
    model_info.class_matching = with_error_context(context, [&] {
      return ClassMatching::from_schemes(scheme_, model.get_label_scheme(), options_.match_by_value);
    });
    add_warnings(context, model_info.class_matching->warnings);
  }

  /// Throws InputError if a selected case has a label that the dataset's dataset.json does not declare.
  void check_labels_declared() const {
    if (raw_dataset_.is_data_list()) return;
    std::vector<std::string> errors;
    for (const CaseSelection::SelectedCase& selected_case : selection_.cases) {
      std::vector<int> undeclared_labels = selected_case.identity.label_values;
      std::erase_if(undeclared_labels, [this](int label) {
        return (label >= 0 && label <= scheme_.max_label) || label == scheme_.ignore_label;
      });
      if (!undeclared_labels.empty())
        errors.push_back(fmt::format("{} has labels that dataset.json does not declare: {}",
                                     selected_case.identity.raw_case.id, join_truncated(undeclared_labels)));
    }
    throw_if_errors(options_.dataset_path, errors);
  }

  void initialize_shift_results(const std::vector<Shift>& shifts) {
    std::vector<std::shared_ptr<const Config>> training_configs;
    for (const Model& model : models_) training_configs.push_back(load_training_config(model));
    for (const Shift& shift : shifts) {
      AuditReport::ShiftResult& shift_result =
          report_.shifts.emplace_back(AuditReport::ShiftResult{shift.name, shift.kind, {}, {}});
      for (const auto& config : training_configs)
        shift_result.seen_in_training.push_back(config ? std::optional(shift.is_enabled_in(*config)) : std::nullopt);
      for (const double strength : shift.list_strengths(options_.level_count)) {
        shift_result.levels.push_back({strength, shift.make_config(strength, static_cast<int>(get_channel_count())),
                                       false, std::vector<AuditReport::CaseScores>(models_.size())});
        serialized_configs_ += dump_json(shift_result.levels.back().config);
        pipelines_.emplace_back(load_config({shift.name, dump_json(shift_result.levels.back().config), {}}));
      }
    }
  }

  /// Scores `selected_case` with every model and adds it to the report. If it throws, no score is added.
  void add_case(const CaseSelection::SelectedCase& selected_case, ProgressBar& progress_bar) {
    const CaseIdentity& identity = selected_case.identity;
    if (!identity.error.empty()) throw InputError(identity.error);
    const Scan scan = identity.raw_case.read_scan();
    std::set<std::string> warnings;
    std::vector<Json> model_results;
    for (std::size_t model_index = 0; model_index < models_.size(); ++model_index) {
      model_results.push_back(score_or_resume_case(selected_case, scan, model_index, progress_bar));
      warnings.merge(model_results.back().at("warnings").get<std::set<std::string>>());
    }
    report_.cases.push_back({identity.raw_case.id, selected_case.dataset_index, identity.files_digest});
    for (std::size_t model_index = 0; model_index < models_.size(); ++model_index) {
      report_.models[model_index].folds_by_case.push_back(selected_case.folds_by_model[model_index]);
      auto level_result = model_results[model_index].at("levels").begin();
      for (AuditReport::ShiftResult& shift_result : report_.shifts) {
        for (AuditReport::Level& level : shift_result.levels) {
          const Json& dice = level_result->at("dice");
          level.model_scores[model_index].dice_by_case.push_back(dice.is_null() ? NAN : dice.get<double>());
          level.is_applied = level.is_applied || level_result->at("applied") == true;
          ++level_result;
        }
      }
    }
    add_warnings(identity.raw_case.id, {warnings.begin(), warnings.end()});
  }

  /// Returns the result of score_case(), from the journal if that has a result for the same inputs and options.
  Json score_or_resume_case(const CaseSelection::SelectedCase& selected_case, const Scan& scan, std::size_t model_index,
                            ProgressBar& progress_bar) const {
    const Model model = models_[model_index].select_folds(selected_case.folds_by_model[model_index]);
    const AuditReport::ModelInfo& model_info = report_.models[model_index];
    const SampleKey sample_key{report_.seed, selected_case.dataset_index};
    const std::string journal_key = compute_sha256(dump_json(Json::array(
        {model.compute_digest(), model_info.allow_degenerate, model_info.class_matching->to_json(),
         selected_case.identity.files_digest, report_.seed, selected_case.dataset_index, serialized_configs_})));
    if (const Json* entry = journal_ ? journal_->find_entry(journal_key) : nullptr) {
      for (std::size_t i = 0; i < pipelines_.size(); ++i) progress_bar.advance();
      return *entry;
    }
    Json result = score_case(scan, model, *model_info.class_matching, sample_key, progress_bar);
    if (journal_) journal_->append_entry(journal_key, [&] { return result; });
    return result;
  }

  /// Returns the "warnings" about `scan` and, under "levels", its "dice" and "applied" flag for each of `pipelines_`.
  Json score_case(const Scan& scan, const Model& model, const ClassMatching& class_matching, SampleKey sample_key,
                  ProgressBar& progress_bar) const {
    const PreprocessResult preprocessed_case =
        preprocess_labeled_scan(scan, model, class_matching, device_.get_thread_count());
    const Sample clean_sample = make_audit_sample(preprocessed_case.scan, model.get_label_scheme());
    Json result{{"warnings", preprocessed_case.scan.image.warnings}};
    for (const Pipeline& pipeline : pipelines_) {
      Sample sample = clean_sample;
      const bool is_applied = apply_shift(pipeline, sample_key, sample);
      const Labels prediction =
          model.predict_labels(sample, preprocessed_case.crop_geometry, throw_if_interrupted).labels;
      const double dice = compute_mean_dice(
          compute_confusion_matrix(scan.labels.voxels.get(), prediction.voxels.get(), scan.image.grid.shape.size()),
          class_matching);
      if (std::isnan(dice))
        result["warnings"].push_back(
            "the reference has no foreground, so the case is in a mean only where the model predicts some");
      result["levels"].push_back({{"dice", dice}, {"applied", is_applied}});
      progress_bar.advance();
    }
    return result;
  }

  /// Applies `pipeline` to `sample` on the host, since inference dominates the run time on any device. Returns false if
  /// a transform was skipped.
  bool apply_shift(const Pipeline& pipeline, SampleKey sample_key, Sample& sample) const {
    const Device host_device("cpu", device_.get_thread_count());
    const Trace trace =
        pipeline.sample_trace(sample_key, sample.shape, static_cast<int>(sample.channels.size()), sample.anatomy);
    bool is_applied = true;
    for (std::size_t step_index = 0; step_index < trace.steps.size(); ++step_index) {
      const ChannelStatusList statuses = download_statuses(host_device, trace.apply(step_index, host_device, sample));
      is_applied = is_applied && (trace.steps[step_index].role != TraceStep::Role::Transform ||
                                  describe_skip_reason(statuses).empty());
    }
    return is_applied;
  }

  [[nodiscard]] std::size_t get_channel_count() const {
    return raw_dataset_.is_data_list() ? models_[0].get_plans().channel_normalizations.size()
                                       : parse_channel_names(raw_dataset_.dataset_json).size();
  }

  const AuditOptions& options_;
  const AuditOptions::MessageCallback& on_warning_;
  Device device_;
  RawDataset raw_dataset_;
  LabelScheme scheme_;  ///< The labels of the references.
  std::vector<Model> models_;
  CaseSelection selection_;
  std::vector<Pipeline> pipelines_;  ///< One pipeline per strength level of each shift.
  std::string serialized_configs_;   ///< The concatenated configs of `pipelines_`.
  std::optional<ResultJournal> journal_;
  AuditReport report_;
};

}  // namespace

AuditReport AuditOptions::run_audit(const Device& device, const MessageCallback& on_start,
                                    const MessageCallback& on_warning) const {
  return AuditRunner(*this, device, on_warning).run(on_start);
}

Sample make_audit_sample(const Scan& scan, const LabelScheme& scheme) {
  Sample sample = to_sample(Device(), scan, NormalizationMode::None);
  if (!scheme.ignore_label) return sample;
  const Label* source_labels = scan.labels.voxels.get();
  sample.labels.voxels = Device().allocate<Label>(sample.shape.size());
  std::replace_copy(source_labels, source_labels + sample.shape.size(), sample.labels.voxels.get(),
                    static_cast<Label>(*scheme.ignore_label), kIgnoreLabel);
  std::erase(sample.labels.values, *scheme.ignore_label);
  sample.labels.add_value(kIgnoreLabel);
  return sample;
}

PreprocessResult preprocess_audit_case(const AuditReport& report, std::size_t case_index, const Model& model,
                                       int thread_count) {
  const RawCase raw_case = find_audited_case(report, case_index);
  const AuditReport::ModelInfo& model_info = find_audited_model(report, model);
  return with_error_context("case " + raw_case.id, [&] {
    return preprocess_labeled_scan(raw_case.read_scan(), model, model_info.class_matching, thread_count);
  });
}

}  // namespace augscope
