#include "ui/input/models/preview_input.h"

#include "analysis/audit/audit.h"
#include "base/text.h"
#include "datasets/planning/planning.h"
#include "datasets/preprocessed/dataset_preparation.h"
#include "datasets/preprocessed/plans_update.h"
#include "datasets/sampling/preprocessed_case.h"
#include "formats/json_file.h"
#include "io/scan_io.h"
#include "labels/label_pairs.h"
#include "ops/scan_conversion.h"
#include "runs/non_finite_step_record.h"

namespace augscope {
namespace {

Grid make_spacing_only_grid(const Plans& plans) {
  return {{}, Affine::make_scaling({plans.spacing[2], plans.spacing[1], plans.spacing[0]}), 0};
}

/// If the case's label file or properties pickle is missing, returns a grid that has only the spacing and the shape.
Grid read_case_grid(const Dataset& dataset, const std::string& case_id) {
  const StoredCase stored_case = dataset.open_case(case_id);
  const std::optional<CropGeometry> crop_geometry =
      exists(dataset.get_reference_path(case_id))
          ? stored_case.read_crop_geometry(read_volume(dataset.get_reference_path(case_id)).grid, dataset.plans)
          : std::nullopt;
  Grid grid =
      crop_geometry ? crop_geometry->compute_preprocessed_grid(dataset.plans) : make_spacing_only_grid(dataset.plans);
  grid.shape = stored_case.get_shape();
  return grid;
}

PreviewInput load_stored_case_input(const std::shared_ptr<const Dataset>& dataset, const std::string& case_id,
                                    const LabelPairs& label_pairs) {
  return with_error_context("case " + case_id, [&] {
    Scan scan = to_scan(Device(), dataset->open_case(case_id).read_full_sample(), read_case_grid(*dataset, case_id));
    scan.image.name = case_id;
    for (int label_value = -1;
         label_value <= dataset->label_scheme.ignore_label.value_or(dataset->label_scheme.max_label); ++label_value)
      scan.labels.add_value(label_value);
    Anatomy anatomy = dataset->open_case(case_id).read_anatomy(dataset->plans);
    anatomy.label_pairs = label_pairs;
    const auto sample_patch = [=](SampleKey sample_key, int batch_size) {
      return PatchSampler(dataset->plans, dataset->label_scheme, batch_size)
          .sample_patch(dataset->open_case(case_id), sample_key);
    };
    return PreviewInput{
        std::make_shared<Scan>(std::move(scan)),
        std::make_shared<PatchSource>(PatchSource{dataset->plans, sample_patch, absolute(dataset->plans_path)}),
        {anatomy, dataset->label_scheme}};
  });
}

}  // namespace

PreviewInput PreviewInput::from_raw_scan(const Scan& stored_scan, std::optional<LabelScheme> label_scheme) {
  const auto scan = std::make_shared<const Scan>(reorient_to_ras(stored_scan));
  const LabelPairs label_pairs = label_scheme ? find_label_pairs(*label_scheme) : LabelPairs{};
  return {scan,
          nullptr,
          {Anatomy::from_grid(scan->image.grid, label_pairs), std::move(label_scheme), stored_scan.image.grid}};
}

CaseList CaseList::open(const Path& path) {
  const Path source_path = path.filename() == "dataset.json" ? absolute(path).parent_path() : path;
  CaseList case_list{.source_path = absolute(source_path)};
  if (is_preprocessed(source_path)) {
    case_list.preprocessed_dataset = std::make_shared<Dataset>(Dataset::open(source_path, {}));
    case_list.case_ids = case_list.preprocessed_dataset->case_ids;
  } else {
    case_list.raw_dataset = RawDataset::open(source_path);
    for (const RawCase& raw_case : case_list.raw_dataset->cases) case_list.case_ids.push_back(raw_case.id);
    if (case_list.case_ids.empty()) throw_if_errors(source_path, case_list.raw_dataset->errors);
  }
  if (case_list.case_ids.empty())
    throw InputError(fmt::format("{} has no preprocessed cases: open the raw dataset", source_path.string()));
  return case_list;
}

ActivePlans CaseList::load_or_create_plans(int thread_count, const Worker::JobContext& job_context) const {
  const Path plans_path = Path(qEnvironmentVariable("nnUNet_preprocessed").toStdString()) / raw_dataset->name /
                          fmt::format("{}.json", Plans::kDefaultName);
  std::atomic<int> completed_count = 0;
  const auto case_count = static_cast<int>(case_ids.size());
  const auto report_progress = [&] {
    job_context.throw_if_cancelled();
    job_context.report_progress(QObject::tr("Planning"), completed_count++ % case_count + 1, case_count);
  };
  DatasetFingerprint::Options options{
      .thread_count = thread_count, .case_callback = report_progress, .allow_degenerate = true};
  if (qEnvironmentVariableIsSet("nnUNet_preprocessed") && exists(plans_path) &&
      describe_plans_conflicts(*raw_dataset, plans_path.parent_path(), {}, options).empty())
    return {Plans::read(plans_path), PreprocessedCase::read_adjacent_label_scheme(plans_path), absolute(plans_path)};
  const PlanningResult planning_result = PlanningResult::from_raw_dataset(*raw_dataset, {}, options);
  return {planning_result.plans,
          LabelScheme::from_json(make_dataset_json(*raw_dataset, planning_result.dataset_fingerprint))};
}

PreviewInput StepReplay::load_input(int sample_index) const {
  const RunRecord record = run_directory.read_record(
      {&RunRecord::plans_name, &RunRecord::configuration_name, &RunRecord::preprocessed_directory});
  const PlansSelection plans_selection{record.plans_name, record.configuration_name};
  const Path preprocessed_directory = record.preprocessed_directory;
  if (use_saved_batch) {
    const NonFiniteStepRecord non_finite_record = NonFiniteStepRecord::open(run_directory.path);
    const Plans plans =
        Plans::read(run_directory.get_model_directory() / "plans.json", plans_selection.configuration_name);
    Sample patch = non_finite_record.load_patch(sample_index);
    patch.origin = {};
    Scan scan = to_scan(Device(), patch, make_spacing_only_grid(plans));
    scan.image.name = non_finite_record.case_ids.at(sample_index);
    return {std::make_shared<Scan>(std::move(scan)),
            std::make_shared<PatchSource>(
                PatchSource{plans, [patch](SampleKey /*sample_key*/, int /*batch_size*/) { return patch; },
                            run_directory.get_model_directory() / "plans.json"}),
            {patch.anatomy}};
  }
  const auto dataset = std::make_shared<const Dataset>(Dataset::open(preprocessed_directory, plans_selection));
  const std::vector<std::string> case_ids =
      record.training_case_ids ? *record.training_case_ids : dataset->load_split(settings.fold).train_ids;
  if (dataset->read_manifest().compute_digest(case_ids) != record.training_data_digest ||
      compute_model_digests(dataset->plans, dataset->dataset_json) !=
          compute_model_digests(
              Plans::read(run_directory.get_model_directory() / "plans.json", plans_selection.configuration_name),
              read_json(run_directory.get_model_directory() / "dataset.json")))
    throw InputError(
        fmt::format("cannot replay step {}: the cases, plans or labels in {} changed after the run started", step,
                    preprocessed_directory.string()));
  return load_stored_case_input(dataset,
                                case_ids[PatchSampler(dataset->plans, dataset->label_scheme, settings.batch_size)
                                             .sample_case_index({settings.seed, step, sample_index}, case_ids.size())],
                                record.label_pairs.value_or(LabelPairs{}));
}

ModelOptions AuditSelection::get_model_options() const {
  return report->models[model_index].get_model_options(find_worst_case_index());
}

ConfigText AuditSelection::make_config_text() const {
  const AuditReport::ShiftResult& shift_result = report->shifts[shift_index];
  return {fmt::format("{} at {} %", shift_result.name, std::lround(100 * shift_result.levels[level_index].strength)),
          dump_json(shift_result.levels[level_index].config, 2) + "\n",
          {}};
}

PreviewInput AuditSelection::load_input(const Model& model, int thread_count) const {
  Plans plans = model.get_plans();
  const auto scan =
      std::make_shared<Scan>(preprocess_audit_case(*report, find_worst_case_index(), model, thread_count).scan);
  scan->image.name = report->cases[find_worst_case_index()].name;
  plans.patch_size = scan->image.grid.shape;
  plans.batch_size = 1;
  Sample full_sample = make_audit_sample(*scan, model.get_label_scheme());
  const auto get_full_sample = [full_sample](SampleKey /*sample_key*/, int /*batch_size*/) { return full_sample; };
  return {scan,
          std::make_shared<PatchSource>(
              PatchSource{std::move(plans), get_full_sample, absolute(model.get_directory()) / "plans.json"}),
          {full_sample.anatomy, model.get_label_scheme()}};
}

void InputSource::read_case() {
  replay.reset();
  scan.reset();
  label_scheme.reset();
  if (!case_list->raw_dataset) return;
  Scan case_scan = case_list->raw_dataset->cases.at(case_index).read_scan();
  if (!case_list->raw_dataset->is_data_list())
    label_scheme = find_label_scheme(case_list->source_path / "dataset.json", case_scan.image.warnings);
  scan = std::make_shared<Scan>(std::move(case_scan));
}

PreviewInput InputSource::load_input(int sample_index, int thread_count) const {
  if (replay) return replay->load_input(sample_index);
  if (audit_input) return *audit_input;
  if (!scan && !case_list) return {};
  if (!scan)
    return load_stored_case_input(case_list->preprocessed_dataset, case_list->case_ids.at(case_index),
                                  find_label_pairs(case_list->preprocessed_dataset->label_scheme));
  if (!plans || !use_plans) return PreviewInput::from_raw_scan(*scan, label_scheme);
  // Training takes the labels from the dataset, wherever the plans come from.
  const std::optional<LabelScheme>& patch_label_scheme =
      (case_list && label_scheme) || !plans->label_scheme ? label_scheme : plans->label_scheme;
  const auto preprocessed_case = std::make_shared<const PreprocessedCase>(
      *scan, plans->plans, patch_label_scheme, Device("cpu", thread_count).get_thread_count(),
      /*allow_degenerate=*/true);
  const auto sample_patch = [preprocessed_case](SampleKey sample_key, int batch_size) {
    return preprocessed_case->sample_patch(Device(), sample_key, batch_size);
  };
  return {{preprocessed_case, &preprocessed_case->get_scan()},
          std::make_shared<PatchSource>(PatchSource{plans->plans, sample_patch, plans->path}),
          {preprocessed_case->get_anatomy(), patch_label_scheme, scan->image.grid}};
}

}  // namespace augscope
