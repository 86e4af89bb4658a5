#include "ui/input/models/input_model.h"

#include "base/interrupt.h"
#include "base/text.h"
#include "datasets/sampling/preprocessed_case.h"
#include "datasets/scan_source.h"
#include "datasets/training_orientation.h"
#include "image/label_alignment.h"
#include "io/file_formats.h"
#include "io/scan_io.h"
#include "labels/label_pairs.h"
#include "runs/non_finite_step_record.h"
#include "ui/common/models/qstring_conversion.h"

namespace augscope {
namespace {

/// Replaces `source` with `scan`, whose labels are from the file `labels_path`. Plans that belong to a dataset are
/// dropped; plans that the user opened are kept.
void set_standalone_scan(InputSource& source, Scan scan, const Path& labels_path = {}) {
  source = {nullptr, source.case_list ? nullptr : source.plans, source.use_plans};
  source.label_scheme = find_label_scheme(labels_path, scan.image.warnings);
  source.scan = std::make_shared<Scan>(std::move(scan));
}

void attach_label_map(InputSource& source, const Volume& label_map) {
  if (!source.scan) throw InputError(fmt::format("cannot open the label map {}: open a scan first", label_map.name));
  Scan scan = *source.scan;
  scan.labels = align_label_map(scan.image, label_map);
  source.label_scheme = find_label_scheme(label_map.name, scan.image.warnings);
  source.scan = std::make_shared<Scan>(std::move(scan));
}

/// Returns one path per volume in `file_paths`, which may list both the header and the data file of a volume.
std::vector<Path> list_header_files(const std::vector<Path>& file_paths) {
  std::vector<Path> header_paths;
  for (const Path& file_path : file_paths) {
    if (const Path header_path = find_header_file(file_path); std::ranges::count(header_paths, header_path) == 0)
      header_paths.push_back(header_path);
  }
  for (const Path& header_path : std::vector(header_paths)) {
    for (const Path& file_path : list_volume_files(header_path)) {
      if (file_path != header_path) std::erase(header_paths, file_path);
    }
  }
  return header_paths;
}

void read_dropped_volumes(InputSource& source, const std::vector<Path>& volume_paths) {
  if (volume_paths.size() > 2)
    throw InputError(fmt::format("expected at most 2 volumes (a scan and its label map), got {}", volume_paths.size()));
  Volume first_volume = read_volume(volume_paths.at(0));
  if (volume_paths.size() == 1) {
    if (source.scan && source.scan->image.name != kPhantomName && is_probable_label_map(first_volume)) {
      // The scan leaves its dataset, as any dropped scan does.
      set_standalone_scan(source, *source.scan);
      attach_label_map(source, first_volume);
    } else {
      set_standalone_scan(source, {std::move(first_volume), {}});
    }
    return;
  }
  Volume second_volume = read_volume(volume_paths[1]);
  if (is_probable_label_map(first_volume) == is_probable_label_map(second_volume))
    throw InputError(fmt::format("cannot determine whether {} or {} is the label map: open them from the File menu",
                                 volume_paths[0].string(), volume_paths[1].string()));
  if (is_probable_label_map(first_volume)) std::swap(first_volume, second_volume);
  set_standalone_scan(source, {std::move(first_volume), {}});
  attach_label_map(source, second_volume);
}

/// Returns the names of the fold directories among which the user must choose to load the model in `directory`: the
/// finished folds if they are not one ensemble, or the unfinished folds if none is finished.
std::vector<std::string> list_fold_directory_choices(const Path& directory) {
  std::vector<std::string> directory_names;
  for (const std::string& fold : list_fold_choices({.directory = directory})) directory_names.push_back("fold_" + fold);
  if (!directory_names.empty()) return directory_names;
  for (const std::string& entry_name : list_directory(directory)) {
    const std::optional<std::string> checkpoint_name =
        entry_name.starts_with("fold_") ? RunDirectory{directory / entry_name}.find_default_checkpoint_name()
                                        : std::nullopt;
    if (checkpoint_name == "final") return {};
    if (checkpoint_name) directory_names.push_back(entry_name);
  }
  return directory_names;
}

}  // namespace

InputModel::InputModel(std::shared_ptr<const Scan> scan, const PreviewSettings& settings, JobTracker& job_tracker)
    : settings_(settings),
      source_{std::move(scan)},
      preview_input_(source_.scan ? PreviewInput::from_raw_scan(*source_.scan, std::nullopt) : PreviewInput{}),
      last_loaded_source_(source_),
      read_worker_(job_tracker),
      planning_worker_(job_tracker) {
  connect(&settings, &PreviewSettings::seed_or_step_changed, this, [this] {
    if (!source_.depends_on_step()) return;
    update_source([step = settings_.get_options().step](InputSource& source) {
      // The step selects the case. A different seed resamples the transform parameters without changing the case.
      if (source.replay) source.replay->step = step;
    });
  });
  connect(&settings, &PreviewSettings::batch_changed, this, [this] {
    if (source_.depends_on_sample_index()) update_source([](InputSource& /*source*/) {});
  });
}

void InputModel::update_source(std::function<void(InputSource&)> modify_source,
                               std::function<void()> completion_callback) {
  read_worker_.enqueue_job([this, modify_source = std::move(modify_source),
                            completion_callback = std::move(completion_callback),
                            options = settings_.get_options()](const Worker::JobContext& job_context) {
    InputSource source = last_loaded_source_;
    modify_source(source);
    const int sample_index =
        source.replay ? std::min(options.sample_index, source.replay->settings.batch_size - 1) : options.sample_index;
    const PreviewInput preview_input = source.load_input(sample_index, options.thread_count);
    job_context.throw_if_cancelled();
    last_loaded_source_ = source;
    job_context.post_result([=, this] {
      set_source(source, preview_input);
      if (completion_callback) completion_callback();
      Q_EMIT source_changed();
    });
  });
}

void InputModel::set_source(const InputSource& source, const PreviewInput& preview_input) {
  const PatchSource* patch_source = preview_input.patch_source.get();
  const bool has_new_plans =
      patch_source != nullptr &&
      (!preview_input_.patch_source || source.plans != source_.plans || source.case_list != source_.case_list);
  std::optional<int> batch_size;
  if (source.replay) {
    batch_size = source.replay->settings.batch_size;
  } else if (source.audit_input || has_new_plans) {
    batch_size = preview_input.patch_source->plans.batch_size;
  }
  if (source.case_list != source_.case_list) planning_worker_.cancel_jobs();
  source_ = source;
  preview_input_ = preview_input;
  Q_EMIT source_loaded(batch_size);
  // A model stays loaded only while its input is prepared as `augscope predict` prepares it.
  const auto matches_model = [this](const Plans& plans) {
    return plans.get_preprocessing_settings() == model_->get_plans().get_preprocessing_settings() &&
           (!source_.scan || plans.training_orientation == model_->get_plans().training_orientation);
  };
  if (model_ && (patch_source == nullptr || !matches_model(patch_source->plans))) set_model(nullptr);
}

std::optional<ActivePlans> InputModel::find_plans() const {
  if (const std::shared_ptr<const PatchSource>& patch_source = preview_input_.patch_source;
      patch_source && !source_.audit_input)
    return ActivePlans{patch_source->plans, preview_input_.metadata.label_scheme, patch_source->plans_path};
  return source_.plans ? std::optional(*source_.plans) : std::nullopt;
}

void InputModel::set_model(std::shared_ptr<const Model> model) {
  model_ = std::move(model);
  Q_EMIT model_changed();
}

void InputModel::open_scan(const Path& image_path, const Path& labels_path) {
  update_source(
      [=](InputSource& source) { set_standalone_scan(source, read_scan(image_path, labels_path), labels_path); },
      [=, this] {
        if (image_path != kPhantomName) Q_EMIT input_opened(to_qstring(absolute(image_path)));
      });
}

void InputModel::open_labels(const Path& labels_path) {
  update_source([=](InputSource& source) { attach_label_map(source, read_volume(labels_path)); });
}

void InputModel::open_volumes(const std::vector<Path>& volume_paths) {
  if (volume_paths.size() == 1 && volume_paths[0] == kPhantomName) {
    open_scan(kPhantomName);
  } else if (!volume_paths.empty()) {
    update_source([=](InputSource& source) { read_dropped_volumes(source, list_header_files(volume_paths)); },
                  [this] { Q_EMIT input_opened(to_qstring(absolute(Path(preview_input_.scan->image.name)))); });
  }
}

void InputModel::open_dataset(const Path& path) {
  const auto load_source = [=](InputSource& source) {
    source = {.case_list = std::make_shared<CaseList>(CaseList::open(path))};
    source.read_case();
  };
  update_source(load_source, [this] {
    requested_case_index_ = 0;
    Q_EMIT input_opened(to_qstring(source_.case_list->source_path));
    if (source_.case_list->raw_dataset) start_planning();
  });
}

void InputModel::start_planning() {
  const int thread_count = Device("cpu", settings_.get_options().thread_count).get_thread_count();
  planning_worker_.replace_jobs(
      [this, thread_count, case_list = source_.case_list](const Worker::JobContext& job_context) {
        job_context.post_result(
            [this, case_list,
             plans = std::make_shared<ActivePlans>(case_list->load_or_create_plans(thread_count, job_context))] {
              update_source([=](InputSource& source) {
                if (source.case_list == case_list && !source.plans) source.plans = plans;
              });
            });
      });
}

void InputModel::open_plans(const Path& path) {
  update_source([=](InputSource& source) {
    if (!source.scan && (source.case_list || source.replay || source.audit_input))
      throw InputError(fmt::format("cannot apply {} to a preprocessed case: open a raw scan first", path.string()));
    Plans plans = Plans::read(path);
    load_training_orientation(plans, absolute(path).parent_path());
    source.plans = std::make_shared<ActivePlans>(
        ActivePlans{std::move(plans), PreprocessedCase::read_adjacent_label_scheme(path), absolute(path)});
    source.use_plans = true;
  });
}

void InputModel::open_model(const ModelOptions& model_options) {
  load_model([model_options] { return model_options; });
}

void InputModel::open_model_directory(const Path& directory) {
  load_model([this, directory] {
    const std::vector<std::string> directory_names = list_fold_directory_choices(directory);
    if (directory_names.size() > 1) {
      QStringList choices;
      for (const std::string& directory_name : directory_names) choices << to_qstring(directory_name);
      QMetaObject::invokeMethod(
          this, [=, this] { Q_EMIT fold_choice_required(to_qstring(directory), choices); }, Qt::QueuedConnection);
      throw InterruptedError("a fold must be chosen");
    }
    const RunDirectory run_directory{directory_names.empty() ? directory : directory / directory_names[0]};
    return ModelOptions{.directory = run_directory.path,
                        .checkpoint_name = run_directory.find_default_checkpoint_name().value_or("final"),
                        .use_mirroring = false};
  });
}

void InputModel::load_model(std::function<ModelOptions()> select_options) {
  const auto model = std::make_shared<std::shared_ptr<const Model>>();
  const auto load_source = [model, select_options = std::move(select_options),
                            options = settings_.get_options()](InputSource& source) {
    *model = std::make_shared<Model>(select_options(), Device(options.device_name, options.thread_count));
    const Model& loaded_model = **model;
    const std::shared_ptr<const PatchSource> patch_source =
        source.scan ? nullptr : source.load_input(0, options.thread_count).patch_source;
    if (patch_source &&
        patch_source->plans.get_preprocessing_settings() != loaded_model.get_plans().get_preprocessing_settings())
      throw InputError(fmt::format(
          "{}: the model's preprocessing settings differ from those of the open case; open a raw scan first",
          loaded_model.get_directory().string()));
    source.plans = std::make_shared<ActivePlans>(ActivePlans{loaded_model.get_plans(), loaded_model.get_label_scheme(),
                                                             absolute(loaded_model.get_directory()) / "plans.json"});
    source.use_plans = true;
  };
  update_source(load_source, [=, this] { set_model(*model); });
}

void InputModel::open_replay(const RunDirectory& run_directory, std::optional<std::uint64_t> step,
                             const RecordedSampleCallback& callback) {
  const auto config_text = std::make_shared<ConfigText>();
  const auto load_source = [=](InputSource& source) {
    *config_text = run_directory.read_config();
    if (const ConfigCheckResult result = check_config(*config_text); result.config)
      run_directory.check_bank_unchanged(*result.config);
    const RunRecord record = run_directory.read_record({&RunRecord::settings});
    source = {.replay = StepReplay{run_directory, *record.settings,
                                   step ? *step : NonFiniteStepRecord::open(run_directory.path).step, !step,
                                   record.dataset_source}};
  };
  update_source(load_source,
                [=, this] { callback(source_.replay->settings.seed, source_.replay->step, *config_text); });
}

void InputModel::open_audited_case(const AuditSelection& selection, const RecordedSampleCallback& callback) {
  const auto model = std::make_shared<std::shared_ptr<const Model>>();
  const auto load_source = [=, options = settings_.get_options()](InputSource& source) {
    *model = std::make_shared<Model>(selection.get_model_options(), Device(options.device_name, options.thread_count));
    source = {.audit_input = selection.load_input(**model, Device("cpu", options.thread_count).get_thread_count())};
  };
  update_source(load_source, [=, this] {
    callback(selection.report->seed, selection.report->cases[selection.find_worst_case_index()].step,
             selection.make_config_text());
    set_model(*model);
  });
}

void InputModel::set_case_index(int case_index) {
  if (!source_.case_list) return;
  requested_case_index_ = std::clamp(case_index, 0, static_cast<int>(source_.case_list->case_ids.size()) - 1);
  update_source([this, target_case_index = requested_case_index_.load()](InputSource& source) {
    if (target_case_index != requested_case_index_ || !source.case_list)
      throw InterruptedError("superseded by a newer request");
    source.case_index = target_case_index;
    source.read_case();
  });
}

void InputModel::set_plans_enabled(bool is_enabled) {
  update_source([=](InputSource& source) { source.use_plans = is_enabled; });
}

}  // namespace augscope
