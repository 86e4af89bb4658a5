#include "analysis/audit/case_selection.h"

#include "analysis/audit/training_data.h"
#include "base/error.h"
#include "base/text.h"

namespace augscope {
namespace {

using SelectedCase = CaseSelection::SelectedCase;

/// Reduces `cases` to `max_case_count` elements at even intervals. A count of 0 disables the limit.
void limit_case_count(std::vector<SelectedCase>& cases, std::size_t max_case_count) {
  if (max_case_count == 0 || max_case_count >= cases.size()) return;
  std::vector<SelectedCase> remaining_cases;
  for (std::size_t i = 0; i < max_case_count; ++i) remaining_cases.push_back(cases[i * cases.size() / max_case_count]);
  cases = std::move(remaining_cases);
}

/// Removes the folds that were trained on each case, and then the cases for which a model has no fold left.
void remove_training_cases(CaseSelection& selection, const RawDataset& dataset,
                           const std::vector<CaseIdentity>& identities, const std::vector<Model>& models,
                           const AuditOptions& options, int thread_count) {
  const TrainingOverlap min_excluded_overlap =
      options.assume_new_subjects ? TrainingOverlap::SameImage : TrainingOverlap::UnverifiedName;
  const std::string contrast_name = dataset.is_data_list() ? dataset.dataset_json.value("contrast", "")
                                                           : parse_channel_names(dataset.dataset_json)[0];
  // The overlap of a case is that of its least affected fold, in the most affected model.
  std::vector<TrainingOverlap> case_overlaps(identities.size());
  for (std::size_t model_index = 0; model_index < models.size(); ++model_index) {
    std::vector<OverlapByFold> overlaps =
        find_training_overlaps(models[model_index], options.splits_path, identities, contrast_name, thread_count);
    for (std::size_t case_index = 0; case_index < identities.size(); ++case_index) {
      const auto get_overlap = [&](const std::string& fold) { return overlaps[case_index][fold]; };
      std::vector<std::string>& folds = selection.cases[case_index].folds_by_model[model_index];
      case_overlaps[case_index] =
          std::max(case_overlaps[case_index], std::ranges::min(folds | std::views::transform(get_overlap)));
      std::erase_if(folds, [&](const std::string& fold) { return get_overlap(fold) >= min_excluded_overlap; });
    }
  }
  std::erase_if(selection.cases, [&](const SelectedCase& selected_case) {
    return case_overlaps[selected_case.dataset_index] >= min_excluded_overlap;
  });
  if (options.assume_new_subjects) return;
  for (const auto& [overlap, description] :
       {std::pair{
            TrainingOverlap::ReusedName,
            "scored as new subjects, because their voxels differ from those of the training cases with the same names"},
        {TrainingOverlap::UnverifiedName,
         "not scored, because training cases have the same names, in another contrast or with unknown voxels. If they "
         "are other subjects, add --new-subjects"},
        {TrainingOverlap::SameSubject,
         "not scored, because they are other scans of training subjects. If they are other subjects, add "
         "--new-subjects"}}) {
    std::vector<std::string> case_ids;
    for (std::size_t case_index = 0; case_index < identities.size(); ++case_index) {
      if (case_overlaps[case_index] == overlap) case_ids.push_back(identities[case_index].raw_case.id);
    }
    if (!case_ids.empty()) selection.warnings.push_back(fmt::format("{}: {}", join_truncated(case_ids), description));
  }
}

}  // namespace

CaseSelection CaseSelection::from_dataset(const RawDataset& dataset, const std::vector<Model>& models,
                                          const AuditOptions& options, int thread_count) {
  std::vector<std::vector<std::string>> folds_by_model;
  for (const Model& model : models) folds_by_model.push_back(model.get_folds());
  CaseSelection selection;
  for (std::size_t case_index = 0; case_index < dataset.cases.size(); ++case_index)
    selection.cases.push_back({{}, case_index, folds_by_model});
  if (options.use_all_cases) limit_case_count(selection.cases, options.max_case_count);
  std::vector<RawCase> raw_cases;
  for (const SelectedCase& selected_case : selection.cases)
    raw_cases.push_back(dataset.cases[selected_case.dataset_index]);
  const std::vector<CaseIdentity> identities = identify_cases(raw_cases, thread_count);
  for (std::size_t i = 0; i < identities.size(); ++i) selection.cases[i].identity = identities[i];
  if (options.use_all_cases) return selection;

  remove_training_cases(selection, dataset, identities, models, options, thread_count);
  if (selection.cases.empty())
    throw InputError(fmt::format(
        "{}: no held-out cases: all {} match a training case. To score them regardless, add --all-cases{}{}",
        options.dataset_path, dataset.cases.size(), selection.warnings.empty() ? "" : "\n  ",
        join(selection.warnings, "\n  ")));
  limit_case_count(selection.cases, options.max_case_count);
  return selection;
}

}  // namespace augscope
